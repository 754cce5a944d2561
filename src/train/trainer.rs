//! From a data set to a model and its scores.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::checkpoint::{self, Checkpoint, Progress};
use super::engine::{self, Engine, Part};
use super::plan::Plan;
use super::session::Session;
use super::start::{self, Earlier};
use super::{Event, Interrupted, Observer};
use crate::backend::DeviceChoice;
use crate::config::{Config, Settings};
use crate::data::{Csr, Dataset};
use crate::rank::{Ranker, Task};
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
    pub(super) data: Dataset,
    pub(super) config: Config,
    earlier: Option<Earlier>,
    plan: Plan,
    pool: rayon::ThreadPool,
}

impl Trainer {
    /// Resolves the settings, chooses a device and checks that the run fits in memory.
    pub fn new(data: Dataset, settings: &Settings, hardware: Hardware) -> Result<Self> {
        let config = settings.resolve(&data)?;
        Self::with_config(data, config, None, hardware)
    }

    /// The same, starting from an earlier model's values for the users and items that it knows. Pairs that it
    /// trained on are never held out. Unless they are given, its dimension and layers are kept.
    pub fn from_model(mut data: Dataset, settings: &Settings, hardware: Hardware, earlier: Model) -> Result<Self> {
        data.keep_in_train(&earlier.users, &earlier.items, &earlier.trained_pairs());
        let (dim, layers) =
            (settings.dim.or(Some(earlier.config.dim)), settings.layers.or(Some(earlier.config.layers)));
        let config = Settings { dim, layers, ..settings.clone() }.resolve(&data)?;
        Self::with_config(data, config, Some(earlier), hardware)
    }

    pub(super) fn with_config(
        data: Dataset,
        config: Config,
        earlier: Option<Model>,
        hardware: Hardware,
    ) -> Result<Self> {
        let earlier = earlier.map(|model| Earlier::new(model, &config, &data)).transpose()?;
        Ok(Self { plan: Plan::new(hardware.device, &config, &data)?, pool: hardware.pool()?, earlier, data, config })
    }

    /// The resolved settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub(super) fn device(&self) -> DeviceChoice {
        match self.plan.device {
            crate::backend::Device::Cpu(_) => DeviceChoice::Cpu,
            crate::backend::Device::Cuda(_) => DeviceChoice::Cuda,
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
        let Self { data, config, earlier, plan: Plan { device, reason, host_bytes }, pool } = self;
        let threads = pool.current_num_threads();
        let chosen = format!("{} ({}), {threads} CPU threads: {reason}", device.kind(), device.name());
        let started = Event::Started { data: &data.report, config: &config, device: &chosen, memory: host_bytes };
        ensure!(observer(started).is_continue(), Interrupted);

        pool.install(|| {
            let mut session = Session {
                config: &config,
                data: &data,
                device: &device,
                validation: Task::new(&data.valid, vec![&data.train], &data.train).sampled(config.valid_users),
                observer: &mut *observer,
                checkpoint,
                progress,
                best_table: Vec::new(),
                counted: Instant::now(),
            };
            let refit_pairs = config.refit.then(|| data.train.union(&data.valid));
            let trained_pairs = refit_pairs.as_ref().unwrap_or(&data.train);
            let engine = fit(&mut session, refit_pairs.as_ref(), earlier, saved)?;
            let tables = Tables::of(&mut session, engine, trained_pairs)?;

            let test = Task::new(&data.test, vec![&data.train, &data.valid], trained_pairs);
            let ranker = Ranker::new(&device, &tables.items, config.dim, &trained_pairs.occupied_columns())?;
            let mut done = 0;
            let test_scores = test.score(&[config.k], |users, excluded, k| {
                ensure!(
                    (session.observer)(Event::Testing { done, users: test.users().len() }).is_continue(),
                    Interrupted
                );
                done += users.len();
                ranker.top_k(&crate::rank::gather(&tables.users, config.dim, users), excluded, k)
            })?;
            let (valid_popularity, test_popularity) =
                (session.validation.popularity(&[config.k])?, test.popularity(&[config.k])?);

            session.count_time();
            let (best, progress) = (session.best_epoch().cloned(), session.progress);
            let summary = Summary {
                model: config.model,
                device: device.kind().into(),
                device_name: device.name().into(),
                threads,
                config: config.clone(),
                data: data.report.clone(),
                best_epoch: best.as_ref().map_or(progress.epochs.len(), |best| best.epoch),
                epochs: progress.epochs,
                refit_epochs: progress.refit_epochs.unwrap_or_default(),
                valid: best.and_then(|best| best.valid),
                test: test_scores,
                valid_popularity,
                test_popularity,
                seconds: progress.seconds,
                checkpoint_seconds: progress.checkpoint_seconds,
            };
            Ok((tables, summary))
        })
        .map(
            |(Tables { table, users: user_vectors, items: item_vectors, history: history_vectors }, summary)| {
                let Dataset { users, items, train, valid, test, .. } = data;
                let model = Model {
                    config,
                    users,
                    items,
                    train,
                    valid,
                    test,
                    table,
                    user_vectors,
                    item_vectors,
                    history_vectors,
                };
                Trained { model, summary }
            },
        )
    }
}

