//! Ranking in two stages. A list of candidates is drawn from all trained items outside the history, so that no score
//! depends on which items were asked for.

use anyhow::Result;
use rayon::prelude::*;

use super::features::{Candidates, Features};
use super::item_stats::ItemStats;
use super::{CANDIDATES, Reranker, reorder};
use crate::backend::Hit;
use crate::backend::cpu::network::Pass;
use crate::data::Csr;
use crate::score::blend::Among;
use crate::score::blend::Blender;
use crate::score::blend::Scored;
use crate::score::{EmbeddedGraph, Who};

/// A reranker, ready to follow a [`Blender`].
pub struct Reranking {
    reranker: Reranker,
    stats: ItemStats,
    eligible: Vec<bool>,
}

impl Candidates {
    /// Adds the candidates of a block, and returns them.
    pub(crate) fn add(&mut self, block: &mut Scored<'_>) -> Result<&[Hit]> {
        let first = self.hits.len();
        self.hits.extend(block.best(Among::Trained, block.histories, CANDIDATES)?);
        self.scales.extend_from_slice(block.scales);
        Ok(&self.hits[first..])
    }
}

impl Reranking {
    /// Prepares to rank the `eligible` items.
    pub fn new(graph: &EmbeddedGraph, blender: &Blender, reranker: &Reranker, eligible: &[u32]) -> Result<Self> {
        let mut marks = vec![false; graph.pairs.columns()];
        eligible.iter().for_each(|&item| marks[item as usize] = true);
        Ok(Self { reranker: reranker.clone(), stats: ItemStats::new(graph, blender)?, eligible: marks })
    }

    /// As [`Blender::top_k`].
    pub fn top_k(
        &self,
        blender: &Blender,
        graph: &EmbeddedGraph,
        who: Who<'_>,
        excluded: &Csr,
        k: usize,
    ) -> Result<Vec<Hit>> {
        let (mut candidates, mut hits) = (Candidates::default(), Vec::with_capacity(excluded.rows() * k));
        blender.rank(graph, who, |mut block| {
            let lists = (0..).zip(candidates.add(&mut block)?.chunks(CANDIDATES));
            let listed = lists.flat_map(|(row, list)| Hit::filled(list).iter().map(move |hit| (row, hit.item())));
            let excluded = block.rows(excluded);
            let taken = Csr::from_pairs(excluded.rows(), graph.pairs.columns(), excluded.pairs().chain(listed));
            hits.extend(block.best(Among::Eligible, &taken, k)?);
            Ok(())
        })?;
        let features = Features::new(graph, &self.stats, who, &candidates)?;
        let merge = |pass: &mut Pass, (query, rest): (usize, &mut [Hit])| {
            let inputs = self.reranker.inputs(features.of(query));
            let mut list = reorder(pass, &self.reranker.networks, &inputs, candidates.list(query));
            let is_excluded = |item| excluded.position(query as u32, item).is_some();
            list.retain(|hit| self.eligible[hit.item() as usize] && !is_excluded(hit.item()));
            list.extend_from_slice(rest);
            list.sort_by(|a, b| b.cmp(a));
            rest.copy_from_slice(&list[..k]);
        };
        hits.par_chunks_mut(k).enumerate().for_each_init(|| Pass::new(self.stats.cpu), merge);
        Ok(hits)
    }
}
