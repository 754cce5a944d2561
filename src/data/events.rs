//! What a log tells beyond its pairs: when, how often and how much.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::csr::par_blocks;
use super::{Catalogue, Csr, ReadOptions};

/// The rows of one user with one item at one time.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Event {
    /// Microseconds since 1970, or [`Event::UNTIMED`].
    pub time: i64,
    /// The item's index.
    pub item: u32,
    /// The sum of the rows' weights, or without any their number. A return is below zero.
    pub weight: f32,
}

impl Event {
    /// The time of an event that has none, which is older than all others.
    pub const UNTIMED: i64 = i64::MIN;

    /// One row, of which nothing more is known.
    pub fn plain(item: u32) -> Self {
        Self { time: Self::UNTIMED, item, weight: 1.0 }
    }
}

/// Each user's events, oldest first. Those of one time are a basket, and lie in the order of their items.
#[derive(Clone, Debug, PartialEq)]
pub struct Events {
    offsets: Vec<u32>,
    all: Vec<Event>,
}

impl Events {
    /// Collects events that come in any order, and merges those of one user, item and time.
    pub fn new(users: usize, events: impl Iterator<Item = (u32, Event)> + Clone) -> Self {
        let mut offsets = vec![0u32; users + 1];
        events.clone().for_each(|(user, _)| offsets[user as usize + 1] += 1);
        let mut total = 0;
        offsets.iter_mut().for_each(|offset| total += std::mem::replace(offset, total));
        let mut all: Vec<Event> = bytemuck::zeroed_vec(total as usize);
        events.for_each(|(user, event)| {
            let next = &mut offsets[user as usize + 1];
            all[*next as usize] = event;
            *next += 1;
        });
        // The weight is part of the key so that sums do not depend on the order of the rows.
        let key = |event: &Event| (event.time, event.item, event.weight.to_bits());
        par_blocks(&offsets, &mut all).flatten_iter().for_each(|(_, own)| own.sort_unstable_by_key(key));
        let (mut start, mut kept) = (0, 0);
        for end in &mut offsets[1..] {
            let first = kept;
            for at in start..*end as usize {
                let event = all[at];
                if kept > first && (all[kept - 1].time, all[kept - 1].item) == (event.time, event.item) {
                    all[kept - 1].weight += event.weight;
                } else {
                    all[kept] = event;
                    kept += 1;
                }
            }
            start = std::mem::replace(end, kept as u32) as usize;
        }
        all.truncate(kept);
        Self { offsets, all }
    }

    /// One plain event for each pair.
    pub fn of_pairs(pairs: &Csr) -> Self {
        Self { offsets: pairs.offsets().to_vec(), all: pairs.indices().iter().copied().map(Event::plain).collect() }
    }

    /// Takes the two arrays, and checks them.
    pub(crate) fn from_parts(users: usize, items: usize, offsets: Vec<u32>, all: Vec<Event>) -> Result<Self> {
        let spans = offsets.len() == users + 1 && offsets[0] == 0 && offsets[users] as usize == all.len();
        let in_order = |ends: &[u32]| {
            all[ends[0] as usize..ends[1] as usize].is_sorted_by(|a, b| (a.time, a.item) < (b.time, b.item))
        };
        let sound = all.iter().all(|event| (event.item as usize) < items && event.weight.is_finite());
        ensure!(
            spans && offsets.is_sorted() && sound && offsets.windows(2).all(in_order),
            "the events do not fit the users and items"
        );
        Ok(Self { offsets, all })
    }

    /// The number of users.
    pub fn users(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where each user's events start in [`all`](Self::all), and then where the last end.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// The events of all users, end to end.
    pub fn all(&self) -> &[Event] {
        &self.all
    }

    /// The events of one user.
    pub fn of(&self, user: usize) -> &[Event] {
        &self.all[self.offsets[user] as usize..self.offsets[user + 1] as usize]
    }

    /// Whether a user has an event of this item and time.
    pub fn holds(&self, user: u32, item: u32, time: i64) -> bool {
        self.of(user as usize).binary_search_by_key(&(time, item), |it| (it.time, it.item)).is_ok()
    }

    /// Every event, with its user.
    pub fn iter(&self) -> impl Iterator<Item = (u32, Event)> + Clone + '_ {
        (0..self.users()).flat_map(|user| self.of(user).iter().map(move |&event| (user as u32, event)))
    }

    /// The pairs that have an event with a weight above zero.
    pub fn pairs(&self, items: usize) -> Csr {
        Csr::from_pairs(self.users(), items, self.iter().filter(|it| it.1.weight > 0.0).map(|it| (it.0, it.1.item)))
    }
}

/// What times may be used for. A feature must see only what precedes the pairs that it is judged on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Timing {
    /// Nothing: there are no times, or held-out pairs lie among the others.
    #[default]
    None,
    /// The order of each user's own events.
    Order,
    /// That, and trends, since one cutoff holds for all users.
    Cutoff {
        /// The length of the validation period in microseconds, which is the unit of ages.
        period: i64,
    },
}

/// How rows were read and filtered, which an update does again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// The columns and the filters of rows.
    pub read: ReadOptions,
    /// The k-core, for users and items.
    pub least: [u32; 2],
    /// The most items of a user.
    pub most: Option<u32>,
    /// Whether an item that a user has had counts as an answer, and is listed.
    pub repeats: bool,
    /// Whether the log marked rows that are no interactions with 0.
    pub labelled: bool,
    /// Whether the ids of users, and of items, came as text in a typed table although they all read as integers.
    pub text_ids: [bool; 2],
}

/// All that a data set or a model knows beyond its pairs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The events of train, validation and test; `None` if they would say no more than the pairs.
    pub events: Option<[Events; 3]>,
    /// What their times may be used for.
    pub timing: Timing,
    /// The catalogue.
    pub catalogue: Option<Catalogue>,
    /// How they were read.
    pub rules: Rules,
}

impl Evidence {
    /// The events of the first of the three `parts`, as many as are given.
    pub fn events_of(&self, parts: &[&Csr]) -> Cow<'_, Events> {
        match (&self.events, parts) {
            (Some([train, ..]), [_]) => Cow::Borrowed(train),
            (Some(events), _) => {
                Cow::Owned(Events::new(events[0].users(), events[..parts.len()].iter().flat_map(Events::iter)))
            }
            (None, [train]) => Cow::Owned(Events::of_pairs(train)),
            (None, _) => {
                Cow::Owned(Events::of_pairs(&parts[1..].iter().fold(parts[0].clone(), |all, part| all.union(part))))
            }
        }
    }

    /// A hash of the events and the catalogue.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        self.events.iter().flatten().for_each(|events| hasher.update(bytemuck::cast_slice(&events.all)));
        self.catalogue
            .iter()
            .flat_map(|it| it.cells.iter().chain([&it.ids]))
            .for_each(|cells| hasher.update(cells.bytes()));
        hasher.update(&[self.rules.repeats.into()]);
        hasher.digest()
    }
}
