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
    users: Interner,
    items: Interner,
    pairs: Vec<(u32, u32)>,
    pub times: Vec<i64>,
    /// The users and items of the latest rows. Looking many ids up at once lets their cache misses overlap.
    waiting: [Ids; 2],
}

const BATCH_ROWS: usize = 1 << 15;
const BATCH_BYTES: usize = 1 << 22;

impl Recorder {
    /// The number of rows so far.
    pub fn len(&self) -> usize {
        self.pairs.len() + self.waiting[0].len()
    }

    #[inline]
    pub fn push(&mut self, user: &[u8], item: &[u8]) -> Result<()> {
        let [users, items] = &mut self.waiting;
        users.push(user);
        items.push(item);
        let full = users.len() == BATCH_ROWS || users.bytes().len() + items.bytes().len() > BATCH_BYTES;
        if full { self.flush() } else { Ok(()) }
    }

    /// Records a user, who may have no items.
    pub fn push_list<'a>(&mut self, user: &[u8], items: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        if !self.waiting[0].is_empty() {
            self.flush()?;
        }
        let user = self.users.index(user);
        self.pairs.extend(items.map(|item| (user, self.items.index(item))));
        check_size(self.users.ids.len(), self.items.ids.len(), self.pairs.len())
    }

    /// The users and the items so far.
    pub fn ids(&mut self) -> Result<[&Ids; 2]> {
        self.flush()?;
        Ok([&self.users.ids, &self.items.ids])
    }

    pub fn finish(mut self) -> Result<Log> {
        self.flush()?;
        Ok(Log { users: self.users.ids, items: self.items.ids, pairs: self.pairs, times: self.times })
    }

    fn flush(&mut self) -> Result<()> {
        let [users, items] = &self.waiting;
        let (users, items) = rayon::join(|| self.users.indices(users), || self.items.indices(items));
        self.pairs.extend(users.into_iter().zip(items));
        self.waiting.iter_mut().for_each(Ids::clear);
        check_size(self.users.ids.len(), self.items.ids.len(), self.pairs.len())
    }
}

#[inline]
pub(super) fn check_size(users: usize, items: usize, pairs: usize) -> Result<()> {
    ensure!(users.saturating_add(items) <= MAX_IDS, "the limit is {MAX_IDS} users plus items");
    ensure!(pairs <= MAX_PAIRS, "the limit is {MAX_PAIRS} pairs");
    Ok(())
}
