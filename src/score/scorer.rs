//! A model's score, of whichever kind. Training's test, `evaluate` and `recommend` all rank through it.

use anyhow::{Result, ensure};

use super::blend::{Blend, Blender};
use super::explain::explain;
use super::rerank::Reranking;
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
    Dot(FlatIndex),
    Blend(Blender, Option<Box<Reranking>>),
}

impl Scorer {
    /// Prepares to rank the `eligible` items by `blend`, or without one by the dot product of the embeddings.
    pub fn new(device: &Device, graph: EmbeddedGraph, blend: Option<&Blend>, eligible: &[u32]) -> Result<Self> {
        ensure!(blend.is_some() || graph.dim() > 0, "the model has neither vectors nor a filter");
        let kind = match blend {
            Some(blend) => {
                let blender = Blender::new(device, &graph, blend, eligible)?;
                let reranking =
                    blend.reranker.as_ref().map(|reranker| Reranking::new(&graph, &blender, reranker, eligible));
                Kind::Blend(blender, reranking.transpose()?.map(Box::new))
            }
            None => Kind::Dot(FlatIndex::new(device, &graph.embeddings.items, graph.dim(), eligible)?),
        };
        Ok(Self { graph, kind })
    }

    /// The same, for every item with a training pair.
    pub fn of_all(device: &Device, graph: &EmbeddedGraph, blend: Option<&Blend>) -> Result<Self> {
        Self::new(device, graph.clone(), blend, &graph.pairs.occupied_columns())
    }

    /// `k` hits for each of `who`, as [`FlatIndex::top_k`] gives them.
    pub fn top_k(&self, who: Who<'_>, excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        match &self.kind {
            Kind::Dot(index) => index.top_k(&self.graph.query_embeddings(who)?, excluded, k),
            Kind::Blend(blender, None) => blender.top_k(&self.graph, who, excluded, k),
            Kind::Blend(blender, Some(reranking)) => reranking.top_k(blender, &self.graph, who, excluded, k),
        }
    }

    /// For each item in each of the `lists` of `who`, at most `count` items of the history, with what they add to
    /// its score. The largest comes first, and none that adds nothing is named.
    pub fn explain(&self, who: Who<'_>, lists: &[Vec<Hit>], count: usize) -> Result<Vec<Vec<Vec<Hit>>>> {
        self.ensure_explains(who)?;
        let blender = if let Kind::Blend(blender, _) = &self.kind { Some(blender) } else { None };
        explain(&self.graph, blender, who, lists, count)
    }

    /// Fails, saying why, if no part of their scores is a sum over the history.
    fn ensure_explains(&self, who: Who<'_>) -> Result<()> {
        if let Kind::Dot(_) = self.kind {
            self.graph.ensure_additive("its recommendations cannot be explained")?;
            ensure!(
                self.graph.config.layers() > 0 || matches!(who, Who::Histories(_)),
                "the model has no layers, so no part of a user's score comes from their items, and none can be named"
            );
        }
        Ok(())
    }
}
