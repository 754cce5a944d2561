//! What a study found, as `results.json` holds it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::breakdown::{Stratum, Tally};
use super::plan::{Entry, Kind, Study};
use crate::config::ModelKind;
use crate::data::Report;
use crate::error::as_flags;
use crate::metrics::Metrics;
use crate::train::Summary;

/// A figure over seeds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The sample standard deviation, which one seed does not have.
    pub deviation: Option<f64>,
}

impl Spread {
    pub(super) fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
        Self { mean, deviation: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()) }
    }
}

/// What a finished run came to. Scores are empty for a part without pairs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The validation scores of the best epoch.
    pub valid: Metrics,
    /// The test scores.
    pub test: Metrics,
    /// The time of all its epochs, a refit's too, without evaluation.
    pub seconds: f64,
    /// The epoch that validation chose; without validation, the last.
    pub best_epoch: usize,
    /// The training time before each validation, and its scores.
    pub curve: Vec<(f64, Metrics)>,
}

impl Outcome {
    fn of(summary: &Summary) -> Self {
        let (mut seconds, mut curve) = (0.0, Vec::new());
        for epoch in summary.epochs.iter().chain(&summary.refit_epochs) {
            seconds += epoch.seconds;
            curve.extend(epoch.valid.clone().map(|scores| (seconds, scores)));
        }
        let [valid, test] = [&summary.valid, &summary.test].map(|scores| scores.clone().unwrap_or_default());
        Self { valid, test, seconds, best_epoch: summary.best_epoch, curve }
    }
}

/// One run. It has either an outcome or an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Its seed.
    pub seed: u64,
    /// Its folder, inside the study's.
    pub folder: PathBuf,
    /// What it came to.
    pub outcome: Option<Outcome>,
    /// Why it failed.
    pub error: Option<String>,
}

impl Trial {
    pub(super) fn new(entry: &Entry, seed: u64, summary: &Result<Summary>) -> Self {
        let error = summary.as_ref().err().map(|error| as_flags(&format!("{error:#}")));
        Self { seed, folder: entry.folder(seed), outcome: summary.as_ref().ok().map(Outcome::of), error }
    }
}

/// The figures of [`Outcome`], over all of a row's seeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// The validation scores, by names such as `recall@20`.
    pub valid: BTreeMap<String, Spread>,
    /// The test scores.
    pub test: BTreeMap<String, Spread>,
    /// The time to train.
    pub seconds: Spread,
    /// The best epoch.
    pub best_epoch: Spread,
}

impl Scores {
    fn of(outcomes: Vec<&Outcome>) -> Self {
        let spreads = |part: fn(&Outcome) -> &Metrics| {
            let values = |name| outcomes.iter().map(|outcome| part(outcome).get(name).copied()).collect();
            let spread = |name| Option::map(values(name), |values: Vec<f64>| Spread::of(values.into_iter()));
            part(outcomes[0]).keys().filter_map(|name| Some((name.clone(), spread(name)?))).collect()
        };
        Self {
            valid: spreads(|outcome| &outcome.valid),
            test: spreads(|outcome| &outcome.test),
            seconds: Spread::of(outcomes.iter().map(|outcome| outcome.seconds)),
            best_epoch: Spread::of(outcomes.iter().map(|outcome| outcome.best_epoch as f64)),
        }
    }
}

/// A model of a comparison, or a combination of a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Such as `mgcf`, or `layers=2,q=0.3`.
    pub name: String,
    /// What was trained; absent for lists that were given.
    pub model: Option<ModelKind>,
    /// The resolved value of each flag.
    pub settings: BTreeMap<String, String>,
    /// Absent if any run failed, since a mean of the others would flatter the row.
    pub scores: Option<Scores>,
    /// In a comparison, each mean test score over the best of the other rows', less 1.
    pub gain: Metrics,
    /// For recall and NDCG, the two-sided p of a paired t-test over users against that same row.
    #[serde(default)]
    pub p: Metrics,
    /// Its test recall in each of the [`strata`](Results::strata).
    #[serde(default)]
    pub breakdown: Vec<f64>,
    /// One for each seed.
    pub runs: Vec<Trial>,
}

impl Row {
    pub(super) fn trained(entry: &Entry, runs: Vec<Trial>, tally: &Tally<'_>) -> Self {
        let scores = runs.iter().map(|run| run.outcome.as_ref()).collect::<Option<_>>().map(Scores::of);
        Self {
            model: Some(entry.config.model),
            settings: entry.values.clone(),
            runs,
            ..Self::new(&entry.name, scores, tally)
        }
    }

    pub(super) fn given(name: &str, test: &Metrics, tally: &Tally<'_>) -> Self {
        let outcome =
            Outcome { valid: Metrics::new(), test: test.clone(), seconds: 0.0, best_epoch: 0, curve: Vec::new() };
        Self::new(name, Some(Scores::of(vec![&outcome])), tally)
    }

