//! What the reranker knows of an item, whoever the user is. An item's statistics are worked out when first needed.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::CANDIDATES;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::similarity::{Columns, Directions};
use crate::data::Csr;
use crate::error::NotFinite;
use crate::score::EmbeddedGraph;
use crate::score::blend::Blender;
use crate::score::resident::in_range;
use crate::score::{dot, length};

/// The statistics of one item.
pub const STATISTICS: usize = 6;
/// An item's crowding is measured against at most this many others, so that the cost stays linear in the items.
const MOST_OTHERS: usize = 1 << 16;

/// The statistics of a model's items.
pub struct ItemStats {
    pub cpu: Cpu,
    known: Vec<OnceLock<[f32; STATISTICS]>>,
    by_item: Csr,
    user_lengths: Vec<f32>,
    item_lengths: Vec<f32>,
    /// Every `stride`-th item with a training pair.
    others: Vec<u32>,
    stride: usize,
}

impl ItemStats {
    pub fn new(graph: &EmbeddedGraph, blender: &Blender) -> Result<Self> {
        ensure!(graph.dim() > 0, "the model has no vectors for its reranker");
        ensure!(in_range(&graph.embeddings.users), NotFinite);
        let trained = graph.pairs.occupied_columns();
        let stride = trained.len().div_ceil(MOST_OTHERS).max(1);
        Ok(Self {
            cpu: Cpu::new()?,
            known: vec![OnceLock::new(); graph.pairs.columns()],
            by_item: graph.pairs.transposed(),
            user_lengths: graph.embeddings.users.par_chunks(graph.dim()).map(length).collect(),
            item_lengths: blender.lengths.clone(),
            others: trained.into_iter().step_by(stride).collect(),
            stride,
        })
    }

    pub fn directions<'a>(&'a self, graph: &'a EmbeddedGraph) -> Directions<'a> {
        Directions { dim: graph.dim(), vectors: &graph.embeddings.items, lengths: &self.item_lengths }
    }

    /// The statistics of an item that has been [prepared](Self::prepare).
    pub fn of(&self, item: u32) -> &[f32; STATISTICS] {
        self.known[item as usize].get().expect("the item was prepared")
    }

    /// Works out the statistics of those of `items` that lack them.
    pub fn prepare(&self, graph: &EmbeddedGraph, items: impl Iterator<Item = u32>) {
        let mut listed = vec![false; self.known.len()];
        let is_new = |&item: &u32| !std::mem::replace(&mut listed[item as usize], true);
        let lacking: Vec<u32> =
            items.filter(is_new).filter(|&item| self.known[item as usize].get().is_none()).collect();
        lacking.par_chunks(CANDIDATES).for_each(|items| {
            let columns = Columns::new(self.directions(graph), items);
            let similarity = columns.compare(&self.cpu, &self.others, &vec![[]; self.others.len()]);
            for (&item, crowd) in items.iter().zip(similarity.masses[1]) {
                self.known[item as usize].get_or_init(|| self.measure(graph, item as usize, crowd));
            }
        });
    }

    fn measure(&self, graph: &EmbeddedGraph, item: usize, crowd: f32) -> [f32; STATISTICS] {
        let (dim, users, own_length) = (graph.dim(), self.by_item.row(item), self.item_lengths[item]);
        let (degree, mut centre, mut activity) = (users.len().max(1) as f32, vec![0.0; dim], 0.0);
        for user in users.iter().map(|&user| user as usize) {
            let factor = self.user_lengths[user].recip() / degree;
            centre
                .iter_mut()
                .zip(&graph.embeddings.users[user * dim..])
                .for_each(|(sum, value)| *sum += factor * value);
            activity += (graph.pairs.row(user).len() as f32).ln() / degree;
        }
        let fit = dot(&centre, &graph.embeddings.items[item * dim..][..dim]) / own_length;
        [degree.ln(), own_length.ln(), fit, length(&centre), activity, (crowd * self.stride as f32).ln_1p()]
    }
}
