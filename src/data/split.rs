//! Dividing pairs among train, validation and test.

use crate::options::choice;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::csr::par_blocks;
use super::log::Log;
use super::read::Instant;
use super::{Csr, Ids, Report};
use crate::random;

/// How pairs are divided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The sizes of the parts.
    pub shares: Shares,
    /// Which pairs are held out.
    pub by: SplitBy,
    /// The seed of every random choice in the split.
    pub seed: u64,
}

/// The relative sizes of the parts, written `7:1:2`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    /// The share to train on; above zero.
    pub train: f64,
    /// The share for validation.
    pub valid: f64,
    /// The share for the test.
    pub test: f64,
}

choice! {
    /// Which pairs are held out.
    #[derive(Default)]
    pub enum SplitBy {
        /// Some of each user's pairs, at random
        #[default]
        Random = "random",
        /// Each user's latest pairs
        Time = "time",
        /// All pairs after one time, the same for every user
        Cutoff = "cutoff",
        /// Each user's last pair for the test, and the one before for validation
        Last = "last",
    }
}

impl Default for Shares {
    fn default() -> Self {
        Self { train: 7.0, valid: 1.0, test: 2.0 }
    }
}

impl Shares {
    pub(super) fn checked(self) -> Result<Self> {
        let Self { train, valid, test } = self;
        let sound = train > 0.0 && valid >= 0.0 && test >= 0.0 && (train + valid + test).is_finite();
        ensure!(sound, "the training share must be above zero, and the others zero or more");
        Ok(self)
    }

    /// Of `count` pairs, how many are held out, and how many of those are for the test. `rounding` is in `[0, 1)`.
    fn held_out(self, count: usize, rounding: f64) -> [usize; 2] {
        let total = self.train + self.valid + self.test;
        [self.valid + self.test, self.test].map(|share| (count as f64 * (share / total) + rounding) as usize)
    }
}

impl FromStr for Shares {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Option<Vec<f64>> = text.split(':').map(|share| share.trim().parse().ok()).collect();
        let [train, valid, test] = numbers
            .and_then(|numbers| numbers.try_into().ok())
            .context("expected three shares as TRAIN:VALID:TEST, such as 7:1:2")?;
        Self { train, valid, test }.checked()
    }
}

