//! Pairs ready for training.

use std::sync::Arc;

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::read::Instant;
use super::recorder::Recorder;
use super::{Csr, Events, Evidence, Ids, NamedPairs, Report, Rules, Split};

/// Users, items and their pairs in three parts, each a users x items matrix. Unless repeats count, they are disjoint.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The users' ids, in order of first appearance.
    pub users: Ids,
    /// The items' ids, in order of first appearance.
    pub items: Ids,
    /// The pairs to train on.
    pub train: Csr,
    /// The pairs that choose the epoch.
    pub valid: Csr,
    /// The pairs that are scored at the end.
    pub test: Csr,
    /// The pairs of rows that a filter dropped. Their users have seen those items, so lists leave them out.
    pub seen: NamedPairs,
    /// Times, weights, repeats and the catalogue.
    pub evidence: Arc<Evidence>,
    /// What was read, and what was left out.
    pub report: Report,
}

impl Dataset {
    /// Splits `(user id, item id)` pairs that are in memory. To a split by time, their order is their time.
    ///
    /// ```
    /// use mgcf_engine::data::{Dataset, Split};
    ///
    /// let data = Dataset::from_pairs([("u1", "tea"), ("u1", "jam"), ("u2", "tea")], &Split::default())?;
    /// assert_eq!(data.items.get(1), b"jam");
    /// # anyhow::Ok(())
    /// ```
    pub fn from_pairs<U, I>(pairs: impl IntoIterator<Item = (U, I)>, split: &Split) -> Result<Self>
    where
        U: AsRef<[u8]>,
        I: AsRef<[u8]>,
    {
        let mut recorder = Recorder::default();
        pairs.into_iter().try_for_each(|(user, item)| recorder.push(user.as_ref(), item.as_ref()))?;
        let mut log = recorder.finish()?;
        if split.needs_times() {
            log.times.extend((0..log.pairs.len() as i64).map(Instant::from_microseconds));
        }
        Self::assemble(log, split, Rules::default(), Report::default())
    }

    /// Train, validation and test.
    pub fn parts(&self) -> [&Csr; 3] {
        [&self.train, &self.valid, &self.test]
    }

    /// Reads a catalogue, and takes it in.
    pub fn with_items(mut self, rows: &super::Rows) -> Result<Self> {
        let catalogue = super::read::read_catalogue(rows, &self.items, &self.evidence.rules.read, &mut self.report)?;
        Ok(self.with_catalogue(catalogue))
    }

    /// Takes in a catalogue. Its items that have no pair become items too.
    pub(super) fn with_catalogue(mut self, catalogue: super::Catalogue) -> Self {
        let new = catalogue.ids.iter().filter(|id| self.items.find(id).is_none());
        let items: Ids = self.items.iter().chain(new).collect();
        [&mut self.train, &mut self.valid, &mut self.test].into_iter().for_each(|part| part.widen(items.len()));
        Arc::make_mut(&mut self.evidence).catalogue = Some(catalogue);
        if items.len() > self.items.len() {
            self.report
                .notes
                .push(format!("items of the catalogue that have no pair: {}", items.len() - self.items.len()));
        }
        Self { items, ..self }
    }

    /// A hash of the ids and the three parts, the same on every machine and in every release.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        for ids in [&self.users, &self.items] {
            hash_list(&mut hasher, ids.ends(), u64::to_le_bytes);
            hasher.update(ids.bytes());
        }
        for part in self.parts() {
            hash_list(&mut hasher, part.offsets(), u32::to_le_bytes);
            hash_list(&mut hasher, part.indices(), u32::to_le_bytes);
        }
        hasher.digest()
    }

    /// Moves into train every held-out pair that an earlier model has learned from. Returns how many moved, which the
    /// report also records.
    pub fn keep_in_train(&mut self, learned: &NamedPairs) -> usize {
        let learned = learned.among(&self.users, &self.items);
        let trained_on =
            |user: u32, item: u32| learned.position(user, item).is_some() && self.train.position(user, item).is_none();
        let moved = self.valid.filtered(trained_on).union(&self.test.filtered(trained_on));
        self.train = self.train.union(&moved);
        self.valid = self.valid.without(&moved);
        self.test = self.test.without(&moved);
        if let Some(parts) = Arc::make_mut(&mut self.evidence).events.as_mut().filter(|_| !moved.is_empty()) {
            let part_of = |part: usize, user, item| if moved.position(user, item).is_some() { 0 } else { part };
            let all = parts.iter().enumerate().flat_map(|(part, events)| events.iter().map(move |it| (part, it)));
            let of = |wanted| {
                all.clone()
                    .filter(move |(part, (user, event))| part_of(*part, *user, event.item) == wanted)
                    .map(|it| it.1)
            };
            let dealt = [0, 1, 2].map(|part| Events::new(self.users.len(), of(part)));
            drop(all);
            *parts = dealt;
        }
        self.report.kept_in_train += moved.len();
        self.report.count(&self.users, &self.items, [&self.train, &self.valid, &self.test]);
        moved.len()
    }
}

fn hash_list<T: Copy, const N: usize>(hasher: &mut Xxh3Default, values: &[T], bytes: fn(T) -> [u8; N]) {
    hasher.update(&(values.len() as u64).to_le_bytes());
    for chunk in values.chunks(4096) {
        hasher.update(chunk.iter().copied().map(bytes).collect::<Vec<_>>().as_flattened());
    }
}
