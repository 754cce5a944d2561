//! From a data set to a model and its scores.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::event::Reporter;
use super::init::WarmStart;
use super::phases::Session;
use super::plan::Plan;
use super::{Checkpoints, Event, Hardware, Observer, Progress, Summary};
use crate::backend::{Device, DeviceChoice, Opening};
use crate::config::{Config, ModelKind, Settings};
use crate::data::Dataset;
use crate::error::NotFinite;
use crate::fs::tensors::Reader;
use crate::model::Model;
use crate::nn::{PairLoss, check_gradient};

/// What training gives.
pub struct Trained {
    /// The model of the best epoch, or of the refit.
    pub model: Model,
    /// The record of the run.
    pub summary: Summary,
}

/// Trains one model, on a device and a thread pool of its own.
pub struct Trainer {
    data: Dataset,
    config: Config,
    warm_start: Option<WarmStart>,
    own_loss: Option<Arc<dyn PairLoss>>,
    plan: Plan,
    pool: rayon::ThreadPool,
}

impl Trainer {
    /// Resolves the settings, chooses a device and checks that the run fits in memory.
    pub fn new(data: Dataset, settings: &Settings, hardware: Hardware) -> Result<Self> {
        Self::on(Opening::start(hardware.device)?, data, settings, hardware, None)
    }

    /// The same, starting from an earlier model's values for the users and items that it knows. Pairs that it
    /// trained on are never held out. Unless they are given, its dimension and layers are kept.
    pub fn from_model(data: Dataset, settings: &Settings, hardware: Hardware, earlier: Model) -> Result<Self> {
        Self::on(Opening::start(hardware.device)?, data, settings, hardware, Some(earlier))
    }

    pub(crate) fn on(
        device: Opening,
        mut data: Dataset,
        settings: &Settings,
        hardware: Hardware,
        earlier: Option<Model>,
    ) -> Result<Self> {
        let Some(earlier) = earlier else {
            let config = settings.resolve(&data)?;
            return Self::with_config(device, data, config, None, hardware);
        };
        ensure!(settings.model.trains(), "{} is not trained, so it cannot start from a model", settings.model.name());
        earlier.width("to start from")?;
        data.keep_in_train(&earlier.learned_pairs()?);
        let (dim, layers) =
            (settings.dim.or(Some(earlier.config.dim())), settings.layers.or(Some(earlier.config.layers())));
        let config = Settings { dim, layers, ..settings.clone() }.resolve(&data)?;
        let trainer = Self::with_config(device, data, config, Some(earlier), hardware)?;
        if let Some(start) = trainer.warm_start.as_ref().filter(|_| !settings.forget) {
            ensure!(
                start.changes.iter().all(|[kept, _, lost]| 10 * lost <= kept + lost),
                "the new model would know only what is in this data ({}); to add rows to a model use the command update, or else pass `forget`",
                start.account()
            );
        }
        Ok(trainer)
    }

    pub(crate) fn with_config(
        device: Opening,
        mut data: Dataset,
        config: Config,
        earlier: Option<Model>,
        hardware: Hardware,
    ) -> Result<Self> {
        let warm_start = earlier.map(|model| WarmStart::new(model, &config, &data)).transpose()?;
        data.report.notes.extend(warm_start.as_ref().map(WarmStart::account));
        Ok(Self {
            plan: Plan::new(device, &config, &data)?,
            pool: hardware.pool()?,
            warm_start,
            own_loss: None,
            data,
            config,
        })
    }

    /// Trains on the CPU, with `loss` in the place of BPR. It fails if [`check_gradient`] does.
    pub fn with_loss(self, loss: impl PairLoss + 'static) -> Result<Self> {
        ensure!(self.config.model != ModelKind::Ngcf, "ngcf, whose layers are joined, takes no loss of your own");
        check_gradient(&loss)?;
        Ok(Self {
            plan: Plan::new(Opening::start(DeviceChoice::Cpu)?, &self.config, &self.data)?,
            own_loss: Some(Arc::new(loss)),
            ..self
        })
    }

    /// The resolved settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// A hash of the data, and of the earlier model's embeddings if there is one.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.data.fingerprint() ^ self.warm_start.as_ref().map_or(0, WarmStart::fingerprint)
    }

    /// A hash of the times, weights and catalogue.
    pub(crate) fn evidence_fingerprint(&self) -> u64 {
        self.data.evidence.fingerprint()
    }

    pub(crate) fn device(&self) -> DeviceChoice {
        match self.plan.device {
            Device::Cpu(_) => DeviceChoice::Cpu,
            Device::Cuda(_) => DeviceChoice::Cuda,
        }
    }

    /// Trains, stopping on validation, and scores the test pairs.
    pub fn train(self) -> Result<Trained> {
        self.train_with(&mut |_| ControlFlow::Continue(()))
    }

    /// The same, with an observer that sees progress and can stop the run.
    pub fn train_with(self, observer: Observer<'_>) -> Result<Trained> {
        self.go_on(observer, None, Progress::default(), None)
    }

    /// Trains from `progress`, whose state is in `saved` if training had begun.
    pub(crate) fn go_on(
        self,
        observer: Observer<'_>,
        checkpoints: Option<&mut dyn Checkpoints>,
        progress: Progress,
        saved: Option<Reader>,
    ) -> Result<Trained> {
        let Self { data, config, warm_start, own_loss, plan: Plan { device, reason, host_bytes }, pool } = self;
        let started = Event::Started {
            data: data.report.clone().into(),
            config: config.clone().into(),
            device: format!(
                "{} ({}), {} CPU threads: {reason}",
                device.kind(),
                device.name(),
                pool.current_num_threads()
            ),
            memory: host_bytes,
        };
        let trained = Reporter::relay(&pool, observer, |reporter| {
            reporter.ask(started)?;
            let (config, device, embeddings, counted) = (&config, &device, Arc::default(), Instant::now());
            let checkpoints = checkpoints.map(|checkpoints| checkpoints as &mut dyn Checkpoints);
            Session {
                config,
                device,
                warm_start,
                own_loss,
                reporter,
                checkpoints,
                saved,
                progress,
                embeddings,
                counted,
                tables: None,
            }
            .walk(data)
        });
        trained.map_err(|error| match error.is::<NotFinite>() {
            true => error.context("training diverged (lower `lr`, `l2` or `rince_weight`, or raise `temperature`)"),
            false => error,
        })
    }
}