impl fmt::Display for Shares {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.train, self.valid, self.test)
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.by {
            SplitBy::Random => write!(f, "{} per user, at random (seed {})", self.shares, self.seed),
            SplitBy::Time => write!(f, "{} per user, by time", self.shares),
            SplitBy::Cutoff => write!(f, "{} by time, with the same cutoffs for all users", self.shares),
            SplitBy::Last => write!(f, "each user's last pairs held out, one for each part"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Train,
    Valid,
    Test,
}

impl Split {
    /// Whether the rows need times.
    pub(super) fn needs_times(&self) -> bool {
        self.by != SplitBy::Random && self.shares.valid + self.shares.test > 0.0
    }

    /// Divides `all`, the distinct pairs among the leading rows of `log`, into train, validation and test.
    pub(super) fn divide(&self, all: &Csr, log: &Log, report: &mut Report) -> Result<[Csr; 3]> {
        let parts = if !self.needs_times() {
            // Hashing ids rather than indices makes the split independent of the order of the rows.
            let items = self.hashes(&log.items);
            self.per_user(all, &log.users, |user, at| random::derive(user, items[all.indices()[at] as usize]))
        } else {
            let rows = first_rows(all, log);
            let time = |at: usize| log.times[rows[at] as usize];
            let users = || all.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
            let varies =
                |mut pairs: Range<usize>| pairs.next().is_some_and(|first| pairs.any(|at| time(at) != time(first)));
            if self.by == SplitBy::Cutoff {
                ensure!(varies(0..all.len()), "all rows have the same time, so no cutoff parts them; {NO_ORDER}");
                self.at_cutoffs(rows, &log.times)
            } else {
                let ordered = users().any(varies) || users().all(|pairs| pairs.len() < 2);
                ensure!(ordered, "no user has two different times, so nothing tells which pairs came last; {NO_ORDER}");
                let parts = self.per_user(all, &log.users, |_, at| (time(at), rows[at]));
                report.tied_users =
                    users().filter(|pairs| cuts_a_tie(pairs.clone().map(|at| (parts[at], time(at))))).count();
                parts
            }
        };
        Ok([Part::Train, Part::Valid, Part::Test].map(|wanted| {
            let mut parts = parts.iter();
            all.filtered(|_, _| parts.next() == Some(&wanted))
        }))
    }

    fn hashes(&self, ids: &Ids) -> Vec<u64> {
        ids.iter().map(|id| xxh3_64_with_seed(id, self.seed)).collect()
    }

    /// Holds out the pairs of each user that come last by `order(hash of the user, position of the pair)`.
    fn per_user<K: Ord>(&self, all: &Csr, users: &Ids, order: impl Fn(u64, usize) -> K + Sync) -> Vec<Part> {
        let mut parts = vec![Part::Train; all.len()];
        let users = self.hashes(users);
        par_blocks(all.offsets(), &mut parts).for_each(|block| {
            let mut ranked = Vec::new();
            for (user, parts) in block {
                let [held, test] = self.quota(parts.len(), users[user]);
                if held == 0 {
                    continue;
                }
                let start = all.offsets()[user] as usize;
                ranked.clear();
                ranked.extend((0..parts.len()).map(|at| (order(users[user], start + at), at)));
                ranked.select_nth_unstable(parts.len() - held);
                let last = &mut ranked[parts.len() - held..];
                last.sort_unstable();
                for (rank, &(_, at)) in last.iter().rev().enumerate() {
                    parts[at] = if rank < test { Part::Test } else { Part::Valid };
                }
            }
        });
        parts
    }

    /// How many of a user's pairs are held out, and how many of those are for the test. One always stays.
    fn quota(&self, count: usize, user: u64) -> [usize; 2] {
        let wanted = if self.by == SplitBy::Last {
            let [valid, test] = [self.shares.valid, self.shares.test].map(|share| usize::from(share > 0.0));
            [valid + test, test]
        } else {
            // Rounding at random keeps the shares right overall, even if every user has few pairs.
            self.shares.held_out(count, random::unit(user, 0).into())
        };
        wanted.map(|wanted| wanted.min(count.saturating_sub(1)))
    }

    /// Cuts at the two times that come nearest to the shares. Pairs at a cutoff go to the earlier part.
    fn at_cutoffs(&self, rows: Vec<u32>, times: &[Instant]) -> Vec<Part> {
        let time = |row: &u32| times[*row as usize];
        let mut ranked = rows.clone();
        let [train_end, valid_end] = self
            .shares
            .held_out(rows.len(), 0.5)
            .map(|held| time(ranked.select_nth_unstable_by_key(rows.len().saturating_sub(held + 1), time).1));
        let part = |time| match time {
            _ if time <= train_end => Part::Train,
            _ if time <= valid_end => Part::Valid,
            _ => Part::Test,
        };
        rows.iter().map(time).map(part).collect()
    }
}

const NO_ORDER: &str = "use `split_by=random`, or choose a column that tells the order with `time_column`";

/// Whether one user's pairs of one time are in two parts.
fn cuts_a_tie(pairs: impl Iterator<Item = (Part, Instant)> + Clone) -> bool {
    let first = |wanted: Part| pairs.clone().filter(|pair| pair.0 == wanted).map(|pair| pair.1).min();
    let starts = [Part::Valid, Part::Test].map(|part| (part, first(part)));
    pairs
        .clone()
        .any(|(part, time)| starts.iter().any(|&(later, start)| (part as u8) < later as u8 && start == Some(time)))
}

/// For each pair of `all`, the row of `log` that has its first time.
fn first_rows(all: &Csr, log: &Log) -> Vec<u32> {
    let firsts: Vec<AtomicU32> = (0..all.len()).map(|_| AtomicU32::new(u32::MAX)).collect();
    let order = |row: u32| (log.times[row as usize], row);
    log.pairs[..log.ends[0]].par_iter().enumerate().for_each(|(row, &(user, item))| {
        let first = &firsts[all.position(user, item).expect("the matrix was built from these rows")];
        let earlier = |known| (known == u32::MAX || order(row as u32) < order(known)).then_some(row as u32);
        first.try_update(Relaxed, Relaxed, earlier).ok();
    });
    firsts.into_iter().map(AtomicU32::into_inner).collect()
}
