//! PinSage's neighbourhoods: the nodes that short random walks visit most.

use std::cmp::Reverse;

use anyhow::Result;
use rayon::prelude::*;

use crate::data::Csr;
use crate::random;

/// The steps that are taken for each neighbour that is kept.
const STEPS_PER_NEIGHBOUR: usize = 20;

/// Weighted neighbours. Nodes are the users and then the items.
pub struct Neighbours {
    /// nodes × nodes.
    pub edges: Csr,
    /// A weight for each of its entries.
    pub weights: Vec<f32>,
}

impl Neighbours {
    /// The same edges, the other way round.
    pub fn transposed(&self) -> Self {
        let edges = self.edges.transposed();
        let weights =
            edges.pairs().filter_map(|(to, from)| Some(self.weights[self.edges.position(from, to)?])).collect();
        Self { edges, weights }
    }
}

/// For each node, the `count` others that a walk from it visits most, weighted by their shares of those visits. After
/// every step the walk starts again with probability ½. The node that was visited first wins a tie.
pub fn most_visited(pairs: &Csr, count: usize, key: u64) -> Result<Neighbours> {
    let (users, by_item, nodes) = (pairs.rows() as u32, pairs.transposed(), pairs.rows() + pairs.columns());
    let beside = |node: u32| match node.checked_sub(users) {
        None => (pairs.row(node as usize), users),
        Some(item) => (by_item.row(item as usize), 0),
    };
    let walk = |start: u32| {
        let (key, mut at, mut visits) = (random::derive(key, start.into()), start, Vec::new());
        let steps = if beside(start).0.is_empty() { 0 } else { count * STEPS_PER_NEIGHBOUR };
        for step in 0..steps as u32 {
            let (choices, first) = beside(at);
            at = first + choices[random::below(key, 2 * step, choices.len() as u32) as usize];
            visits.extend((at != start).then_some((at, step)));
            at = if random::unit(key, 2 * step + 1) < 0.5 { start } else { at };
        }
        visits.sort_unstable();
        let runs = visits.chunk_by(|a, b| a.0 == b.0);
        let mut tallies: Vec<_> = runs.map(|run| (Reverse(run.len()), run[0].1, run[0].0)).collect();
        tallies.sort_unstable();
        tallies.truncate(count);
        tallies.sort_unstable_by_key(|&(_, _, node)| node);
        let total: usize = tallies.iter().map(|tally| tally.0.0).sum();
        tallies.iter().map(|&(visits, _, node)| (node, visits.0 as f32 / total as f32)).collect::<Vec<_>>()
    };
    let (mut offsets, mut indices, mut weights) = (vec![0], Vec::new(), Vec::new());
    for first in (0..nodes).step_by(1 << 16) {
        for list in (first as u32..nodes.min(first + (1 << 16)) as u32).into_par_iter().map(walk).collect::<Vec<_>>() {
            indices.extend(list.iter().map(|&(node, _)| node));
            weights.extend(list.iter().map(|&(_, weight)| weight));
            offsets.push(indices.len() as u32);
        }
    }
    Ok(Neighbours { edges: Csr::from_parts(nodes, offsets, indices)?, weights })
}
