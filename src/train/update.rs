//! Bringing a model up to date with new rows, in a fraction of a full run.

use anyhow::Result;

use super::{Choice, Hardware, Observer, Progress, Trained, Trainer};
use crate::backend::Opening;
use crate::config::Config;
use crate::data::{Changes, Ids, NamedPairs};
use crate::model::Model;
use crate::score::ranker::sources::tags;

/// An update trains for one in this many of a full run's epochs.
const SHARE: usize = 4;

impl Trainer {
    /// Adds the `changes` to all that `model` holds, its held-out pairs too, and trains briefly from its embeddings. The
    /// second stage keeps its weights, and works out its tables anew.
    pub fn update(model: Model, changes: &Changes, hardware: Hardware, observer: Observer<'_>) -> Result<Trained> {
        let device = Opening::start(hardware.device)?;
        let data = hardware.pool()?.install(|| model.data().updated(changes))?;
        let (full, epochs) = (Config { valid_users: 0, refit: false, ..model.config.clone() }, model.epochs);
        let mut config = full.clone();
        config.stopping.epochs = epochs.div_ceil(SHARE);
        // The rate ends where a full run's does.
        config.optimizer.decay = config.optimizer.decay.powi(SHARE as i32);
        config.optimizer.batch = config.optimizer.batch.min(crate::config::with_negative(&data.train).max(1));
        let mut blend = model.blend.clone();
        if let Some(blend) = blend
            .as_mut()
            .filter(|blend| config.trains() && data.evidence.catalogue.is_some() && !blend.uses(&["tags"]))
        {
            tags::terms(1).iter().for_each(|term| blend.set(&term.name, term.prior));
        }
        let trainer = Self::with_config(device, data, config, full.trains().then_some(model), hardware)?;
        let progress = Progress { choice: Some(Choice { blend, ..Choice::default() }), ..Progress::default() };
        let Trained { mut model, mut summary } = trainer.go_on(observer, None, progress, None)?;
        let removed = Ids::from_iter(&changes.removed_users);
        model.inherited = NamedPairs::new(model.inherited.iter().filter(|(user, _)| removed.find(user).is_none()))?;
        (model.config, model.epochs, summary.updated) = (full, epochs, true);
        Ok(Trained { model, summary })
    }
}
