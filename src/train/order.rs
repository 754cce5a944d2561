//! Renumbering nodes, so that the rows which a stretch of the product gathers fit in cache.
//!
//! Nodes are sorted by community, and within one by falling degree. Communities come from label propagation
//! with modularity's penalty on size, which keeps hubs from merging them all. They are then merged level by level,
//! so that those with many edges between them lie side by side.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::data::Csr;

const ROUNDS: usize = 5;
/// A node asks at most about this many of its neighbours.
const VOTERS: usize = 32;
/// Merging looks at about this many pairs.
const LINKS: usize = 1 << 20;
const LEVELS: usize = 6;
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
        let links = pairs.pairs().step_by(pairs.len().div_ceil(LINKS).max(1));
        let links = links.map(|(user, item)| [of_users[user as usize], of_items[item as usize]]);
        let places = places(links.flat_map(|[a, b]| [[a, b], [b, a]]).collect(), pairs.columns());
        let (users, items) = (sorted(pairs, &of_users, &places), sorted(&by_item, &of_items, &places));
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

/// Each label's place in a tree of merges. `links` holds the labels at the two ends of some edges, in both directions.
fn places(mut links: Vec<[u32; 2]>, label_count: usize) -> Vec<u32> {
    let labels = || 0..label_count as u32;
    let (mut order, mut tops): (Vec<u32>, Vec<u32>) = (labels().collect(), labels().collect());
    for _ in 0..LEVELS {
        links.par_sort_unstable();
        let mut volumes = vec![0.0f32; label_count];
        links.iter().for_each(|link| volumes[link[0] as usize] += 1.0);
        let size = |label: u32| (volumes[label as usize], label);
        // A community joins the one that it gains most from, if that is the larger, so there are no cycles.
        let mut parents: Vec<u32> = labels().collect();
        for own in links.chunk_by(|a, b| a[0] == b[0]) {
            let (label, share) = (own[0][0], own.len() as f32 / links.len() as f32);
            let others = own.chunk_by(|a, b| a == b).filter(|same| same[0][1] != label);
            let gains = others.map(|same| (same.len() as f32 - share * size(same[0][1]).0, same[0][1]));
            let best = gains.max_by(|a, b| a.0.total_cmp(&b.0));
            parents[label as usize] =
                best.filter(|&(gain, other)| gain > 0.0 && size(other) > size(label)).map_or(label, |best| best.1);
        }
        let mut by_size: Vec<u32> = labels().filter(|&label| parents[label as usize] != label).collect();
        by_size.sort_unstable_by_key(|&label| Reverse((size(label).0 as u32, label)));
        by_size.into_iter().for_each(|label| parents[label as usize] = parents[parents[label as usize] as usize]);
        links.as_flattened_mut().iter_mut().chain(&mut tops).for_each(|label| *label = parents[*label as usize]);
        order.par_sort_by_key(|&label| tops[label as usize]);
    }
    let mut places = vec![0; label_count];
    order.into_iter().zip(0..).for_each(|(label, place)| places[label as usize] = place);
    places
}

fn sorted(rows: &Csr, labels: &[u32], places: &[u32]) -> Vec<u32> {
    let key = |row: u32| (places[labels[row as usize] as usize], Reverse(rows.row(row as usize).len() as u32), row);
    let mut keys: Vec<_> = rows.occupied_rows().into_iter().map(key).collect();
    keys.par_sort_unstable();
    keys.into_iter().map(|(_, _, row)| row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn separate_communities_come_out_whole() {
        // User and item n belong to community n mod 7; the last of each has no pair.
        let item = |user: u32, n: u32| 7 * random::below(user.into(), n, 40) + user % 7;
        let pairs = Csr::from_pairs(701, 281, (0..700).flat_map(|user| (0..12).map(move |n| (user, item(user, n)))));
        let (order, renumbered) = Order::of(&pairs);
        let items: Vec<u32> = order.nodes[700..].iter().map(|node| node - order.first_item).collect();
        assert_eq!(items.chunk_by(|a, b| a % 7 == b % 7).map(<[u32]>::len).collect::<Vec<_>>(), [40; 7]);
        assert_eq!((order.position(700), order.position(701 + 280)), (None, None));
        let restored = renumbered.pairs().map(|(user, item)| (order.nodes[user as usize], items[item as usize]));
        assert_eq!(Csr::from_pairs(701, 281, restored), pairs);
    }
}
