//! Checking settings: each value's range, and that the model has a use for it.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::{MAX_HOPS, ModelKind, NegativeKind, Preset, Settings};
use crate::backend::{MAX_CANDIDATES, MAX_DIM, MAX_LAYERS, MIN_TEMPERATURE};
use crate::error::checking;

impl Settings {
    /// Checks each value's range, and that it applies to the model.
    pub fn check(&self) -> Result<()> {
        checking(|| self.check_ranges().and_then(|()| self.check_uses()))
    }

    fn check_ranges(&self) -> Result<()> {
        fn within<T: PartialOrd + std::fmt::Debug>(
            name: &str,
            value: Option<T>,
            range: RangeInclusive<T>,
        ) -> Result<()> {
            let Some(value) = value else { return Ok(()) };
            ensure!(
                range.contains(&value),
                "`{name}` must be from {:?} to {:?}, not {value:?}",
                range.start(),
                range.end()
            );
            Ok(())
        }
        within("dim", self.dim, 1..=MAX_DIM)?;
        let fewest = usize::from(matches!(self.model, ModelKind::Ngcf | ModelKind::Pinsage | ModelKind::Gtn));
        within("layers", self.layers, fewest..=MAX_LAYERS)?;
        within("candidates", self.candidates, 1..=MAX_CANDIDATES)?;
        within("hops", self.hops, usize::from(self.model == ModelKind::Filter)..=MAX_HOPS)?;
        within("batch", self.batch, 1..=u32::MAX as usize)?;
        for (name, count) in
            [("epochs", self.epochs), ("patience", self.patience), ("eval_every", self.eval_every), ("k", self.k)]
        {
            within(name, count, 1..=1_000_000)?;
        }
        within("lr", self.lr, 1e-30..=1e30)?;
        within("decay", self.decay, 0.5..=1.0)?;
        within("epsilon", self.epsilon, 1e-18..=1.0)?;
        within("l2", self.l2, 0.0..=1e30)?;
        within("rince_weight", self.rince_weight, 0.0..=1e30)?;
        let coldest = if self.has_contrast() { MIN_TEMPERATURE } else { 1e-3 };
        within("temperature", self.temperature, coldest..=1e3)?;
        within("q", self.q, 1e-3..=1.0)?;
        within("lambda", self.lambda, 1e-30..=1.0)?;
        let lightest = if self.model == ModelKind::Sgl { 1e-30 } else { 0.0 };
        within("contrast_weight", self.contrast_weight, lightest..=1e30)?;
        within("group", self.group, 2..=8192)?;
        within("dropout", self.dropout, 0.0..=0.99)?;
        within("clip", self.clip, 1e-30..=1e30)?;
        within("neighbours", self.neighbours, 1..=1024)?;
        ensure!(
            self.lambda.is_none() || self.q.is_some() || !self.has_contrast(),
            "`lambda` belongs to RINCE; the in-batch term is InfoNCE unless `q` is given"
        );
        ensure!(
            self.rerank != Some(true) || self.resolve_hops().is_some(),
            "`rerank` reorders the lists of the second stage; use `blend=true`"
        );
        ensure!(
            self.blend != Some(false) || self.hops.is_none_or(|hops| hops == 0),
            "`hops` belongs to the second stage, which `blend=false` turns off"
        );
        let (dim, layers) = (self.dim.unwrap_or(64), self.layers.unwrap_or(3));
        ensure!(
            self.model != ModelKind::Ngcf || dim * (layers + 1) <= MAX_DIM,
            "ngcf joins its layers into a vector of at most {MAX_DIM} values, and {} layers of {dim} make {}; \
             lower `dim` or `layers`",
            layers + 1,
            dim * (layers + 1)
        );
        Ok(())
    }

    fn check_uses(&self) -> Result<()> {
        let Some(&name) = self.for_model(self.model).1.first() else { return Ok(()) };
        let asked = self.model.name();
        ensure!(
            !Self { negatives: Some(NegativeKind::Mixed), ..self.clone() }.takes(name),
            "`{name}` does not apply to {asked} with uniform negatives; use `negatives=mixed`"
        );
        let models = ModelKind::ALL.iter();
        let takers: Vec<_> =
            models.filter(|&&model| Self { model, ..self.clone() }.takes(name)).map(|m| m.name()).collect();
        ensure!(
            !takers.is_empty(),
            "`{name}` does not apply beside InfoNCE, as a run has one contrastive term; use `model=mgcf` `contrast_weight=0`"
        );
        anyhow::bail!("`{name}` does not apply to {asked}; use `model={}`", takers.join(" or "))
    }

