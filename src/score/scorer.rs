//! A model's score, of whichever kind. Training's test, `evaluate` and `recommend` all rank through it.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::explain::{Reasons, of_dot_product};
use super::ranker::{Blend, Ranker};
use super::{EmbeddedGraph, FlatIndex, Hit, Who};
use crate::backend::Device;
use crate::data::Csr;

/// Ranks a fixed set of items for users and histories. A list does not depend on the others that are made with it.
pub struct Scorer {
    /// What it scores with.
    pub graph: EmbeddedGraph,
    kind: Kind,
}

enum Kind {
    Dot(Box<FlatIndex>),
    Blend(Box<Ranker>),
}

impl Scorer {
    /// Prepares to rank the `eligible` items by `blend`, or without one by the dot product of the embeddings.
    pub fn new(device: &Device, graph: EmbeddedGraph, blend: Option<&Blend>, eligible: &[u32]) -> Result<Self> {
        ensure!(blend.is_some() || graph.dim() > 0, "the model has neither vectors nor a filter");
        let kind = match blend {
            Some(blend) => Kind::Blend(Ranker::new(device, graph.clone(), blend, eligible)?.into()),
            None => Kind::Dot(FlatIndex::new(device, &graph.embeddings.items, graph.dim(), eligible)?.into()),
        };
        Ok(Self { graph, kind })
    }

    /// The same, for every item that can be listed.
    pub fn of_all(device: &Device, graph: &EmbeddedGraph, blend: Option<&Blend>) -> Result<Self> {
        Self::new(device, graph.clone(), blend, &graph.listable())
    }

    /// `k` hits for each of `who`, as [`FlatIndex::top_k`] gives them.
    pub fn top_k(&self, who: Who<'_>, excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        match &self.kind {
            Kind::Dot(index) => index.top_k(&self.graph.query_embeddings(who)?, excluded, k),
            Kind::Blend(ranker) => ranker.top_k(who, excluded, k),
        }
    }

    /// The same with each list's reasons: for each of its items, at most `count` items of the history. The largest
    /// comes first, and none that adds nothing is named.
    pub fn explained(&self, who: Who<'_>, excluded: &Csr, k: usize, count: usize) -> Result<(Vec<Hit>, Vec<Reasons>)> {
        let graph = &self.graph;
        match &self.kind {
            _ if count == 0 => return Ok((self.top_k(who, excluded, k)?, Vec::new())),
            Kind::Blend(ranker) => return ranker.explained(who, excluded, k, count),
            Kind::Dot(_) => {}
        }
        graph.ensure_additive("its recommendations cannot be explained")?;
        ensure!(
            graph.config.layers() > 0 || matches!(who, Who::Histories(..)),
            "the model has no layers, so no part of a user's score comes from their items, and none can be named"
        );
        let hits = self.top_k(who, excluded, k)?;
        let of_list = |(query, list)| {
            Hit::filled(list).iter().map(|hit| of_dot_product(graph, &query, hit.item(), count)).collect()
        };
        let reasons = graph.queries(who).into_par_iter().zip(hits.par_chunks(k)).map(of_list).collect();
        Ok((hits, reasons))
    }
}
