//! Ranking in two stages. A shortlist is drawn from all trained items outside the history, so that no score
//! depends on which items were asked for.

use anyhow::Result;
use rayon::prelude::*;

use super::signals::{Shortlists, Signals};
use super::traits::Traits;
use super::{Reranker, SHORTLIST, reorder};
use crate::backend::Hit;
use crate::backend::cpu::network::Pass;
use crate::data::Csr;
use crate::rank::basis::{Basis, Who};
use crate::rank::blend::Blender;
use crate::rank::blend::blender::Scored;
use crate::rank::blend::filter::Among;

/// A reranker, ready to follow a [`Blender`].
pub struct Reranking {
    reranker: Reranker,
    traits: Traits,
    eligible: Vec<bool>,
}

impl Shortlists {
    /// Adds the shortlists of a block, and returns them.
    pub(super) fn add(&mut self, block: &mut Scored<'_>) -> Result<&[Hit]> {
        let first = self.hits.len();
        self.hits.extend(block.best(Among::Trained, block.histories, SHORTLIST)?);
        self.scales.extend_from_slice(block.scales);
        Ok(&self.hits[first..])
    }
}

impl Reranking {
    /// Prepares to rank the `eligible` items.
    pub fn new(basis: &Basis<'_>, blender: &Blender, reranker: &Reranker, eligible: &[u32]) -> Result<Self> {
        let mut marks = vec![false; basis.trained.columns()];
        eligible.iter().for_each(|&item| marks[item as usize] = true);
        Ok(Self { reranker: reranker.clone(), traits: Traits::new(basis, blender)?, eligible: marks })
    }

    /// As [`Blender::top_k`].
    pub fn top_k(
        &self,
        blender: &Blender,
        basis: &Basis<'_>,
        who: Who<'_>,
        excluded: &Csr,
        k: usize,
    ) -> Result<Vec<Hit>> {
        let (mut shortlists, mut hits) = (Shortlists::default(), Vec::with_capacity(excluded.rows() * k));
        blender.rank(basis, who, |mut block| {
            let lists = (0..).zip(shortlists.add(&mut block)?.chunks(SHORTLIST));
            let listed = lists.flat_map(|(row, list)| Hit::filled(list).iter().map(move |hit| (row, hit.item())));
            let excluded = block.rows(excluded);
            let taken = Csr::from_pairs(excluded.rows(), excluded.columns(), excluded.pairs().chain(listed));
            hits.extend(block.best(Among::Eligible, &taken, k)?);
            Ok(())
        })?;
        let signals = Signals::new(basis, &self.traits, who, &shortlists)?;
        let merge = |pass: &mut Pass, (query, rest): (usize, &mut [Hit])| {
            let inputs = self.reranker.inputs(signals.of(query));
            let mut list = reorder(pass, &self.reranker.networks, &inputs, shortlists.list(query));
            let is_excluded = |item| excluded.position(query as u32, item).is_some();
            list.retain(|hit| self.eligible[hit.item() as usize] && !is_excluded(hit.item()));
            list.extend_from_slice(rest);
            list.sort_by(|a, b| b.cmp(a));
            rest.copy_from_slice(&list[..k]);
        };
        hits.par_chunks_mut(k).enumerate().for_each_init(|| Pass::new(self.traits.cpu), merge);
        Ok(hits)
    }
}
