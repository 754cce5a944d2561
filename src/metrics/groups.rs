//! Scores of known and unknown users apart, and of repeats and new items.

use std::collections::BTreeMap;

use super::{Metrics, UserScores};
use crate::backend::Hit;

/// For `known_users`, `unknown_users` and, where repeats count, `repeats` and `new_items`: the number of `users` with
/// such held-out pairs, and their recall and NDCG on those. A group without users is left out.
pub type Groups = BTreeMap<String, Metrics>;

const NAMES: [&str; 4] = ["known_users", "unknown_users", "repeats", "new_items"];

pub struct Tally<'a> {
    ks: &'a [usize],
    repeats: bool,
    /// For each group, its users and their sums at each length.
    sums: [(usize, Vec<[f64; 2]>); 4],
}

impl<'a> Tally<'a> {
    pub fn new(ks: &'a [usize], repeats: bool) -> Self {
        Self { ks, repeats, sums: NAMES.map(|_| (0, vec![[0.0; 2]; ks.len()])) }
    }

    /// Counts the list of a user who `had` some items, with its `scores` on all that is held out.
    pub fn add(&mut self, list: &[Hit], scores: &[UserScores], had: &[u32], held_out: &[u32]) {
        let asked = held_out.iter().filter(|_| self.repeats && !had.is_empty());
        let (again, new): (Vec<u32>, Vec<u32>) = asked.partition(|item| had.binary_search(item).is_ok());
        for (group, wanted) in
            [(usize::from(had.is_empty()), held_out), (2, &again), (3, &new)].into_iter().filter(|it| !it.1.is_empty())
        {
            let (users, sums) = &mut self.sums[group];
            *users += 1;
            for ((sums, &k), &scores) in sums.iter_mut().zip(self.ks).zip(scores) {
                let scores = if wanted.len() == held_out.len() { scores } else { UserScores::new(list, wanted, k) };
                sums.iter_mut().zip(scores.0).for_each(|(sum, score)| *sum += score);
            }
        }
    }

    pub fn means(self) -> Groups {
        let group = |(name, (users, sums)): (&str, (usize, Vec<[f64; 2]>))| {
            let at = |(k, sums): (&usize, [f64; 2])| {
                [0, 1].map(|n| (format!("{}@{k}", UserScores::NAMES[n]), sums[n] / users as f64))
            };
            (name.into(), self.ks.iter().zip(sums).flat_map(at).chain([("users".into(), users as f64)]).collect())
        };
        NAMES.into_iter().zip(self.sums).filter(|(_, (users, _))| *users > 0).map(group).collect()
    }
}