    fn takes(&self, name: &str) -> bool {
        !self.for_model(self.model).1.contains(&name)
    }

    /// Whether negatives are mixed.
    pub(super) fn mixes(&self) -> bool {
        let usual = matches!(self.model, ModelKind::Mgcf | ModelKind::Mixgcf)
            && !(self.preset == Preset::Best && self.has_contrast());
        self.negatives.map_or(usual, |kind| kind == NegativeKind::Mixed)
    }

    /// Whether the loss has an InfoNCE term.
    pub(super) fn has_contrast(&self) -> bool {
        let wanted = self.contrast_weight.map_or(self.preset == Preset::Best, |weight| weight > 0.0);
        self.model == ModelKind::Sgl || (self.model.is_light() && wanted)
    }

    /// These settings for `model`, less those that it has no use for, and their names. A value that
    /// says what the model does anyway, such as one candidate, is kept.
    pub fn for_model(&self, model: ModelKind) -> (Self, Vec<&'static str>) {
        let (mut kept, mut unused) = (Self { model, ..self.clone() }, Vec::new());
        if !model.trains() {
            unused.extend(kept.drop_training());
            unused.extend(kept.blend.take_if(|blend| !*blend).map(|_| "blend"));
            unused.extend(kept.hops.take_if(|_| model.is_baseline()).map(|_| "hops"));
        }
        let contrast = kept.has_contrast();
        let rince = model == ModelKind::Mgcf && !contrast;
        if !kept.mixes() {
            unused.extend(kept.candidates.take_if(|count| *count != 1).map(|_| "candidates"));
            unused.extend(kept.window.take_if(|window| *window != 0).map(|_| "window"));
        }
        if !rince {
            unused.extend(kept.rince_weight.take_if(|weight| *weight != 0.0).map(|_| "rince_weight"));
            unused.extend(kept.temperature.take_if(|_| !contrast).map(|_| "temperature"));
            let in_batch = contrast && model.is_light();
            unused.extend(kept.q.take_if(|_| !in_batch).map(|_| "q"));
            unused.extend(kept.lambda.take_if(|_| !in_batch).map(|_| "lambda"));
        }
        if !contrast {
            unused.extend(kept.contrast_weight.take_if(|weight| *weight != 0.0).map(|_| "contrast_weight"));
            unused.extend(kept.group.take().map(|_| "group"));
        }
        let drops = matches!(model, ModelKind::Sgl | ModelKind::Gtn);
        unused.extend(kept.dropout.take_if(|_| !drops).map(|_| "dropout"));
        unused.extend(kept.clip.take_if(|_| model != ModelKind::Gtn).map(|_| "clip"));
        unused.extend(kept.neighbours.take_if(|_| model != ModelKind::Pinsage).map(|_| "neighbours"));
        (kept, unused)
    }

    /// Takes away what only training has a use for, and returns the names of the settings that were given.
    fn drop_training(&mut self) -> Vec<&'static str> {
        let given = [
            ("dim", self.dim.take().is_some()),
            ("layers", self.layers.take().is_some()),
            ("batch", self.batch.take().is_some()),
            ("lr", self.lr.take().is_some()),
            ("decay", self.decay.take().is_some()),
            ("draw", self.draw.take().is_some()),
            ("negatives", self.negatives.take().is_some()),
            ("epsilon", self.epsilon.take().is_some()),
            ("l2", self.l2.take().is_some()),
            ("candidates", self.candidates.take().is_some()),
            ("window", self.window.take().is_some()),
            ("rince_weight", self.rince_weight.take().is_some()),
            ("rerank", self.rerank.take().is_some()),
            ("epochs", self.epochs.take().is_some()),
            ("patience", self.patience.take().is_some()),
            ("eval_every", self.eval_every.take().is_some()),
        ];
        given.into_iter().filter_map(|(name, given)| given.then_some(name)).collect()
    }
}
