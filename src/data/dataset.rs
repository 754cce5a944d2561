//! Pairs ready for training.

use anyhow::{Context, Result, bail, ensure};
use xxhash_rust::xxh3::Xxh3Default;

use super::log::{Log, Recorder};
use super::read::Instant;
use super::report::quoted;
use super::{Csr, Ids, NamedPairs, Report, Split};

/// Users, items and their pairs in three disjoint parts, each a users x items matrix.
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
        Self::assemble(log, split, Report { split: split.to_string(), ..Report::default() })
    }

    pub(super) fn assemble(mut log: Log, split: &Split, mut report: Report) -> Result<Self> {
        let ends = log.ends;
        split.shares.checked()?;
        ensure!(ends[0] > 0, "there are no pairs to train on{}", report.dropped_in_brief());
        let [pool, given_valid, given_test] =
            [0..ends[0], ends[0]..ends[1], ends[1]..ends[2]].map(|rows| log.distinct(rows, &mut report));
        if !split.needs_times() {
            log.pairs = Vec::new();
        }
        let [train, mut valid, mut test] = split.divide(&pool, &log, &mut report)?;
        if !given_valid.is_empty() {
            valid = given_valid.without(&pool);
            report.drop("validation pairs that are also in train", given_valid.len() - valid.len());
        }
        if !given_test.is_empty() {
            test = given_test.without(&pool).without(&valid);
            report.drop("test pairs that are also in train or validation", given_test.len() - test.len());
        }
        for (name, given) in [("validation", &given_valid), ("test", &given_test)] {
            check_shares_ids(&pool, given, &log)
                .with_context(|| format!("no {name} pair has both a user and an item of train"))?;
        }
        for (name, share, part) in [("validation", split.shares.valid, &valid), ("test", split.shares.test, &test)] {
            report.notes.extend((share > 0.0 && part.is_empty()).then(|| format!("the {name} part is empty")));
        }
        report.count(&log.users, &log.items, [&train, &valid, &test]);
        Ok(Self { users: log.users, items: log.items, train, valid, test, seen: NamedPairs::default(), report })
    }

    /// Train, validation and test.
    pub fn parts(&self) -> [&Csr; 3] {
        [&self.train, &self.valid, &self.test]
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
        let trained_on = |user: u32, item: u32| learned.position(user, item).is_some();
        let moved = self.valid.filtered(trained_on).union(&self.test.filtered(trained_on));
        self.train = self.train.union(&moved);
        self.valid = self.valid.without(&moved);
        self.test = self.test.without(&moved);
        self.report.kept_in_train += moved.len();
        self.report.count(&self.users, &self.items, [&self.train, &self.valid, &self.test]);
        moved.len()
    }
}

/// A large held-out file that has nothing in common with train has its columns swapped or its ids respelled.
fn check_shares_ids(train: &Csr, held_out: &Csr, log: &Log) -> Result<()> {
    if held_out.len() < 100 {
        return Ok(());
    }
    let counts = train.column_counts();
    if held_out.pairs().any(|(user, item)| !train.row(user as usize).is_empty() && counts[item as usize] > 0) {
        return Ok(());
    }
    let [ours, theirs] = [train, held_out].map(|part| {
        let show = |(user, item)| format!("({}, {})", quoted(log.users.get(user)), quoted(log.items.get(item)));
        part.pairs().take(1).map(show).collect::<String>()
    });
    bail!("train has pairs like {ours}, and that part like {theirs}; do the files spell and order their ids alike?")
}

fn hash_list<T: Copy, const N: usize>(hasher: &mut Xxh3Default, values: &[T], bytes: fn(T) -> [u8; N]) {
    hasher.update(&(values.len() as u64).to_le_bytes());
    for chunk in values.chunks(4096) {
        hasher.update(chunk.iter().copied().map(bytes).collect::<Vec<_>>().as_flattened());
    }
}
