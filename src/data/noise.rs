//! Wrong training pairs, for experiments on robustness.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Csr, Dataset, Event, Events};
use crate::error::Invalid;
use crate::random;

/// A user who has nearly every item keeps their pair after this many draws.
const DRAWS: u32 = 64;

/// Checks a share of wrong pairs.
pub(super) fn check(share: f64) -> Result<()> {
    ensure!((0.0..=1.0).contains(&share), Invalid(format!("`noise` is a share from 0 to 1, such as 0.1, not {share}")));
    Ok(())
}

impl Dataset {
    /// Gives a `share` of the training pairs a random trained item that their user has in no part. With one `seed`,
    /// a pair that is wrong at some share is wrong at every larger one.
    pub(super) fn corrupt(&mut self, share: f64, seed: u64) {
        if share == 0.0 {
            return;
        }
        let (key, count, known) = (random::derive(seed, 11), self.train.len() as u32, self.train.occupied_columns());
        let (wrong, mut taken) = ((share * f64::from(count)).round() as u32, foldhash::HashSet::default());
        let item_for = |(at, (user, item)): (u32, (u32, u32))| {
            let draws = (0..DRAWS).filter(|_| random::shuffled(key, at, count) < wrong);
            let is_new = |&item: &u32| self.parts().iter().all(|part| part.position(user, item).is_none());
            draws
                .map(|draw| known[random::below(random::derive(key, at.into()), draw, known.len() as u32) as usize])
                .find(|item| is_new(item) && taken.insert((user, *item)))
                .unwrap_or(item)
        };
        let items: Vec<u32> = (0..).zip(self.train.pairs()).map(item_for).collect();
        if let Some([events, ..]) = &mut Arc::make_mut(&mut self.evidence).events {
            let moved = |(user, event): (u32, Event)| {
                (
                    user,
                    Event { item: self.train.position(user, event.item).map_or(event.item, |at| items[at]), ..event },
                )
            };
            *events = Events::new(events.users(), events.iter().map(moved));
        }
        let pairs = self.train.pairs().zip(&items).map(|((user, _), &item)| (user, item));
        self.train = Csr::from_pairs(self.train.rows(), self.train.columns(), pairs);
        self.report.split += &format!("; noise gave {} training pairs a wrong item", taken.len());
        self.report.count(&self.users, &self.items, [&self.train, &self.valid, &self.test]);
    }
}
