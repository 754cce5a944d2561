//! A study that has passed its checks and read its data.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::lists::GivenLists;
use super::settings;
use crate::config::{Config, Settings};
use crate::data::{Dataset, InMemory, Source};
use crate::train::Hardware;

/// The most runs in a study: rows times seeds.
pub const MAX_RUNS: usize = 1000;

/// What a study's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Models.
    Compare,
    /// Combinations of one model's settings.
    Sweep,
}

/// One row to be.
pub(super) struct Entry {
    /// Its name in the table, and its folder.
    pub name: String,
    pub settings: Settings,
    pub config: Config,
    pub values: BTreeMap<String, String>,
}

impl Entry {
    /// Named for its model.
    pub fn new(settings: Settings, data: &Dataset) -> Result<Self> {
        let settings = settings.as_in_papers();
        let config = settings.resolve(data)?;
        let values = self::settings::values(&config)?.into_iter().collect();
        Ok(Self { name: config.model.name().into(), settings, config, values })
    }
}

/// The runs to make, and their data. It comes from [`Comparison::prepare`](super::Comparison::prepare) or
/// [`Sweep::prepare`](super::Sweep::prepare).
pub struct Study {
    pub(super) kind: Kind,
    pub(super) source: Source,
    pub(super) data: Dataset,
    pub(super) fingerprint: u64,
    pub(super) hardware: Hardware,
    pub(super) seeds: Vec<u64>,
    /// Never empty, once prepared.
    pub(super) entries: Vec<Entry>,
    /// Rows that come from elsewhere.
    pub(super) given: Vec<GivenLists>,
    /// Lengths of lists that the test is scored at, beside that of the settings.
    pub(super) lengths: Vec<usize>,
    /// The flags that a sweep varies.
    pub(super) grid: Vec<String>,
    /// Sentences for the caption.
    pub(super) remarks: Vec<String>,
}

impl Study {
    /// Reads the data, for a study that has no rows yet.
    pub(super) fn load(
        kind: Kind,
        (source, tables): (&Source, &InMemory),
        seeds: Vec<u64>,
        hardware: Hardware,
    ) -> Result<Self> {
        let source = source.as_in_papers();
        let data = hardware.pool()?.install(|| source.load_from(tables))?;
        let fingerprint = data.fingerprint();
        let (entries, given, lengths, grid, remarks) = Default::default();
        Ok(Self { kind, source, data, fingerprint, hardware, seeds, entries, given, lengths, grid, remarks })
    }

    /// Also scores the test at these lengths. The `k` of the settings still chooses the epoch.
    pub fn at(self, lengths: &[usize]) -> Result<Self> {
        lengths.iter().try_for_each(|&k| Settings { k: Some(k), ..Settings::default() }.check())?;
        Ok(Self { lengths: lengths.into(), ..self })
    }

    /// All the lengths, rising.
    pub(super) fn ks(&self) -> Vec<usize> {
        Vec::from_iter(BTreeSet::from_iter(self.lengths.iter().copied().chain([self.entries[0].config.k])))
    }

    /// The seeds of a row. What is not trained is the same with any seed.
    pub(super) fn seeds_of(&self, entry: &Entry) -> &[u64] {
        if entry.config.trains() { &self.seeds } else { &self.seeds[..1] }
    }

    /// The data that every run gets.
    pub fn data(&self) -> &Dataset {
        &self.data
    }

    /// The number of runs, whether trained already or not.
    pub fn runs(&self) -> usize {
        self.entries.iter().map(|entry| self.seeds_of(entry).len()).sum()
    }
}

/// `count` seeds from `first`, if `rows` rows of them are within [`MAX_RUNS`].
pub(super) fn seeds(first: u64, count: usize, rows: usize) -> Result<Vec<u64>> {
    ensure!(count > 0, "`seeds` must be at least 1");
    ensure!(
        rows.saturating_mul(count) <= MAX_RUNS,
        "that would be more than {MAX_RUNS} runs; ask for fewer values or seeds"
    );
    let last = first.checked_add(count as u64 - 1).context("`seed` is too large for that many seeds")?;
    Ok((first..=last).collect())
}

/// The first of `values` that equals an earlier one.
pub(super) fn repeated<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = Vec::new();
    for value in values {
        if seen.contains(&value) {
            return Some(value);
        }
        seen.push(value);
    }
    None
}
