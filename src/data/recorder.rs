//! Turning rows of ids into a [`Log`], within the limits.

use std::sync::mpsc::{Receiver, channel};

use anyhow::{Result, ensure};

use super::ids::Interner;
use super::log::Log;
use super::read::Instant;
use super::{Ids, MAX_IDS, MAX_PAIRS, NamedPairs};
use crate::memory::ensure_room;

const BATCH_ROWS: usize = 1 << 15;
const BATCH_BYTES: usize = 1 << 22;
/// The least memory that loading takes for a row: itself, its place in a matrix, and its place in a part.
const ROW_BYTES: u64 = 17;
const FEWER_ROWS: &str = "read a part of it, or use a machine with more memory";

/// Builds a [`Log`]. Another thread looks up the ids of one batch of rows while this one collects the next.
#[derive(Default)]
pub(super) struct Recorder {
    /// Empty while `away`.
    numbered: Numbered,
    away: Option<Receiver<Numbered>>,
    /// The users and items of the latest rows. Looking many ids up at once lets their cache misses overlap.
    waiting: [Ids; 2],
    rows: usize,
    times: Vec<Instant>,
    weights: Vec<f32>,
    /// The size at which the memory is next checked.
    next_check: u64,
}

#[derive(Default)]
struct Numbered {
    users: Interner,
    items: Interner,
    pairs: Vec<(u32, u32)>,
    /// The last batch's room, to be used again.
    spare: [Ids; 2],
}

impl Numbered {
    fn add(&mut self, mut batch: [Ids; 2]) {
        let (users, items) = rayon::join(|| self.users.indices(&batch[0]), || self.items.indices(&batch[1]));
        self.pairs.extend(users.into_iter().zip(items));
        batch.iter_mut().for_each(Ids::clear);
        self.spare = batch;
    }
}

/// Refuses at once a file that is known to have more rows than can be loaded.
pub(super) fn expect_rows(rows: u64) -> Result<()> {
    check_size(0, 0, rows.try_into().unwrap_or(usize::MAX))?;
    if rows < 1 << 20 {
        Ok(())
    } else {
        ensure_room(&format!("loading about {rows} rows"), rows * ROW_BYTES, FEWER_ROWS)
    }
}

#[inline]
pub(super) fn check_size(users: usize, items: usize, pairs: usize) -> Result<()> {
    ensure!(users.saturating_add(items) <= MAX_IDS, "the limit is {MAX_IDS} users plus items");
    ensure!(pairs <= MAX_PAIRS, "the limit is {MAX_PAIRS} pairs");
    Ok(())
}

impl Recorder {
    /// The number of rows so far.
    pub fn len(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn push(&mut self, user: &[u8], item: &[u8]) -> Result<()> {
        let [users, items] = &mut self.waiting;
        users.push(user);
        items.push(item);
        self.rows += 1;
        let full = users.len() == BATCH_ROWS || users.bytes().len() + items.bytes().len() > BATCH_BYTES;
        if full { self.send() } else { Ok(()) }
    }

    /// Gives a time to the row that is pushed next.
    #[inline]
    pub fn stamp(&mut self, time: Instant) {
        if self.times.len() < self.rows {
            self.times.resize(self.rows, Instant::NONE);
        }
        self.times.push(time);
    }

    /// Gives a weight to the row that is pushed next. A row without one weighs 1.
    pub fn weigh(&mut self, weight: f32) {
        self.weights.resize(self.rows, 1.0);
        self.weights.push(weight);
    }

    /// Forgets all times.
    pub fn unstamp(&mut self) {
        self.times = Vec::new();
    }

    /// Records a user, who may have no items.
    pub fn push_list<'a>(&mut self, user: &[u8], list: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        self.flush()?;
        let Numbered { users, items, pairs, .. } = &mut self.numbered;
        let user = users.index(user);
        pairs.extend(list.map(|item| (user, items.index(item))));
        self.rows = pairs.len();
        self.check()
    }

    /// The users and the items so far.
    pub fn ids(&mut self) -> Result<[&Ids; 2]> {
        self.flush()?;
        Ok([&self.numbered.users.ids, &self.numbered.items.ids])
    }

    pub fn finish(mut self) -> Result<Log> {
        self.flush()?;
        let Self { numbered: Numbered { users, items, pairs, .. }, mut times, mut weights, .. } = self;
        times.resize(if times.is_empty() { 0 } else { pairs.len() }, Instant::NONE);
        weights.resize(if weights.is_empty() { 0 } else { pairs.len() }, 1.0);
        Ok(Log { users: users.ids, items: items.ids, ends: [pairs.len(); 3], pairs, times, weights })
    }

    pub fn into_pairs(self) -> Result<NamedPairs> {
        let log = self.finish()?;
        Ok(NamedPairs { pairs: log.matrix(), users: log.users, items: log.items })
    }

    fn send(&mut self) -> Result<()> {
        self.wait()?;
        let (mut numbered, (sender, receiver)) = (std::mem::take(&mut self.numbered), channel());
        let batch = std::mem::replace(&mut self.waiting, std::mem::take(&mut numbered.spare));
        self.away = Some(receiver);
        rayon::spawn(move || {
            numbered.add(batch);
            let _ = sender.send(numbered);
        });
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let Some(away) = self.away.take() else { return Ok(()) };
        // If no other thread has taken the batch, this one must.
        while rayon::yield_local() == Some(rayon::Yield::Executed) {}
        self.numbered = away.recv()?;
        self.check()
    }

    fn flush(&mut self) -> Result<()> {
        self.wait()?;
        if !self.waiting[0].is_empty() {
            self.numbered.add(std::mem::take(&mut self.waiting));
        }
        self.check()
    }

    /// Checks the limits, and now and then that there is room for what splitting adds to the rows so far.
    fn check(&mut self) -> Result<()> {
        let (users, items) = (&self.numbered.users.ids, &self.numbered.items.ids);
        let ids = users.bytes().len() + items.bytes().len() + 32 * (users.len() + items.len());
        let need = (ids + 9 * self.rows + 20 * self.times.len()) as u64;
        if need > self.next_check.max(1 << 25) {
            ensure_room(&format!("going on after {} rows", self.rows), need, FEWER_ROWS)?;
            self.next_check = need + need / 4;
        }
        check_size(users.len(), items.len(), self.rows)
    }
}
