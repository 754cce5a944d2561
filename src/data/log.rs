//! Interactions in the order that they were read, before repeats are merged.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::ids::Interner;
use super::{Csr, Ids, MAX_IDS, MAX_PAIRS, Report};

/// One row for each interaction.
pub(super) struct Log {
    pub users: Ids,
    pub items: Ids,
    pub pairs: Vec<(u32, u32)>,
    /// In microseconds, for the leading rows whose times a split needs; otherwise empty.
    pub times: Vec<i64>,
}

impl Log {
    /// The distinct pairs among some rows.
    pub fn distinct(&self, rows: Range<usize>, report: &mut Report) -> Csr {
        let matrix = Csr::from_pairs(self.users.len(), self.items.len(), self.pairs[rows.clone()].iter().copied());
        report.drop("repeated pairs", rows.len() - matrix.len());
        matrix
    }
}

/// Builds a [`Log`].
#[derive(Default)]
pub(super) struct Recorder {
    pub users: Interner,
    pub items: Interner,
    pub pairs: Vec<(u32, u32)>,
    pub times: Vec<i64>,
}

impl Recorder {
    #[inline]
    pub fn push(&mut self, user: &[u8], item: &[u8]) -> Result<()> {
        self.pairs.push((self.users.index(user), self.items.index(item)));
        check_size(self.users.ids.len(), self.items.ids.len(), self.pairs.len())
    }

    /// Records a user, who may have no items.
    pub fn push_list<'a>(&mut self, user: &[u8], items: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let user = self.users.index(user);
        self.pairs.extend(items.map(|item| (user, self.items.index(item))));
        check_size(self.users.ids.len(), self.items.ids.len(), self.pairs.len())
    }

    pub fn finish(self) -> Log {
        Log { users: self.users.ids, items: self.items.ids, pairs: self.pairs, times: self.times }
    }
}

#[inline]
pub(super) fn check_size(users: usize, items: usize, pairs: usize) -> Result<()> {
    ensure!(users.saturating_add(items) <= MAX_IDS, "the limit is {MAX_IDS} users plus items");
    ensure!(pairs <= MAX_PAIRS, "the limit is {MAX_PAIRS} pairs");
    Ok(())
}
