//! The epoch loop, with validation, early stopping and checkpoints.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::checkpoint::{Checkpoint, Progress};
use super::engine::Engine;
use super::{Event, Interrupted, Observer};
use crate::backend::{Clock, Device};
use crate::config::Config;
use crate::data::Dataset;
use crate::rank::Task;
use crate::rank::resident::NotFinite;
use crate::summary::Epoch;

/// A run in progress.
pub struct Session<'a> {
    pub config: &'a Config,
    pub data: &'a Dataset,
    pub device: &'a Device,
    pub validation: Task<'a>,
    pub observer: Observer<'a>,
    pub checkpoint: Option<&'a mut Checkpoint>,
    pub progress: Progress,
    /// When the time in `progress.seconds` was last brought up to date.
    pub counted: Instant,
}

impl Session<'_> {
    /// The first epoch with the highest validation recall.
    pub fn best_epoch(&self) -> Option<&Epoch> {
        let name = format!("recall@{}", self.config.k);
        let scored = self.progress.epochs.iter().filter_map(|epoch| Some((epoch.valid.as_ref()?.get(&name)?, epoch)));
        scored.rev().max_by(|a, b| a.0.total_cmp(b.0)).map(|(_, epoch)| epoch)
    }

    /// The epoch after which the present training ends, unless validation improves.
    pub fn last_epoch(&self) -> usize {
        let (Config { epochs, patience, eval_every, .. }, best) = (self.config, self.best_epoch());
        match best {
            Some(best) if self.progress.refit_epochs.is_some() => best.epoch,
            Some(best) => (*epochs).min(best.epoch + patience * eval_every),
            None if self.config.valid_users > 0 => (*epochs).min((patience + 1) * eval_every),
            None => *epochs,
        }
    }

    fn epochs(&mut self) -> &mut Vec<Epoch> {
        self.progress.refit_epochs.as_mut().unwrap_or(&mut self.progress.epochs)
    }

    /// Trains until the last epoch.
    pub fn train(&mut self, engine: &mut dyn Engine) -> Result<()> {
        while self.epochs().len() < self.last_epoch() {
            let (steps, taken) = (engine.steps_per_epoch(), engine.clock().step as usize);
            let (end, expected) = ((self.epochs().len() + 1) * steps, self.last_epoch() * steps);
            let rate = self.config.lr * self.config.decay.powi(self.epochs().len() as i32);
            engine.set_clock(Clock { rate: rate as f32, ..engine.clock() })?;
            let (began, mut stopped) = (Instant::now(), false);
            let done = engine.train(end - taken, &mut |done| {
                stopped = (self.observer)(Event::Stepped { done: taken + done, expected }).is_break();
                !stopped
            })?;
            self.progress.epoch_seconds += began.elapsed().as_secs_f64();
            ensure!(engine.clock().losses.iter().all(|loss| loss.is_finite()), NotFinite);
            if taken + done == end {
                let epoch = self.end_epoch(engine)?;
                stopped |= (self.observer)(Event::Epoch(&epoch)).is_break();
                self.epochs().push(epoch);
                if self.progress.refit_epochs.is_none()
                    && self.best_epoch().is_some_and(|best| best.epoch * steps == end)
                {
                    engine.keep_best(&self.folder())?;
                }
            }
            if stopped || self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.is_due(engine)) {
                self.save(engine)?;
            }
            ensure!(!stopped, Interrupted);
        }
        Ok(())
    }

    fn end_epoch(&mut self, engine: &mut dyn Engine) -> Result<Epoch> {
        let (config, clock, steps) = (self.config, engine.clock(), engine.steps_per_epoch());
        let [bpr, l2, third] = clock.losses.map(|sum| sum / steps as f64);
        engine.set_clock(Clock { losses: [0.0; 3], ..clock })?;
        let (rince, contrast) = if config.contrast_weight > 0.0 { (0.0, third) } else { (third, 0.0) };
        let epoch = self.epochs().len() + 1;
        let validates = config.valid_users > 0 && self.progress.refit_epochs.is_none();
        let due = validates && (epoch.is_multiple_of(config.eval_every) || epoch == config.epochs);
        Ok(Epoch {
            epoch,
            steps,
            seconds: std::mem::take(&mut self.progress.epoch_seconds),
            loss: bpr + l2 + config.rince_weight * rince + config.contrast_weight * contrast,
            bpr,
            rince,
            contrast,
            l2,
            valid: if due { engine.score(&self.validation, config.k)? } else { None },
        })
    }

    /// Where temporary files go.
    pub fn folder(&self) -> PathBuf {
        self.checkpoint.as_ref().map_or_else(std::env::temp_dir, |checkpoint| checkpoint.folder())
    }

    /// Brings the run's total time up to date.
    pub fn count_time(&mut self) {
        self.progress.seconds += std::mem::replace(&mut self.counted, Instant::now()).elapsed().as_secs_f64();
    }

    /// Writes a checkpoint, if the run keeps them.
    pub fn save(&mut self, engine: &dyn Engine) -> Result<()> {
        self.count_time();
        self.checkpoint.as_mut().map_or(Ok(()), |checkpoint| checkpoint.save(&mut self.progress, engine))
    }
}
