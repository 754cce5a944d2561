//! From a data set to a model and its scores.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::checkpoint::{self, Checkpoint, Progress};
use super::conclude::{Tables, conclude};
use super::engine::{self, Engine, Part};
use super::plan::Plan;
use super::session::Session;
use super::start::{self, Earlier};
use super::{Event, Interrupted, Observer, blending};
use crate::backend::{Device, DeviceChoice, Opening};
use crate::config::{Config, ModelKind, Settings};
use crate::data::{Csr, Dataset};
use crate::model::{PairLoss, check_gradient};
use crate::rank::Task;
use crate::rank::resident::NotFinite;
use crate::store::Model;
use crate::store::tensors::Reader;
use crate::summary::Summary;

/// Where to compute.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Hardware")]
pub struct Hardware {
    /// Where to compute
    #[arg(long, value_enum, default_value_t)]
    pub device: DeviceChoice,
    /// CPU threads, up to 1024; results do not depend on it [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

impl Hardware {
    /// A pool with these threads.
    pub fn pool(&self) -> Result<rayon::ThreadPool> {
        let all = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(all, usize::from)).build()?)
    }
}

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
    pub(super) config: Config,
    earlier: Option<Earlier>,
    own: Option<Arc<dyn PairLoss>>,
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

    pub(super) fn on(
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
        ensure!(settings.model != ModelKind::Filter, "a filter is not trained, so it cannot start from a model");
        ensure!(earlier.config.trains(), "the earlier model is a filter, which has no vectors to start from");
        data.keep_in_train(&earlier.users, &earlier.items, &earlier.trained_pairs());
        let (dim, layers) =
            (settings.dim.or(Some(earlier.config.dim)), settings.layers.or(Some(earlier.config.layers)));
        let config = Settings { dim, layers, ..settings.clone() }.resolve(&data)?;
        Self::with_config(device, data, config, Some(earlier), hardware)
    }

    pub(super) fn with_config(
        device: Opening,
        data: Dataset,
        config: Config,
        earlier: Option<Model>,
        hardware: Hardware,
    ) -> Result<Self> {
        let earlier = earlier.map(|model| Earlier::new(model, &config, &data)).transpose()?;
        Ok(Self { plan: Plan::new(device, &config, &data)?, pool: hardware.pool()?, earlier, own: None, data, config })
    }

    /// Trains on the CPU, with `loss` in the place of BPR. It fails if [`check_gradient`] does.
    pub fn with_loss(self, loss: impl PairLoss + 'static) -> Result<Self> {
        ensure!(self.config.model != ModelKind::Ngcf, "ngcf, whose layers are joined, takes no loss of your own");
        check_gradient(&loss)?;
        Ok(Self {
            plan: Plan::new(Opening::start(DeviceChoice::Cpu)?, &self.config, &self.data)?,
            own: Some(Arc::new(loss)),
            ..self
        })
    }

    /// The resolved settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// A hash of the data, and of the earlier model's table if there is one.
    pub(super) fn fingerprint(&self) -> u64 {
        self.data.fingerprint() ^ self.earlier.as_ref().map_or(0, Earlier::fingerprint)
    }

    pub(super) fn device(&self) -> DeviceChoice {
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
    pub(super) fn go_on(
        self,
        observer: Observer<'_>,
        checkpoint: Option<&mut Checkpoint>,
        progress: Progress,
        saved: Option<Reader>,
    ) -> Result<Trained> {
        let Self { data, config, earlier, own, plan: Plan { device, reason, host_bytes }, pool } = self;
        let threads = pool.current_num_threads();
        let chosen = format!("{} ({}), {threads} CPU threads: {reason}", device.kind(), device.name());
        let started = Event::Started { data: &data.report, config: &config, device: &chosen, memory: host_bytes };
        ensure!(observer(started).is_continue(), Interrupted);

        let session = Session {
            config: &config,
            data: &data,
            device: &device,
            validation: Task::new(&data.valid, vec![&data.train], &data.train).sampled(config.valid_users),
            observer: &mut *observer,
            checkpoint,
            progress,
            counted: Instant::now(),
        };
        let outcome = pool.install(|| {
            let mut session = session;
            let refit_pairs = config.refit.then(|| data.train.union(&data.valid));
            let engine =
                config.trains().then(|| fit(&mut session, refit_pairs.as_ref(), (earlier, own), saved)).transpose()?;
            conclude(session, engine, refit_pairs.as_ref().unwrap_or(&data.train))
        });
        let (tables, summary) = outcome.map_err(|error| match error.is::<NotFinite>() {
            true => error.context("training diverged (lower --lr, --l2 or --rince-weight, or raise --temperature)"),
            false => error,
        })?;
        Ok(Trained { model: tables.into_model(config, data), summary })
    }
}

/// Trains on the training pairs and then perhaps on `refit_pairs`, from wherever the session is.
fn fit(
    session: &mut Session<'_>,
    refit_pairs: Option<&Csr>,
    (earlier, own): (Option<Earlier>, Option<Arc<dyn PairLoss>>),
    mut saved: Option<Reader>,
) -> Result<Box<dyn Engine>> {
    let config = session.config;
    let mut train_on = |session: &mut Session<'_>, pairs: &Csr| -> Result<_> {
        let mut engine = engine::start(session.device, config, pairs, own.clone())?;
        match saved.take() {
            Some(file) => checkpoint::restore(&file, &mut *engine, config, &session.folder())?,
            None => {
                engine.write(Part::Values, &start::values(config, pairs, earlier.as_ref()))?;
                engine.set_weights(Part::Values, &start::weights(config, earlier.as_ref()))?;
            }
        }
        session.train(&mut *engine)?;
        Ok(engine)
    };
    let Some(refit_pairs) = refit_pairs else { return train_on(session, &session.data.train) };
    if session.progress.refit_epochs.is_none() {
        let engine = train_on(session, &session.data.train)?;
        if config.hops.is_some() {
            let tables = Tables::of(session, engine, &session.data.train)?;
            blending::settle(session, &tables)?;
        }
        session.progress.refit_epochs = Some(Vec::new());
    }
    // An observer that wants to stop says so again at the next step, where there is a state to save.
    let epochs = session.last_epoch();
    let _ = (session.observer)(Event::Refitting { epochs });
    train_on(session, refit_pairs)
}
