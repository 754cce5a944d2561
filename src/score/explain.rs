//! What each item of a history adds to the score of a recommended item.

use super::graph::Query;
use super::{EmbeddedGraph, Hit, dot};

/// For each item of a list, items of the history with what they add to its score.
pub type Reasons = Vec<Vec<Hit>>;

/// The `count` items with the largest shares, without any that add nothing.
pub fn largest(shares: impl Iterator<Item = (u32, f32)>, count: usize) -> Vec<Hit> {
    let mut hits: Vec<Hit> = shares.filter(|it| it.1 > 0.0).map(|(item, share)| Hit::new(item, share)).collect();
    hits.sort_unstable_by(|a, b| b.cmp(a));
    hits[..count.min(hits.len())].to_vec()
}

/// The reasons for a dot product, of which the part from the graph is a sum over the history.
pub fn of_dot_product(graph: &EmbeddedGraph, query: &Query, item: u32, count: usize) -> Vec<Hit> {
    let (dim, items) = (graph.dim(), &query.history.items);
    let factor = (items.len() as f32).sqrt().recip();
    let share = |own: u32| factor * dot(&graph.embeddings.history[own as usize * dim..][..dim], graph.item(item));
    largest(items.iter().map(|&own| (own, share(own))), count)
}
