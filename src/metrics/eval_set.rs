//! Scoring a recommender on held-out pairs.

use std::borrow::Cow;

use anyhow::Result;
use rayon::prelude::*;

use super::groups::Tally;
use super::{Groups, Metrics, UserScores};
use crate::backend::Hit;
use crate::data::Csr;
use crate::random;

/// Held-out pairs, the users who are scored on them, and the items that their lists leave out.
pub struct EvalSet<'a> {
    held_out: &'a Csr,
    seen: Vec<&'a Csr>,
    trained: &'a Csr,
    users: Vec<u32>,
    fallback: Option<Popular>,
    /// Whether the lists of users without a training pair count.
    ranks_all: bool,
}

impl<'a> EvalSet<'a> {
    /// Scores every user with a pair in `held_out`. Lists leave out the pairs in `seen`; a user without a pair in
    /// `trained` gets no list, and scores zero. All three have the same rows.
    pub fn new(held_out: &'a Csr, seen: Vec<&'a Csr>, trained: &'a Csr) -> Self {
        Self { users: held_out.occupied_rows(), held_out, seen, trained, fallback: None, ranks_all: false }
    }

    /// Has users without a pair scored on this list.
    pub fn with_fallback(self, fallback: Option<Popular>) -> Self {
        Self { fallback, ..self }
    }

    /// Has users without a pair scored on the lists that they are given.
    pub(crate) fn ranking_all(self) -> Self {
        Self { ranks_all: true, ..self }
    }

    /// The same pairs, and at most `count` of the users.
    pub fn part(&self, count: usize) -> Self {
        Self { seen: self.seen.clone(), users: self.users.clone(), fallback: self.fallback.clone(), ..*self }
            .sampled(count)
    }

    /// Keeps at most `count` users, drawn at random but the same in every run.
    pub fn sampled(mut self, count: usize) -> Self {
        let all = self.users.len() as u32;
        if count < self.users.len() {
            let drawn = (0..count as u32).map(|at| random::shuffled(random::derive(0, 0), at, all));
            self.users = drawn.map(|at| self.users[at as usize]).collect();
            self.users.sort_unstable();
        }
        self
    }

    /// The users who are scored.
    pub fn users(&self) -> &[u32] {
        &self.users
    }

    /// The pairs that they are scored on.
    pub fn held_out(&self) -> &Csr {
        self.held_out
    }

    /// How many users to rank at a time for lists of length `k`: enough to fill a GPU, in bounded memory.
    pub fn block(k: usize) -> usize {
        ((1 << 20) / k).clamp(64, 1 << 14)
    }

    /// The mean scores at each of `ks`, or `None` without users. `rank(users, excluded, k)` gives `k` hits for each
    /// of a block of users, best first and padded with empty ones.
    pub fn score(
        &self,
        ks: &[usize],
        rank: impl FnMut(&[u32], &Csr, usize) -> Result<Vec<Hit>>,
    ) -> Result<Option<Metrics>> {
        Ok(self.score_each(ks, rank, |_, _, _| Ok(()))?.map(|(metrics, _)| metrics))
    }

