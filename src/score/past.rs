//! The log up to the moment that lists are made for, and one user's history in it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::data::{Csr, Event, Events, Evidence, Timing};
use crate::metrics::Popular;
use crate::random;

/// The ways to weigh a history's items: all alike; by weight, and 0.9 a step back; 0.6 a step; the last basket alone.
pub const VIEWS: [&str; 4] = ["all", "strong", "recent", "last"];
pub const RECENT: usize = 2;
/// The latest items of a longer history stand for it, so that one crawler cannot make a list slow.
const LONGEST: usize = 1024;
/// The half-lives of a user's own counts, in periods.
pub const OWN_HALF_LIVES: [f32; 2] = [1.0, 8.0];

/// What histories and trends are drawn from.
pub struct Past {
    /// The pairs, as users × items.
    pub pairs: Arc<Csr>,
    /// Their events, if these say more.
    events: Option<Events>,
    /// What their times may be used for.
    pub timing: Timing,
    /// Whether a user's own items are listed.
    pub repeats: bool,
    /// Whether pairs differ in weight, or in their numbers of rows.
    pub weighted: bool,
    /// The time that ages are measured from.
    end: i64,
    /// The median weight of an event.
    usual_weight: f32,
}

/// The items that one user has.
#[derive(Default)]
pub struct History {
    /// All of them, rising.
    pub items: Vec<u32>,
    /// What is known of the latest of them, in the same order.
    pub entries: Vec<Entry>,
}

/// One item of a history.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub item: u32,
    /// Its weight in each of the [`VIEWS`]. Over a history, each has length one.
    pub views: [f32; 4],
    /// Its events: counted, decayed by 0.9 and by 0.6 a step, and decayed by the [`OWN_HALF_LIVES`].
    pub counts: [f32; 5],
    /// The sum of their weights, over the usual weight.
    pub amount: f32,
    /// The baskets since the last of them.
    pub steps: u32,
}

impl Past {
    /// Pairs, of which nothing more is known.
    pub fn of_pairs(pairs: Arc<Csr>) -> Self {
        Self { pairs, events: None, timing: Timing::None, repeats: false, weighted: false, end: 0, usual_weight: 1.0 }
    }

    /// The first `parts` of the evidence, which hold these `pairs`.
    pub fn new(evidence: &Evidence, parts: &[&Csr], pairs: Arc<Csr>) -> Self {
        let events = evidence.events.is_some().then(|| evidence.events_of(parts).into_owned());
        let all = events.as_ref().map_or(&[][..], Events::all);
        let sample = all.iter().step_by(all.len().div_ceil(1 << 16).max(1));
        let mut weights: Vec<f32> = sample.map(|event| event.weight).filter(|&weight| weight > 0.0).collect();
        weights.sort_unstable_by(f32::total_cmp);
        Self {
            timing: evidence.timing,
            repeats: evidence.rules.repeats,
            weighted: all.len() > pairs.len() || weights.first() != weights.last(),
            end: end(all, evidence.timing),
            usual_weight: weights.get(weights.len() / 2).copied().unwrap_or(1.0),
            pairs,
            events,
        }
    }

    /// Whether the order of a user's events may be used.
    pub fn is_ordered(&self) -> bool {
        self.timing != Timing::None
    }

    /// Whether trends may be used.
    pub fn has_trends(&self) -> bool {
        matches!(self.timing, Timing::Cutoff { .. })
    }

    /// How many of the [`VIEWS`] can differ.
    pub fn views(&self) -> usize {
        if self.is_ordered() { VIEWS.len() } else { 1 + usize::from(self.weighted) }
    }

    /// The periods from `time` to the end of the log; zero where there are no trends.
    pub fn age(&self, time: i64) -> f32 {
        let Timing::Cutoff { period } = self.timing else { return 0.0 };
        (self.end.saturating_sub(time).max(0) as f32 / period as f32).min(1e4)
    }

