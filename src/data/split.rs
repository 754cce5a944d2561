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
use super::periods::Cutoffs;
use super::read::Instant;
use super::{Csr, Ids, Report, Time, Timing};
use crate::error::Invalid;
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
    /// Whether [`SplitBy::Auto`] cuts by the shares, and not into short periods.
    #[serde(default)]
    pub fixed_shares: bool,
    /// The start of the validation period.
    #[serde(default)]
    pub valid_from: Option<Time>,
    /// The start of the test period.
    #[serde(default)]
    pub test_from: Option<Time>,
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
        /// The last short periods if there are times and enough users return, and otherwise at random
        #[default]
        Auto = "auto",
        /// Some of each user's pairs, at random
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
    pub(super) fn held_out(self, count: usize, rounding: f64) -> [usize; 2] {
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
            SplitBy::Auto | SplitBy::Random => write!(f, "{} per user, at random (seed {})", self.shares, self.seed),
            SplitBy::Time => write!(f, "{} per user, by time", self.shares),
            SplitBy::Cutoff => write!(f, "{} by time, with the same cutoffs for all users", self.shares),
            SplitBy::Last => write!(f, "each user's last pairs held out, one for each part"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Train,
    Valid,
    Test,
}

impl Split {
    /// Whether the rows need times.
    pub(super) fn needs_times(&self) -> bool {
        let dated = self.valid_from.is_some() || self.test_from.is_some();
        (dated || !matches!(self.by, SplitBy::Auto | SplitBy::Random)) && self.shares.valid + self.shares.test > 0.0
    }

    /// Gives a part to each row of `log` that is to be split. `all` has the distinct pairs of those.
    pub(super) fn divide(&self, all: &Csr, log: &Log, repeats: bool, report: &mut Report) -> Result<Division> {
        let dated = self.valid_from.is_some() || self.test_from.is_some();
        let by_cutoff = matches!(self.by, SplitBy::Auto | SplitBy::Cutoff);
        ensure!(by_cutoff || !dated, Invalid("`valid_from` and `test_from` need `split_by=cutoff`".into()));
        let splits = self.shares.valid + self.shares.test > 0.0;
        let timed =
            splits && self.by != SplitBy::Random && log.times.iter().take(log.ends[0]).any(|&it| it != Instant::NONE);
        let firsts = if timed { first_rows(all, log) } else { Vec::new() };
        if timed && by_cutoff {
            match self.cutoffs(all, &firsts, log, repeats)? {
                Ok(cutoffs) => return Ok(Division::AtCutoffs(cutoffs)),
                Err(cause) => report
                    .notes
                    .push(format!("{cause} for a split by time, so it is at random, and times are not used")),
            }
        }
        // What is dealt out is each user's pairs, or with repeats their rows.
        let by_user = repeats.then(|| {
            Csr::from_pairs(all.rows(), log.ends[0], (0..log.ends[0]).map(|row| (log.pairs[row].0, row as u32)))
        });
        let (offsets, rows) = by_user.as_ref().map_or((all.offsets(), &firsts[..]), |it| (it.offsets(), it.indices()));
        let parts = if timed && !by_cutoff {
            let time = |at: usize| log.times[rows[at] as usize];
            let users = || offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
            let varies = |mut own: Range<usize>| own.next().is_some_and(|first| own.any(|at| time(at) != time(first)));
            let ordered = users().any(varies) || users().all(|own| own.len() < 2);
            ensure!(ordered, "no user has two different times, so nothing tells which pairs came last; {NO_ORDER}");
            let parts = self.per_user(offsets, &log.users, |_, at| (time(at), rows[at]));
            report.tied_users = users().filter(|own| cuts_a_tie(own.clone().map(|at| (parts[at], time(at))))).count();
            parts
        } else if repeats {
            self.per_user(offsets, &log.users, |user, at| random::derive(user, at as u64))
        } else {
            // Hashing ids rather than indices makes the split independent of the order of the rows.
            let items = self.hashes(&log.items);
            self.per_user(offsets, &log.users, |user, at| random::derive(user, items[all.indices()[at] as usize]))
        };
        let ordered = timed && !by_cutoff;
        if !repeats {
            return Ok(Division::OfPairs { parts, firsts: if ordered { firsts } else { Vec::new() } });
        }
        let mut of_rows = vec![Part::Train; rows.len()];
        rows.iter().zip(parts).for_each(|(&row, part)| of_rows[row as usize] = part);
        Ok(Division::OfRows { parts: of_rows, ordered })
    }

    fn hashes(&self, ids: &Ids) -> Vec<u64> {
        ids.iter().map(|id| xxh3_64_with_seed(id, self.seed)).collect()
    }

    /// Holds out the pairs of each user that come last by `order(hash of the user, position of the pair)`.
    fn per_user<K: Ord>(&self, offsets: &[u32], users: &Ids, order: impl Fn(u64, usize) -> K + Sync) -> Vec<Part> {
        let mut parts = vec![Part::Train; offsets[offsets.len() - 1] as usize];
        let users = self.hashes(users);
        par_blocks(offsets, &mut parts).for_each(|block| {
            let mut ranked = Vec::new();
            for (user, parts) in block {
                let [held, test] = self.quota(parts.len(), users[user]);
                if held == 0 {
                    continue;
                }
                let start = offsets[user] as usize;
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
}

/// How the rows that were to be split have been.
pub(super) enum Division {
    AtCutoffs(Cutoffs),
    /// A part for each pair, and in a split by time the row of its first time.
    OfPairs {
        parts: Vec<Part>,
        firsts: Vec<u32>,
    },
    OfRows {
        parts: Vec<Part>,
        ordered: bool,
    },
}

impl Division {
    /// The part of each row.
    pub fn of_rows(&self, all: &Csr, log: &Log) -> Vec<Part> {
        let rows = (0..log.ends[0]).into_par_iter();
        let at = |time, [train, valid]: Cutoffs| {
            [Part::Train, Part::Valid, Part::Test][usize::from(time > train) + usize::from(time > valid)]
        };
        match self {
            Self::AtCutoffs(cutoffs) => rows.map(|row| at(log.times[row], *cutoffs)).collect(),
            Self::OfRows { parts, .. } => parts.clone(),
            Self::OfPairs { parts, firsts } => {
                // A user who takes a training item again after their first held-out one does so in that later part.
                let mut starts = vec![[None; 2]; if firsts.is_empty() { 0 } else { all.rows() }];
                for (&row, &part) in firsts.iter().zip(parts).filter(|it| *it.1 != Part::Train) {
                    let (start, time) =
                        (&mut starts[log.pairs[row as usize].0 as usize][part as usize - 1], log.times[row as usize]);
                    *start = Some(start.map_or(time, |known: Instant| known.min(time)));
                }
                let part = |row: usize| {
                    let (user, item) = log.pairs[row];
                    let own = parts[all.position(user, item).expect("the matrix was built from these rows")];
                    let reached = |part: &Part| {
                        starts
                            .get(user as usize)
                            .and_then(|it| it[*part as usize - 1])
                            .is_some_and(|start| log.times[row] > start)
                    };
                    [Part::Test, Part::Valid]
                        .into_iter()
                        .find(reached)
                        .filter(|&later| later as u8 > own as u8)
                        .unwrap_or(own)
                };
                rows.map(part).collect()
            }
        }
    }

    /// What times may be used for, as far as this division goes.
    pub fn timing(&self, last: Instant) -> Timing {
        match self {
            Self::AtCutoffs([train, valid]) => {
                let [start, end] =
                    if train < valid { [*train, *valid] } else { [*valid, last] }.map(Instant::microseconds);
                Timing::Cutoff { period: end.saturating_sub(start).max(1) }
            }
            Self::OfPairs { firsts, .. } if !firsts.is_empty() => Timing::Order,
            Self::OfRows { ordered: true, .. } => Timing::Order,
            _ => Timing::None,
        }
    }
}

pub(super) const NO_ORDER: &str = "use `split_by=random`, or choose a column that tells the order with `time_column`";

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
