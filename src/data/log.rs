//! Interactions in the order that they were read, before repeats are merged.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::ids::Interner;
use super::read::Instant;
use super::{Csr, Ids, MAX_IDS, MAX_PAIRS, NamedPairs, Report};
use crate::memory::ensure_room;

/// One row for each interaction.
pub(super) struct Log {
    pub users: Ids,
    pub items: Ids,
    pub pairs: Vec<(u32, u32)>,
    /// One for each row, or none at all.
    pub times: Vec<Instant>,
    /// The rows up to the first end are to be split; those up to the second are validation, and the rest are test.
    pub ends: [usize; 3],
}

impl Log {
    /// The distinct pairs among some rows.
    pub fn distinct(&self, rows: Range<usize>, report: &mut Report) -> Csr {
        let matrix = Csr::from_pairs(self.users.len(), self.items.len(), self.pairs[rows.clone()].iter().copied());
        report.drop("repeated pairs", rows.len() - matrix.len());
        matrix
    }

    /// The distinct pairs of all rows.
    pub fn matrix(&self) -> Csr {
        Csr::from_pairs(self.users.len(), self.items.len(), self.pairs.iter().copied())
    }

    /// Moves to `seen` the rows that fail `stays(row, pair)`, and numbers the remaining ids afresh. Returns how many
    /// users, items and rows went.
    pub fn set_aside(&mut self, seen: &mut Recorder, stays: impl Fn(usize, (u32, u32)) -> bool) -> Result<[usize; 3]> {
        let before = [self.users.len(), self.items.len(), self.pairs.len()];
        let kept: Vec<bool> = self.pairs.iter().enumerate().map(|(row, &pair)| stays(row, pair)).collect();
        for (&(user, item), _) in self.pairs.iter().zip(&kept).filter(|(_, kept)| !**kept) {
            seen.push(self.users.get(user), self.items.get(item))?;
        }
        self.ends = self.ends.map(|end| kept[..end].iter().filter(|&&kept| kept).count());
        retain(&mut self.times, &kept);
        retain(&mut self.pairs, &kept);
        self.users = renumber(&self.users, self.pairs.iter_mut().map(|pair| &mut pair.0));
        self.items = renumber(&self.items, self.pairs.iter_mut().map(|pair| &mut pair.1));
        Ok([before[0] - self.users.len(), before[1] - self.items.len(), before[2] - self.pairs.len()])
    }
}

fn retain<T>(values: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    values.retain(|_| kept.next() == Some(&true));
}

fn renumber<'a>(ids: &Ids, indices: impl Iterator<Item = &'a mut u32>) -> Ids {
    let mut kept = Ids::default();
    let mut new = vec![None; ids.len()];
    for index in indices {
        *index = *new[*index as usize].get_or_insert_with(|| {
            kept.push(ids.get(*index));
            kept.len() as u32 - 1
        });
    }
    kept
}

/// Builds a [`Log`].
#[derive(Default)]
pub(super) struct Recorder {
    users: Interner,
    items: Interner,
    pairs: Vec<(u32, u32)>,
    times: Vec<Instant>,
    /// The users and items of the latest rows. Looking many ids up at once lets their cache misses overlap.
    waiting: [Ids; 2],
    /// The size at which the memory is next checked.
    next_check: u64,
}

const BATCH_ROWS: usize = 1 << 15;
const BATCH_BYTES: usize = 1 << 22;
/// The least memory that loading takes for a row: itself, its place in a matrix, and its place in a part.
const ROW_BYTES: u64 = 17;
const FEWER_ROWS: &str = "read a part of it, or use a machine with more memory";

/// Refuses at once a file that is known to have more rows than can be loaded.
pub(super) fn expect_rows(rows: u64) -> Result<()> {
    check_size(0, 0, rows.try_into().unwrap_or(usize::MAX))?;
    if rows < 1 << 20 {
        Ok(())
    } else {
        ensure_room(&format!("loading about {rows} rows"), rows * ROW_BYTES, FEWER_ROWS)
    }
}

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

    /// Gives a time to the row that is pushed next.
    #[inline]
    pub fn stamp(&mut self, time: Instant) {
        if self.times.len() < self.len() {
            self.times.resize(self.len(), Instant::NONE);
        }
        self.times.push(time);
    }

    /// Forgets all times.
    pub fn unstamp(&mut self) {
        self.times = Vec::new();
    }

    /// Records a user, who may have no items.
    pub fn push_list<'a>(&mut self, user: &[u8], items: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        if !self.waiting[0].is_empty() {
            self.flush()?;
        }
        let user = self.users.index(user);
        self.pairs.extend(items.map(|item| (user, self.items.index(item))));
        self.check()
    }

    /// The users and the items so far.
    pub fn ids(&mut self) -> Result<[&Ids; 2]> {
        self.flush()?;
        Ok([&self.users.ids, &self.items.ids])
    }

    pub fn finish(mut self) -> Result<Log> {
        self.flush()?;
        let Self { users, items, pairs, mut times, .. } = self;
        if !times.is_empty() {
            times.resize(pairs.len(), Instant::NONE);
        }
        Ok(Log { users: users.ids, items: items.ids, ends: [pairs.len(); 3], pairs, times })
    }

    pub fn into_pairs(self) -> Result<NamedPairs> {
        let log = self.finish()?;
        Ok(NamedPairs { pairs: log.matrix(), users: log.users, items: log.items })
    }

    fn flush(&mut self) -> Result<()> {
        let [users, items] = &self.waiting;
        let (users, items) = rayon::join(|| self.users.indices(users), || self.items.indices(items));
        self.pairs.extend(users.into_iter().zip(items));
        self.waiting.iter_mut().for_each(Ids::clear);
        self.check()
    }

    /// Checks the limits, and now and then that there is room for what splitting adds to the rows so far.
    fn check(&mut self) -> Result<()> {
        let (users, items) = (&self.users.ids, &self.items.ids);
        let ids = users.bytes().len() + items.bytes().len() + 32 * (users.len() + items.len());
        let need = (ids + 9 * self.pairs.len()) as u64;
        if need > self.next_check.max(1 << 25) {
            ensure_room(&format!("going on after {} rows", self.pairs.len()), need, FEWER_ROWS)?;
            self.next_check = need + need / 4;
        }
        check_size(users.len(), items.len(), self.pairs.len())
    }
}

#[inline]
pub(super) fn check_size(users: usize, items: usize, pairs: usize) -> Result<()> {
    ensure!(users.saturating_add(items) <= MAX_IDS, "the limit is {MAX_IDS} users plus items");
    ensure!(pairs <= MAX_PAIRS, "the limit is {MAX_PAIRS} pairs");
    Ok(())
}
