//! The record of a run, as `summary.json` holds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Baseline;
use crate::config::{Config, ModelKind};
use crate::data::Report;
use crate::metrics::{Groups, Metrics};
use crate::score::Blend;

/// One pass over the training pairs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// Its number, from 1.
    pub epoch: usize,
    /// Its steps.
    pub steps: usize,
    /// Its training time, with sampling and without evaluation.
    pub seconds: f64,
    /// The mean of BPR, L2 and the weighted contrastive term.
    pub loss: f64,
    /// The mean BPR loss.
    pub bpr: f64,
    /// The mean RINCE loss, unweighted.
    pub rince: f64,
    /// The mean InfoNCE loss, unweighted.
    #[serde(default)]
    pub contrast: f64,
    /// The mean L2 term, as added to the loss.
    pub l2: f64,
    /// The validation scores after it, if they were taken.
    pub valid: Option<Metrics>,
}

/// What a run did, and how well its model scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// What was trained.
    pub model: ModelKind,
    /// `cpu` or `cuda`.
    pub device: String,
    /// The GPU's name, or the CPU's instruction set.
    pub device_name: String,
    /// The CPU threads.
    pub threads: usize,
    /// Every setting.
    pub config: Config,
    /// What was read.
    pub data: Report,
    /// The epochs on the training pairs.
    pub epochs: Vec<Epoch>,
    /// The epochs on train plus validation, with `--refit`.
    pub refit_epochs: Vec<Epoch>,
    /// The epoch with the best validation recall; without validation, the last.
    pub best_epoch: usize,
    /// The weights of the model's score, if it is not the dot product of its embeddings. Only the model holds
    /// the reranker.
    pub blend: Option<Blend>,
    /// Whether the model has a reranker.
    #[serde(default)]
    pub reranked: bool,
    /// That epoch's validation scores, by the model's score.
    pub valid: Option<Metrics>,
    /// The model's test scores, if there are test pairs.
    pub test: Option<Metrics>,
    /// The validation scores of the embeddings alone, if the model's score is a blend of them.
    pub valid_unblended: Option<Metrics>,
    /// Their test scores.
    pub test_unblended: Option<Metrics>,
    /// The validation scores of recommending the most popular items, on the same users.
    pub valid_popularity: Option<Metrics>,
    /// The test scores of recommending the most popular items.
    pub test_popularity: Option<Metrics>,
    /// The validation scores of known and unknown users apart, and of repeats and new items.
    #[serde(default)]
    pub valid_groups: Groups,
    /// Their test scores.
    #[serde(default)]
    pub test_groups: Groups,
    /// The validation recall that the second stage loses without each source of evidence.
    #[serde(default)]
    pub sources: BTreeMap<String, f64>,
    /// The simple models, scored on the same users. Only a run with a second stage has them.
    #[serde(default)]
    pub baselines: Vec<Baseline>,
    /// Whether this is the record of an update. The validation scores are then those of the last full run.
    #[serde(default)]
    pub updated: bool,
    /// The time to prepare, train, validate and test.
    pub seconds: f64,
    /// The part of that spent on checkpoints.
    pub checkpoint_seconds: f64,
}

impl Summary {
    /// An update's summary, with the validation scores of the `earlier` one.
    pub fn after(self, earlier: Option<Self>) -> Self {
        let Some(Self { valid, valid_unblended, valid_popularity, valid_groups, sources, mut baselines, .. }) = earlier
        else {
            return self;
        };
        baselines.iter_mut().for_each(|baseline| baseline.test = None);
        Self { valid, valid_unblended, valid_popularity, valid_groups, sources, baselines, ..self }
    }
}
