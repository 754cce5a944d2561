//! Interactions in the order that they were read, before repeats are merged.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;

use super::read::Instant;
use super::recorder::Recorder;
use super::{Csr, Event, Ids, Report};

/// One row for each interaction.
pub(super) struct Log {
    pub users: Ids,
    pub items: Ids,
    pub pairs: Vec<(u32, u32)>,
    /// One for each row, or none at all.
    pub times: Vec<Instant>,
    /// The same.
    pub weights: Vec<f32>,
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

    /// A row, without its user.
    pub fn event(&self, row: usize) -> Event {
        let time = self.times.get(row).map_or(Event::UNTIMED, |time| time.microseconds());
        Event { time, item: self.pairs[row].1, weight: self.weights.get(row).copied().unwrap_or(1.0) }
    }

    /// The first and the last of the times.
    pub fn span(&self) -> Option<[Instant; 2]> {
        let times = self.times.par_iter().filter(|&&time| time != Instant::NONE).map(|&time| [time; 2]);
        times.reduce_with(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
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
        retain(&mut self.weights, &kept);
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
