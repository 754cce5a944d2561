//! The settings of the graph filter, beside a learned score or alone.

use super::{Config, ModelKind, Preset, Settings};
use crate::data::Dataset;

/// The hops of the `best` preset, and the most users that it affords them to. Filtering for everyone costs
/// users × pairs and training only pairs; at these sizes the filter takes about as long as a default run.
const AFFORDABLE: [(usize, usize); 2] = [(3, 200_000), (1, 400_000)];

impl Settings {
    pub(super) fn resolve_hops(&self, data: &Dataset) -> Option<usize> {
        let users = data.train.occupied_rows().len();
        let affordable = AFFORDABLE.iter().find(|&&(_, most)| users <= most).map_or(0, |&(hops, _)| hops);
        let preset = if self.preset == Preset::Best { affordable } else { 0 };
        Some(self.hops.unwrap_or(preset.max(usize::from(self.model == ModelKind::Filter)))).filter(|&hops| hops > 0)
    }

    /// Takes away what only training has a use for, and returns the names of the flags that were given.
    pub(super) fn drop_training(&mut self) -> Vec<&'static str> {
        let given = [
            ("--dim", self.dim.take().is_some()),
            ("--layers", self.layers.take().is_some()),
            ("--batch", self.batch.take().is_some()),
            ("--lr", self.lr.take().is_some()),
            ("--epsilon", self.epsilon.take().is_some()),
            ("--l2", self.l2.take().is_some()),
            ("--candidates", self.candidates.take().is_some()),
            ("--window", self.window.take().is_some()),
            ("--rince-weight", self.rince_weight.take().is_some()),
            ("--epochs", self.epochs.take().is_some()),
            ("--patience", self.patience.take().is_some()),
            ("--eval-every", self.eval_every.take().is_some()),
        ];
        given.into_iter().filter_map(|(flag, given)| given.then_some(flag)).collect()
    }
}

impl Config {
    /// Whether the model learns vectors.
    pub fn trains(&self) -> bool {
        self.model != ModelKind::Filter
    }

    /// The settings of a model that has no vectors and takes no step.
    pub(super) fn untrained(self) -> Self {
        Self {
            dim: 0,
            layers: 0,
            epochs: 0,
            batch: 0,
            lr: 0.0,
            l2: 0.0,
            candidates: 0,
            window: None,
            mixup: false,
            ..self
        }
    }
}
