//! What the reranker knows of an item, whoever the user is.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::CANDIDATES;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::similarity::Columns;
use crate::error::NotFinite;
use crate::score::EmbeddedGraph;
use crate::score::ranker::sources::audience::Audience;
use crate::score::resident::in_range;

/// The statistics of one item.
pub const STATISTICS: usize = 6;
/// An item's crowding is measured against at most this many others, so that the cost stays linear in the items.
const MOST_OTHERS: usize = 1 << 16;

/// A row of statistics for each item.
pub fn measure(graph: &EmbeddedGraph) -> Result<Vec<f32>> {
    let (cpu, dim, embeddings) = (Cpu::new()?, graph.dim(), &graph.embeddings);
    ensure!(dim > 0, "the model has no embeddings for its reranker");
    ensure!(in_range(&embeddings.users), NotFinite);
    let (trained, degrees, all) = (graph.pairs.occupied_columns(), graph.pairs.column_counts(), graph.directions()?);
    let stride = trained.len().div_ceil(MOST_OTHERS).max(1);
    let others: Vec<u32> = trained.into_iter().step_by(stride).collect();
    let audience = Audience::new(graph);
    let of_item = |(&item, crowd): (&u32, f32)| {
        let (item, [fit, focus, activity]) = (item as usize, audience.items[item as usize]);
        [
            (degrees[item].max(1) as f32).ln(),
            all.lengths[item].ln(),
            fit,
            focus,
            activity,
            (crowd * stride as f32).ln_1p(),
        ]
    };
    let of_items = |items: &[u32]| {
        let columns = Columns::new(&cpu, &all, items);
        let crowds = columns.compare(&cpu, &others, &vec![[]; others.len()]).masses[1];
        items.iter().zip(crowds).flat_map(of_item).collect::<Vec<_>>()
    };
    Ok(Vec::from_iter(0..degrees.len() as u32).par_chunks(CANDIDATES).flat_map_iter(of_items).collect())
}
