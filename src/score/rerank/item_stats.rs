//! What the reranker knows of an item, whoever the user is.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::CANDIDATES;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::similarity::{Columns, Directions};
use crate::error::NotFinite;
use crate::score::graph::add_scaled;
use crate::score::resident::in_range;
use crate::score::{EmbeddedGraph, dot, length};

/// The statistics of one item.
pub const STATISTICS: usize = 6;
/// An item's crowding is measured against at most this many others, so that the cost stays linear in the items.
const MOST_OTHERS: usize = 1 << 16;

/// A row of statistics for each item.
pub fn measure(graph: &EmbeddedGraph) -> Result<Vec<f32>> {
    let (cpu, dim, embeddings) = (Cpu::new()?, graph.dim(), &graph.embeddings);
    ensure!(dim > 0, "the model has no embeddings for its reranker");
    ensure!(in_range(&embeddings.users) && in_range(&embeddings.items), NotFinite);
    let (trained, by_item, lengths) = (graph.pairs.occupied_columns(), graph.pairs.transposed(), graph.item_lengths());
    let stride = trained.len().div_ceil(MOST_OTHERS).max(1);
    let others: Vec<u32> = trained.into_iter().step_by(stride).collect();
    let user_lengths: Vec<f32> = embeddings.users.par_chunks(dim).map(length).collect();
    let of_item = |(&item, crowd): (&u32, f32)| {
        let (users, own_length) = (by_item.row(item as usize), lengths[item as usize]);
        let (degree, mut centre, mut activity) = (users.len().max(1) as f32, vec![0.0; dim], 0.0);
        for user in users.iter().map(|&user| user as usize) {
            add_scaled(&mut centre, user_lengths[user].recip() / degree, &embeddings.users[user * dim..]);
            activity += (graph.pairs.row(user).len() as f32).ln() / degree;
        }
        let fit = dot(&centre, graph.item(item)) / own_length;
        [degree.ln(), own_length.ln(), fit, length(&centre), activity, (crowd * stride as f32).ln_1p()]
    };
    let of_items = |items: &[u32]| {
        let columns = Columns::new(Directions { dim, vectors: &embeddings.items, lengths: &lengths }, items);
        let crowds = columns.compare(&cpu, &others, &vec![[]; others.len()]).masses[1];
        items.iter().zip(crowds).flat_map(of_item).collect::<Vec<_>>()
    };
    Ok(Vec::from_iter(0..lengths.len() as u32).par_chunks(CANDIDATES).flat_map_iter(of_items).collect())
}