    /// A user's events, oldest first.
    pub fn events(&self, user: usize) -> Cow<'_, [Event]> {
        match &self.events {
            Some(events) => events.of(user).into(),
            None => self.pairs.row(user).iter().copied().map(Event::plain).collect(),
        }
    }

    /// Shows `each` the item and age of all that could have been an answer: with repeats every event, and otherwise
    /// each pair's first.
    pub fn for_each_answer(&self, mut each: impl FnMut(usize, f32)) {
        let mut last_user = vec![usize::MAX; self.pairs.columns()];
        for user in 0..self.pairs.rows() {
            for event in self.events(user).iter().filter(|event| event.weight > 0.0) {
                if std::mem::replace(&mut last_user[event.item as usize], user) != user || self.repeats {
                    each(event.item as usize, self.age(event.time));
                }
            }
        }
    }

    /// What a user without a history gets: the items that trend, or without trends the most popular.
    pub fn fallback(&self) -> Popular {
        if !self.has_trends() {
            return Popular::new(&self.pairs);
        }
        let mut counts = vec![0.0; self.pairs.columns()];
        self.for_each_answer(|item, age| counts[item] += (-2.0 * age).exp2() + 1e-4);
        Popular::by(counts)
    }

    /// The history of a user, or of nobody, with `added` events. Those without a time are the latest.
    pub fn history(&self, user: Option<u32>, added: &[Event]) -> History {
        let mut events = user.map(|user| self.events(user as usize)).unwrap_or_default();
        if !added.is_empty() {
            let now = if self.is_ordered() { i64::MAX } else { Event::UNTIMED };
            let stamped =
                |&event: &Event| Event { time: if event.time == Event::UNTIMED { now } else { event.time }, ..event };
            events.to_mut().extend(added.iter().map(stamped));
            events.to_mut().sort_by_key(|event| (event.time, event.item));
            events.to_mut().dedup_by_key(|event| (event.time, event.item));
        }
        let mut entries = Vec::with_capacity(events.len());
        for (basket, steps) in events.chunk_by(|a, b| a.time == b.time || !self.is_ordered()).rev().zip(0..) {
            let [short, long] = OWN_HALF_LIVES.map(|life| (-self.age(basket[0].time) / life).exp2());
            let counts = [1.0, 0.9f32.powi(steps), 0.6f32.powi(steps), short, long].map(flushed);
            entries.extend(basket.iter().map(|&Event { item, weight, .. }| Entry {
                item,
                counts: if weight > 0.0 { counts } else { [0.0; 5] },
                amount: weight / self.usual_weight,
                steps: steps as u32,
                ..Entry::default()
            }));
        }
        entries.sort_by_key(|entry| entry.item);
        entries.dedup_by(|older, kept| {
            if older.item == kept.item {
                kept.counts = std::array::from_fn(|n| kept.counts[n] + older.counts[n]);
                kept.amount += older.amount;
            }
            older.item == kept.item
        });
        let items = entries.iter().map(|entry| entry.item).collect();
        entries.retain(|entry| entry.amount > 0.0);
        if entries.len() > LONGEST {
            entries.select_nth_unstable_by_key(LONGEST, |entry| (entry.steps, random::bits(0, entry.item), entry.item));
            entries.truncate(LONGEST);
            entries.sort_unstable_by_key(|entry| entry.item);
        }
        weigh(&mut entries);
        History { items, entries }
    }
}

/// The last time, unless a few rows lie more than a period after all others, and would make every trend look old.
fn end(events: &[Event], timing: Timing) -> i64 {
    let Timing::Cutoff { period } = timing else { return 0 };
    let mut times: Vec<i64> = events.iter().map(|event| event.time).collect();
    let Some(last) = times.iter().copied().max() else { return 0 };
    let late = *times.select_nth_unstable_by(events.len() / 2000, |a, b| b.cmp(a)).1;
    if last.saturating_sub(late) > period { late } else { last }
}

/// Zero for a weight that is too small to matter, and would be slow to multiply.
pub fn flushed(weight: f32) -> f32 {
    if weight > 1e-6 { weight } else { 0.0 }
}

fn weigh(entries: &mut [Entry]) {
    let (latest, mut squares) = (entries.iter().map(|entry| entry.steps).min().unwrap_or(0), [f32::MIN_POSITIVE; 4]);
    for entry in entries.iter_mut() {
        let steps = (entry.steps - latest) as i32;
        let strong = entry.amount.min(1e9).ln_1p() * 0.9f32.powi(steps);
        entry.views = [1.0, strong, 0.6f32.powi(steps), f32::from(steps == 0)].map(flushed);
        squares.iter_mut().zip(entry.views).for_each(|(sum, weight)| *sum += weight * weight);
    }
    let factors = squares.map(|sum| sum.sqrt().recip());
    entries.iter_mut().for_each(|entry| entry.views = std::array::from_fn(|view| entry.views[view] * factors[view]));
}
