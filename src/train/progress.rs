//! How far a run is, and where it keeps that.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Choice, Epoch};
use crate::fs::tensors::Tensor;

/// The phases of a run, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Embeddings are trained on the training pairs, until validation stops gaining.
    #[default]
    Train,
    /// The second stage is fitted on validation.
    FitRanker,
    /// Embeddings are trained anew on train plus validation, for as many epochs as were best.
    Refit,
    /// The model is scored on the test pairs.
    Test,
    /// The model and its summary are written.
    Done,
}

/// All that a checkpoint holds beside its tensors.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub phase: Phase,
    pub epochs: Vec<Epoch>,
    pub refit_epochs: Vec<Epoch>,
    /// The second stage, once it is fitted.
    pub choice: Option<Choice>,
    /// Whether that was fitted by a release whose hops were walks over the whole graph.
    #[serde(default)]
    pub old_hops: bool,
    /// The training time of the epoch under way.
    pub epoch_seconds: f64,
    pub seconds: f64,
    pub checkpoint_seconds: f64,
}

impl Progress {
    /// The best epoch's number, or without validation the last one's.
    pub fn chosen_epochs(&self, k: usize) -> usize {
        self.best_epoch(k).map_or(self.epochs.len(), |best| best.epoch)
    }

    /// The first epoch with the highest validation recall at `k`.
    pub fn best_epoch(&self, k: usize) -> Option<&Epoch> {
        let name = format!("recall@{k}");
        let scored = self.epochs.iter().filter_map(|epoch| Some((epoch.valid.as_ref()?.get(&name)?, epoch)));
        scored.rev().max_by(|a, b| a.0.total_cmp(b.0)).map(|(_, epoch)| epoch)
    }
}

/// A place for a run's checkpoints.
pub trait Checkpoints: Send {
    /// A folder for temporary files.
    fn folder(&self) -> PathBuf;

    /// Whether enough work has passed to pay for a checkpoint of about this many bytes.
    fn is_due(&self, bytes: usize) -> bool;

    /// Replaces the checkpoint. Collecting `state` took the time since `began`, which counts towards the cost.
    fn save(&mut self, progress: &mut Progress, state: Vec<Tensor<'_>>, began: std::time::Instant) -> Result<()>;
}
