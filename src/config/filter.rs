//! The settings of the graph filter, beside a learned score or alone.

use super::{Config, ModelKind, Preset, Settings};
use crate::data::Dataset;

/// The hops of the `best` preset, and the most users that it affords them to. Filtering for everyone costs
/// users × pairs and training only pairs, so beyond these sizes the filter would outweigh training.
const AFFORDABLE: [(usize, usize); 2] = [(3, 150_000), (1, 300_000)];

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
            ("--decay", self.decay.take().is_some()),
            ("--draw", self.draw.take().is_some()),
            ("--negatives", self.negatives.take().is_some()),
            ("--epsilon", self.epsilon.take().is_some()),
            ("--l2", self.l2.take().is_some()),
            ("--candidates", self.candidates.take().is_some()),
            ("--window", self.window.take().is_some()),
            ("--rince-weight", self.rince_weight.take().is_some()),
            ("--rerank", self.rerank.take().is_some()),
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
            rerank: false,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Csr, Split};

    #[test]
    fn more_users_get_fewer_hops_unless_they_are_asked_for() -> anyhow::Result<()> {
        let mut data = Dataset::from_pairs([("a", "x")], &Split::default())?;
        let best = Settings { preset: Preset::Best, ..Settings::default() };
        for (users, hops) in [(150_000, Some(3)), (150_001, Some(1)), (300_001, None)] {
            data.train = Csr::from_pairs(users, 1, (0..users as u32).map(|user| (user, 0)));
            assert_eq!(best.resolve_hops(&data), hops);
        }
        assert_eq!(Settings { hops: Some(2), ..best.clone() }.resolve_hops(&data), Some(2));
        assert_eq!(Settings { model: ModelKind::Filter, ..best }.resolve_hops(&data), Some(1));
        Ok(())
    }
}