    fn new(name: &str, scores: Option<Scores>, tally: &Tally<'_>) -> Self {
        let breakdown = if scores.is_some() { tally.breakdown() } else { Vec::new() };
        let (settings, gain, p, runs) = Default::default();
        Self { name: name.into(), model: None, settings, scores, gain, p, breakdown, runs }
    }

    /// The number of its runs that failed.
    pub fn failed(&self) -> usize {
        self.runs.iter().filter(|run| run.error.is_some()).count()
    }

    fn test(&self, metric: &str) -> Option<f64> {
        Some(self.scores.as_ref()?.test.get(metric)?.mean)
    }
}

/// Sets each row's gain over the best other row, and tests it.
fn compare(rows: &mut [Row], tallies: &[Tally<'_>], ks: &[usize]) {
    let tested = Vec::from_iter(ks.iter().flat_map(|k| [format!("recall@{k}"), format!("ndcg@{k}")]));
    for own in 0..rows.len() {
        for (metric, Spread { mean, .. }) in rows[own].scores.clone().into_iter().flat_map(|scores| scores.test) {
            let others =
                (0..rows.len()).filter(|&row| row != own).filter_map(|row| Some((rows[row].test(&metric)?, row)));
            let Some((best, other)) = others.max_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
            let place = tested.iter().position(|name| *name == metric);
            let p = place.and_then(|place| tallies[own].paired_test(&tallies[other], place, tested.len()));
            rows[own].p.extend(p.map(|p| (metric.clone(), p)));
            rows[own].gain.extend((best > 0.0).then(|| (metric, mean / best - 1.0)));
        }
    }
}

/// What a study found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// What the rows are.
    pub kind: Kind,
    /// The protocol and the settings, in words.
    pub caption: String,
    /// What was read.
    pub data: Report,
    /// The data's [fingerprint](crate::data::Dataset::fingerprint), in hexadecimal.
    pub fingerprint: String,
    /// The length of the lists that validation scored.
    pub k: usize,
    /// The lengths at which the test was scored, rising.
    #[serde(default)]
    pub ks: Vec<usize>,
    /// In a comparison, the groups of users and of items that are scored apart.
    #[serde(default)]
    pub strata: Vec<Stratum>,
    /// The flags that a sweep varied.
    #[serde(default)]
    pub grid: Vec<String>,
    /// The models or combinations.
    pub rows: Vec<Row>,
    /// In a sweep, the name of the first row with the highest mean validation recall.
    pub chosen: Option<String>,
    /// The validation scores of recommending the most popular items; empty if no run finished.
    pub valid_popularity: Metrics,
    /// The test scores of the same.
    pub test_popularity: Metrics,
}

impl Results {
    /// Without a caption and strata. `any` is some finished run.
    pub(super) fn new(study: &Study, rows: Vec<Row>, tallies: &[Tally<'_>], any: Option<&Summary>) -> Self {
        let mut results = Self {
            kind: study.kind,
            caption: String::new(),
            data: study.data.report.clone(),
            fingerprint: study.fingerprint_text(),
            k: study.entries[0].config.k,
            ks: study.ks(),
            strata: Vec::new(),
            grid: study.grid.clone(),
            rows,
            chosen: None,
            valid_popularity: any.and_then(|summary| summary.valid_popularity.clone()).unwrap_or_default(),
            test_popularity: any.and_then(|summary| summary.test_popularity.clone()).unwrap_or_default(),
        };
        match study.kind {
            Kind::Sweep => results.chosen = results.by_validation().first().map(|row| row.name.clone()),
            Kind::Compare => compare(&mut results.rows, tallies, &results.ks),
        }
        results
    }

    /// The row that a sweep chose.
    pub fn chosen(&self) -> Option<&Row> {
        self.rows.iter().find(|row| self.is_chosen(row))
    }

    /// The runs that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Trial> {
        self.rows.iter().flat_map(|row| &row.runs).filter(|run| run.error.is_some())
    }

    pub(super) fn is_chosen(&self, row: &Row) -> bool {
        self.chosen.as_ref() == Some(&row.name)
    }

    /// The rows that have validation scores, from the highest mean recall down.
    pub(super) fn by_validation(&self) -> Vec<&Row> {
        let [(_, recall), _] = self.metrics();
        let mut scored: Vec<_> =
            self.rows.iter().filter_map(|row| Some((row.scores.as_ref()?.valid.get(&recall)?.mean, row))).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|(_, row)| row).collect()
    }

    /// The titles and keys of the scores that validation is shown by.
    pub(super) fn metrics(&self) -> [(String, String); 2] {
        metrics_at(self.k)
    }
}

/// The titles and keys of the scores that are shown for one length.
pub(super) fn metrics_at(k: usize) -> [(String, String); 2] {
    ["Recall", "NDCG"].map(|name| format!("{name}@{k}")).map(|title| (title.clone(), title.to_lowercase()))
}
