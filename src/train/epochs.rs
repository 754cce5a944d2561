//! The epoch loop, with validation and early stopping.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::engine::{self, Engine, Part};
use super::phases::Session;
use super::{Epoch, Event, Phase, init, snapshot};
use crate::backend::Clock;
use crate::config::{Optimizer, Stopping};
use crate::data::Csr;
use crate::error::{Interrupted, NotFinite};
use crate::metrics::EvalSet;
use crate::score::Embeddings;

impl Session<'_> {
    /// Trains on `pairs`. It gives the embeddings of the best epoch on `validation`, or else of the last.
    pub fn train(&mut self, pairs: &Csr, validation: Option<&EvalSet<'_>>) -> Result<Embeddings> {
        let (config, Optimizer { lr, decay, .. }) = (self.config, self.config.optimizer);
        let mut engine = self.start(pairs)?;
        while self.epochs().len() < self.last_epoch() {
            let (steps, taken) = (engine.steps_per_epoch(), engine.clock().step as usize);
            let (end, expected) = ((self.epochs().len() + 1) * steps, self.last_epoch() * steps);
            let rate = lr * decay.powi(self.epochs().len() as i32);
            engine.set_clock(Clock { rate: rate as f32, ..engine.clock() })?;
            let began = Instant::now();
            let done = engine.train(end - taken, &mut |done| self.reporter.stepped(taken + done, expected))?;
            self.progress.epoch_seconds += began.elapsed().as_secs_f64();
            ensure!(engine.clock().losses.iter().all(|loss| loss.is_finite()), NotFinite);
            if taken + done == end {
                let epoch = self.end_epoch(&mut *engine, validation)?;
                self.reporter.tell(Event::Epoch(epoch.clone()));
                self.epochs().push(epoch);
                let is_best = self.progress.best_epoch(config.k).is_some_and(|best| best.epoch * steps == end);
                if is_best && validation.is_some() {
                    engine.keep_best(&self.folder())?;
                }
            }
            if self.reporter.stops() || self.is_due(engine.order().nodes.len() * config.layout().stride()) {
                self.save(|| snapshot::take(&*engine, config))?;
            }
            ensure!(!self.reporter.stops(), Interrupted);
        }
        engine.finish(pairs)
    }

    /// The epoch after which the present training ends, unless validation improves.
    pub fn last_epoch(&self) -> usize {
        let Stopping { epochs, patience, eval_every } = self.config.stopping;
        match self.progress.best_epoch(self.config.k) {
            Some(best) if self.progress.phase == Phase::Refit => best.epoch,
            Some(best) => epochs.min(best.epoch + patience * eval_every),
            None if self.config.valid_users > 0 => epochs.min((patience + 1) * eval_every),
            None => epochs,
        }
    }

    fn start(&mut self, pairs: &Csr) -> Result<Box<dyn Engine>> {
        let (config, warm_start) = (self.config, self.warm_start.as_ref());
        let mut engine = engine::start(self.device, config, pairs, self.own_loss.clone())?;
        match self.saved.take().filter(|file| file.has("clock")) {
            Some(file) => snapshot::restore(&file, &mut *engine, config, &self.folder())?,
            None => {
                engine.write(Part::Values, &init::embeddings(config, pairs, warm_start))?;
                engine.set_weights(Part::Values, &init::weights(config, warm_start))?;
            }
        }
        Ok(engine)
    }

    fn epochs(&mut self) -> &mut Vec<Epoch> {
        if self.progress.phase == Phase::Refit { &mut self.progress.refit_epochs } else { &mut self.progress.epochs }
    }

    fn end_epoch(&mut self, engine: &mut dyn Engine, validation: Option<&EvalSet<'_>>) -> Result<Epoch> {
        let (config, clock, steps) = (self.config, engine.clock(), engine.steps_per_epoch());
        let [bpr, l2, third] = clock.losses.map(|sum| sum / steps as f64);
        engine.set_clock(Clock { losses: [0.0; 3], ..clock })?;
        let (weight, rince, contrast) = match config.info_nce() {
            Some(term) => (term.weight, 0.0, third),
            None => (config.rince().map_or(0.0, |term| term.weight), third, 0.0),
        };
        let (epoch, Stopping { epochs, eval_every, .. }) = (self.epochs().len() + 1, config.stopping);
        let due = config.valid_users > 0 && (epoch.is_multiple_of(eval_every) || epoch == epochs);
        Ok(Epoch {
            epoch,
            steps,
            seconds: std::mem::take(&mut self.progress.epoch_seconds),
            loss: bpr + l2 + weight * third,
            bpr,
            rince,
            contrast,
            l2,
            valid: validation.filter(|_| due).map_or(Ok(None), |users| engine.score(users, config.k))?,
        })
    }
}