    /// The same, showing `each` every user with their list and their scores at each of `ks`. It also scores some groups apart.
    pub fn score_each(
        &self,
        ks: &[usize],
        mut rank: impl FnMut(&[u32], &Csr, usize) -> Result<Vec<Hit>>,
        mut each: impl FnMut(u32, &[Hit], &[UserScores]) -> Result<()>,
    ) -> Result<Option<(Metrics, Groups)>> {
        let mut tally = Tally::new(ks, self.seen.is_empty());
        let items = self.trained.columns();
        let longest = ks.iter().copied().max().unwrap_or(1).min(items).max(1);
        let mut sums = vec![[0.0; 6]; ks.len()];
        let mut best_place = vec![usize::MAX; items];
        for users in self.users.chunks(Self::block(longest)) {
            let excluded = Csr::united_rows(&self.seen, users);
            let hits = rank(users, &excluded, longest)?;
            let list_of = |(row, (&user, list)): (usize, (&u32, _))| {
                let is_cold = self.trained.row(user as usize).is_empty() && !self.ranks_all;
                let fallback = self.fallback.iter().flat_map(|it| it.without(excluded.row(row)));
                let list: Cow<'_, [Hit]> = if is_cold { fallback.take(longest).collect() } else { Cow::Borrowed(list) };
                (list, user)
            };
            let lists: Vec<_> = users.iter().zip(hits.chunks(longest)).enumerate().map(list_of).collect();
            let mut all = vec![UserScores::default(); lists.len() * ks.len()];
            all.par_chunks_mut(ks.len()).zip(&lists).with_min_len(256).for_each(|(scores, (list, user))| {
                let held_out = self.held_out.row(*user as usize);
                scores.iter_mut().zip(ks).for_each(|(scores, &k)| *scores = UserScores::new(list, held_out, k));
            });
            for (&(ref list, user), scores) in lists.iter().zip(all.chunks(ks.len())) {
                tally.add(list, scores, self.trained.row(user as usize), self.held_out.row(user as usize));
                for (place, hit) in list.iter().enumerate().filter(|(_, hit)| !hit.is_empty()) {
                    best_place[hit.item() as usize] = best_place[hit.item() as usize].min(place);
                }
                for (sums, scores) in sums.iter_mut().zip(scores) {
                    sums.iter_mut().zip(scores.0).for_each(|(sum, score)| *sum += score);
                }
                each(user, list, scores)?;
            }
        }
        if self.users.is_empty() {
            return Ok(None);
        }
        let (mut metrics, eligible) = (Metrics::new(), self.trained.occupied_columns().len());
        for (&k, sums) in ks.iter().zip(sums) {
            let means = UserScores::NAMES.into_iter().zip(sums.map(|sum| sum / self.users.len() as f64));
            let coverage = (best_place.iter().filter(|&&place| place < k).count() as f64 / eligible as f64).min(1.0);
            metrics.extend(means.chain([("coverage", coverage)]).map(|(name, value)| (format!("{name}@{k}"), value)));
        }
        Ok(Some((metrics, tally.means())))
    }

    /// The scores of recommending the items with the most training pairs.
    pub fn popularity(&self, ks: &[usize]) -> Result<Option<Metrics>> {
        let popular = Popular::new(self.trained);
        self.score(ks, |_, excluded, k| {
            let padded = |row| popular.without(excluded.row(row)).chain(std::iter::repeat(Hit::default())).take(k);
            Ok((0..excluded.rows()).flat_map(padded).collect())
        })
    }
}

/// The items that have a count, the highest first, each with that as its score.
#[derive(Clone)]
pub struct Popular(Vec<Hit>);

impl Popular {
    /// Counts the pairs of a users × items matrix.
    pub fn new(pairs: &Csr) -> Self {
        Self::by(pairs.column_counts().into_iter().map(|count| count as f32))
    }

    /// Takes each item's count.
    pub fn by(counts: impl IntoIterator<Item = f32>) -> Self {
        let counts = counts.into_iter().zip(0..).filter(|&(count, _)| count > 0.0);
        let mut items: Vec<Hit> = counts.map(|(count, item)| Hit::new(item, count)).collect();
        items.sort_unstable_by(|a, b| b.cmp(a));
        Self(items)
    }

    /// The items that are `allowed`.
    pub fn among(mut self, allowed: impl Fn(u32) -> bool) -> Self {
        self.0.retain(|hit| allowed(hit.item()));
        self
    }

    /// The list, without some sorted items.
    pub fn without<'a>(&'a self, excluded: &'a [u32]) -> impl Iterator<Item = Hit> + 'a {
        self.0.iter().copied().filter(|hit| excluded.binary_search(&hit.item()).is_err())
    }
}
