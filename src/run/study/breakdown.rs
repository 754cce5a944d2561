//! A row's test scores user by user: for paired tests, and by users' activity and items' popularity.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::backend::Hit;
use crate::data::Dataset;
use crate::metrics::UserScores;

/// The users, or the items, whose number of training pairs lies in a range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stratum {
    /// `users` or `items`.
    pub of: String,
    /// The fewest and the most training pairs.
    pub pairs: [u32; 2],
    /// The users who have test pairs in it.
    pub users: usize,
}

impl Stratum {
    /// Such as `Users 9-14`.
    pub fn title(&self) -> String {
        let ([fewest, most], of) = (self.pairs, if self.of == "users" { "Users" } else { "Items" });
        if fewest == most { format!("{of} {most}") } else { format!("{of} {fewest}-{most}") }
    }
}

/// The test users in quarters by their training pairs, and the test pairs in thirds by their item's. Ties stay together.
pub(super) struct Strata<'a> {
    data: &'a Dataset,
    item_degrees: Vec<u32>,
    pub all: Vec<Stratum>,
}

impl<'a> Strata<'a> {
    pub fn new(data: &'a Dataset) -> Self {
        let (users, item_degrees) = (data.test.occupied_rows(), data.train.column_counts());
        let of_users = users.iter().map(|&user| data.train.row(user as usize).len() as u32).collect();
        let of_items = data.test.indices().iter().map(|&item| item_degrees[item as usize]).collect();
        let stratum = |of: &'static str| move |pairs| Stratum { of: of.into(), pairs, users: 0 };
        let all = ranges(of_users, 4).map(stratum("users")).chain(ranges(of_items, 3).map(stratum("items")));
        let strata = Self { data, item_degrees, all: Vec::new() };
        let counted = |stratum| Stratum {
            users: users.iter().filter(|&&user| !strata.wanted(&stratum, user).is_empty()).count(),
            ..stratum
        };
        Self { all: all.map(counted).collect(), ..strata }
    }

    /// A user's test items in a stratum.
    fn wanted(&self, stratum: &Stratum, user: u32) -> Vec<u32> {
        let own = (stratum.of == "users").then(|| self.data.train.row(user as usize).len() as u32);
        let is_in = |&item: &u32| {
            (stratum.pairs[0]..=stratum.pairs[1]).contains(&own.unwrap_or(self.item_degrees[item as usize]))
        };
        self.data.test.row(user as usize).iter().copied().filter(is_in).collect()
    }
}

/// The least and greatest value of up to `parts` parts of about equal size.
fn ranges(mut values: Vec<u32>, parts: usize) -> impl Iterator<Item = [u32; 2]> {
    values.sort_unstable();
    let mut start = 0;
    (1..=parts).filter_map(move |part| {
        let most = *values.get((part * values.len()).div_ceil(parts).checked_sub(1)?)?;
        let end = values.partition_point(|&value| value <= most);
        (end > start).then(|| [values[std::mem::replace(&mut start, end)], most])
    })
}

/// Sums over a row's runs.
pub(super) struct Tally<'a> {
    strata: &'a Strata<'a>,
    k: usize,
    runs: usize,
    /// For each test user and each length, recall and NDCG.
    by_user: Vec<f64>,
    /// Recall at `k`.
    by_stratum: Vec<f64>,
}

impl<'a> Tally<'a> {
    pub fn new(strata: &'a Strata<'a>, k: usize) -> Self {
        Self { strata, k, runs: 0, by_user: Vec::new(), by_stratum: vec![0.0; strata.all.len()] }
    }

    /// What takes one more run's users, in order.
    pub fn run(&mut self) -> impl FnMut(u32, &[Hit], &[UserScores]) -> Result<()> {
        let mut at = 0;
        self.runs += 1;
        move |user, list, scores| {
            self.by_user.resize(self.by_user.len().max(at + 2 * scores.len()), 0.0);
            for score in scores.iter().flat_map(|scores| &scores.0[..2]) {
                self.by_user[at] += score;
                at += 1;
            }
            for (sum, stratum) in self.by_stratum.iter_mut().zip(&self.strata.all) {
                *sum += UserScores::new(list, &self.strata.wanted(stratum, user), self.k).0[0];
            }
            Ok(())
        }
    }

    /// The mean recall in each stratum.
    pub fn breakdown(&self) -> Vec<f64> {
        let sums = self.by_stratum.iter().zip(&self.strata.all).filter(|_| self.runs > 0);
        sums.map(|(sum, stratum)| sum / (self.runs * stratum.users) as f64).collect()
    }

    /// The two-sided p of a paired t-test on users' means over runs, for the `score`-th of each user's `scores`.
    pub fn paired_test(&self, other: &Self, score: usize, scores: usize) -> Option<f64> {
        let pairs = self.by_user.iter().zip(&other.by_user).skip(score).step_by(scores);
        let differences = pairs.map(|(own, others)| own / self.runs as f64 - others / other.runs as f64);
        // Means of equal scores over unequal numbers of runs differ by rounding.
        let differences = differences.map(|difference| if difference.abs() < 1e-12 { 0.0 } else { difference });
        let (count, super::Spread { mean, deviation }) = (differences.len() as f64, super::Spread::of(differences));
        let t = if mean == 0.0 { 0.0 } else { mean.abs() * count.sqrt() / deviation? };
        Some(2.0 * StudentsT::new(0.0, 1.0, count - 1.0).ok()?.sf(t))
    }
}

#[cfg(test)]
mod tests {
    use super::ranges;

    #[test]
    fn ties_stay_together_and_no_part_is_empty() {
        assert_eq!(Vec::from_iter(ranges((1..=8).collect(), 4)), [[1, 2], [3, 4], [5, 6], [7, 8]]);
        assert_eq!(Vec::from_iter(ranges(vec![0, 3, 3, 3, 3, 3, 3, 9], 4)), [[0, 3], [9, 9]]);
        assert_eq!(ranges(Vec::new(), 3).count(), 0);
    }
}
