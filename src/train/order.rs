//! Renumbering nodes, so that the rows which a stretch of the product gathers fit in cache.
//!
//! Nodes are sorted by community, and within one by falling degree. Communities come from label propagation
//! with modularity's penalty on size, which keeps hubs from merging them all.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::data::Csr;

const ROUNDS: usize = 5;
/// A node asks at most about this many of its neighbours.
const VOTERS: usize = 32;
/// The position of a node that has none.
const ABSENT: u32 = u32::MAX;

/// The training graph's numbering of the nodes that have a pair. Elsewhere, user `u` is node `u` and item `i` is
/// node `users + i`, over all users and items.
pub struct Order {
    /// The node at each position: users, and then items.
    pub nodes: Vec<u32>,
    /// The node of item 0.
    pub first_item: u32,
    positions: Vec<u32>,
}

impl Order {
    /// Orders the nodes of a users × items matrix, and returns the matrix in the new numbering.
    pub fn of(pairs: &Csr) -> (Self, Csr) {
        let by_item = pairs.transposed();
        let (mut of_users, mut of_items) = (Vec::new(), (0..pairs.columns() as u32).collect::<Vec<_>>());
        for round in 0..ROUNDS {
            // In the first round every neighbour has a label of its own, and the largest makes the best seed.
            let penalty = if round == 0 { -1.0 } else { 1.0 };
            of_users = vote(pairs, &by_item, &of_items, pairs.columns(), penalty);
            of_items = vote(&by_item, pairs, &of_users, pairs.columns(), 1.0);
        }
        let (users, items) = (sorted(pairs, &of_users), sorted(&by_item, &of_items));
        drop(by_item);

        let nodes: Vec<u32> =
            users.iter().copied().chain(items.iter().map(|item| item + pairs.rows() as u32)).collect();
        let mut positions = vec![ABSENT; pairs.rows() + pairs.columns()];
        nodes.iter().zip(0..).for_each(|(&node, position)| positions[node as usize] = position);
        let item_position = |item: u32| positions[pairs.rows() + item as usize] - users.len() as u32;
        let renumbered = users.iter().zip(0..).flat_map(|(&user, position)| {
            pairs.row(user as usize).iter().map(move |&item| (position, item_position(item)))
        });
        let renumbered = Csr::from_pairs(users.len(), items.len(), renumbered);
        (Self { nodes, first_item: pairs.rows() as u32, positions }, renumbered)
    }

    /// A node's position, if it has a pair.
    pub fn position(&self, node: u32) -> Option<u32> {
        self.positions.get(node as usize).copied().filter(|&position| position != ABSENT)
    }
}

/// Gives each row the label whose share of its neighbours most exceeds that label's share of all edges.
fn vote(rows: &Csr, columns: &Csr, labels: &[u32], label_count: usize, penalty: f32) -> Vec<u32> {
    let mut volumes = vec![0u32; label_count];
    labels.iter().enumerate().for_each(|(column, &label)| volumes[label as usize] += columns.row(column).len() as u32);
    let choose = |counts: &mut Vec<u8>, row: usize| {
        let neighbours = rows.row(row);
        let mut votes = [0; VOTERS];
        let voters = neighbours.iter().step_by(neighbours.len().div_ceil(VOTERS).max(1));
        let cast = votes.iter_mut().zip(voters).map(|(vote, &column)| *vote = labels[column as usize]).count();
        votes[..cast].iter().for_each(|&label| counts[label as usize] += 1);
        let expected = penalty * cast as f32 / rows.len() as f32;
        let mut best = (f32::NEG_INFINITY, 0);
        for &label in &votes[..cast] {
            let gain = f32::from(counts[label as usize]) - expected * volumes[label as usize] as f32;
            best = if gain > best.0 { (gain, label) } else { best };
        }
        votes[..cast].iter().for_each(|&label| counts[label as usize] = 0);
        best.1
    };
    (0..rows.rows()).into_par_iter().with_min_len(4096).map_init(|| vec![0; label_count], choose).collect()
}

fn sorted(rows: &Csr, labels: &[u32]) -> Vec<u32> {
    let key = |row: u32| (labels[row as usize], Reverse(rows.row(row as usize).len() as u32), row);
    let mut keys: Vec<_> = rows.occupied_rows().into_iter().map(key).collect();
    keys.par_sort_unstable();
    keys.into_iter().map(|(_, _, row)| row).collect()
}