/// Trains on the training pairs and then perhaps on `refit_pairs`, from wherever the session is.
fn fit(
    session: &mut Session<'_>,
    refit_pairs: Option<&Csr>,
    earlier: Option<Earlier>,
    mut saved: Option<Reader>,
) -> Result<Box<dyn Engine>> {
    let config = session.config;
    let mut train_on = |session: &mut Session<'_>, pairs: &Csr| -> Result<_> {
        let mut engine = engine::start(session.device, config, pairs)?;
        match saved.take() {
            Some(mut file) => {
                session.best_table = checkpoint::restore(&mut file, &mut *engine, config.layout().stride())?
            }
            None => engine.write(Part::Values, &start::values(config, pairs, earlier.as_ref()))?,
        }
        session.train(&mut *engine)?;
        Ok(engine)
    };
    let Some(refit_pairs) = refit_pairs else { return train_on(session, &session.data.train) };
    if session.progress.refit_epochs.is_none() {
        train_on(session, &session.data.train)?;
        (session.progress.refit_epochs, session.best_table) = (Some(Vec::new()), Vec::new());
    }
    // An observer that wants to stop says so again at the next step, where there is a state to save.
    let epochs = session.last_epoch();
    let _ = (session.observer)(Event::Refitting { epochs });
    train_on(session, refit_pairs)
}

/// The arrays of a [`Model`].
struct Tables {
    table: Vec<f32>,
    users: Vec<f32>,
    items: Vec<f32>,
    history: Vec<f32>,
}

impl Tables {
    /// The best epoch's tables, or without validation the last one's.
    fn of(session: &mut Session<'_>, mut engine: Box<dyn Engine>, pairs: &Csr) -> Result<Self> {
        let (&Config { dim, layers, .. }, stride) = (session.config, session.config.layout().stride());
        engine.retire()?;
        let nodes: Vec<u32> = (0..(pairs.rows() + pairs.columns()) as u32).collect();
        let mut table = vec![0.0; nodes.len() * dim];
        {
            let best = std::mem::take(&mut session.best_table);
            let rows = if best.is_empty() { engine.read(Part::Values)? } else { best.into() };
            for (&node, row) in engine.order().nodes.iter().zip(rows.chunks(stride)) {
                table[node as usize * dim..][..dim].copy_from_slice(&row[..dim]);
            }
        }
        engine.write(Part::Values, &|node, row| row.copy_from_slice(&table[node as usize * dim..][..dim]))?;
        engine.propagate()?;

        let (user_nodes, item_nodes) = nodes.split_at(pairs.rows());
        let (users, items) = (engine.pool(user_nodes, layers + 1)?, engine.pool(item_nodes, layers + 1)?);
        session.ensure_finite(Ranker::accepts(&users) && Ranker::accepts(&items))?;
        // A user's layer l is the sum of their items' layers l − 1, each over the roots of the two degrees.
        let below = layers.max(1);
        let mut history = engine.pool(item_nodes, below)?;
        for (row, degree) in history.chunks_mut(dim).zip(pairs.column_counts()) {
            let factor = below as f32 / (layers + 1) as f32 / (degree.max(1) as f32).sqrt();
            row.iter_mut().for_each(|value| *value *= factor);
        }
        Ok(Self { table, users, items, history })
    }
}
