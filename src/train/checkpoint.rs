//! The checkpoint file: what a run was asked to do, how far it is, and the state to go on from.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::engine::{Engine, Part};
use crate::backend::{Clock, DeviceChoice};
use crate::config::Config;
use crate::data::Source;
use crate::model::weight_rows;
use crate::rank::blend::Choice;
use crate::store::tensors::{self, Kind, Reader, Tensor};
use crate::summary::Epoch;

const KIND: Kind = Kind { name: "checkpoint", version: 3 };
const PARTS: [(&str, Part); 3] = [("table", Part::Values), ("adam_mean", Part::Mean), ("adam_square", Part::Square)];
/// Only a model with dense layers has these.
const WEIGHTS: [(&str, Part); 3] =
    [("weights", Part::Values), ("weights_mean", Part::Mean), ("weights_square", Part::Square)];
/// Training goes on for this many times as long as the last checkpoint took before the next is due.
const TRAINING_PER_CHECKPOINT: u32 = 40;

/// What stays the same throughout a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    pub init: Option<PathBuf>,
    pub fingerprint: u64,
    pub device: DeviceChoice,
    pub config: Config,
}

/// How far a run is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub epochs: Vec<Epoch>,
    /// Present once the second training has begun.
    pub refit_epochs: Option<Vec<Epoch>>,
    /// Present once a run with a filter has chosen its score.
    pub choice: Option<Choice>,
    /// The training time of the epoch under way.
    pub epoch_seconds: f64,
    pub seconds: f64,
    pub checkpoint_seconds: f64,
    /// Whether the model and its summary are written.
    pub finished: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    pub origin: Origin,
    pub progress: Progress,
}

/// The checkpoint of one run.
pub struct Checkpoint {
    path: PathBuf,
    pub origin: Origin,
    last: Instant,
    cost: Option<Duration>,
}

impl Checkpoint {
    pub fn new(path: PathBuf, origin: Origin) -> Self {
        Self { path, origin, last: Instant::now(), cost: None }
    }

    pub fn read(path: &Path) -> Result<(Content, Reader)> {
        let file = Reader::open(path, KIND)?;
        Ok((file.content()?, file))
    }

    /// The run's folder.
    pub fn folder(&self) -> PathBuf {
        self.path.with_file_name(".")
    }

    /// Whether enough training has passed to pay for another checkpoint of an engine's table.
    pub fn is_due(&self, engine: &dyn Engine) -> bool {
        // Until one has been timed, assume four tables at 500 MB/s, and 20 ms to reach the disk.
        let bytes = 16 * engine.order().nodes.len() * self.origin.config.layout().stride();
        let cost = self.cost.unwrap_or(Duration::from_secs_f64(0.02 + bytes as f64 / 5e8));
        self.last.elapsed() >= cost * TRAINING_PER_CHECKPOINT
    }

    /// Writes a checkpoint with no training state: that of a run's very start, or of its end.
    pub fn save_bare(&self, progress: &Progress) -> Result<()> {
        self.write(progress, Vec::new())
    }

    /// Writes the whole state.
    pub fn save(&mut self, progress: &mut Progress, engine: &dyn Engine) -> Result<()> {
        let began = Instant::now();
        let (stride, clock) = (self.origin.config.layout().stride(), engine.clock());
        let (nodes, best) = (&engine.order().nodes, engine.best()?);
        let mut weights =
            WEIGHTS.iter().map(|&(name, part)| Ok((name, engine.weights(part)?))).collect::<Result<Vec<_>>>()?;
        let mut state = vec![Tensor::list("nodes", nodes), Tensor::list("clock", bytemuck::bytes_of(&clock))];
        for (name, part) in PARTS {
            state.push(Tensor::matrix_of(name, engine.read(part)?, stride));
        }
        let (best_table, best_weights) = best.unzip();
        state.extend(best_table);
        weights.extend(best_weights.map(|values| ("best_weights", values)));
        state.extend(
            weights.iter().filter(|(_, values)| !values.is_empty()).map(|(name, values)| Tensor::list(name, values)),
        );
        self.write(progress, state)?;
        (self.last, self.cost) = (Instant::now(), Some(began.elapsed()));
        progress.checkpoint_seconds += began.elapsed().as_secs_f64();
        Ok(())
    }

    fn write(&self, progress: &Progress, state: Vec<Tensor<'_>>) -> Result<()> {
        tensors::write(&self.path, KIND, &Content { origin: self.origin.clone(), progress: progress.clone() }, state)
    }
}

/// Puts a saved state into an engine. The file lists its own order of the
/// nodes, so it does not depend on the engine's.
pub fn restore(file: &Reader, engine: &mut dyn Engine, config: &Config, folder: &Path) -> Result<()> {
    let (stride, count) = (config.layout().stride(), weight_rows(config).len() * config.dim);
    let weights = |name: &str| {
        let values: Vec<f32> = if count == 0 { Vec::new() } else { file.list(name)? };
        ensure!(values.len() == count, file.damaged("its weights"));
        Ok(values)
    };
    let nodes: Vec<u32> = file.list("nodes")?;
    let order = engine.order();
    ensure!(nodes.iter().all(|&node| order.position(node).is_some()), "the checkpoint has other nodes than the data");
    let mut row_of_node = vec![usize::MAX; order.nodes.iter().max().map_or(0, |&last| last as usize + 1)];
    nodes.iter().enumerate().for_each(|(row, &node)| row_of_node[node as usize] = row);
    let row = |node: u32| row_of_node[node as usize];
    ensure!(order.nodes.iter().all(|&node| row(node) != usize::MAX), "the checkpoint lacks nodes that the data has");

    let load = |engine: &mut dyn Engine, part, [table, dense]: [&str; 2]| {
        let table: Vec<f32> = file.matrix(table, nodes.len(), stride)?;
        engine.write(part, &|node, out| out.copy_from_slice(&table[row(node) * stride..][..out.len()]))?;
        engine.set_weights(part, &weights(dense)?)
    };
    if file.has("best_table") {
        load(engine, Part::Values, ["best_table", "best_weights"])?;
        engine.keep_best(folder)?;
    }
    for ((table, part), (dense, _)) in PARTS.into_iter().zip(WEIGHTS) {
        load(engine, part, [table, dense])?;
    }
    let clock = bytemuck::try_pod_read_unaligned::<Clock>(&file.list::<u8>("clock")?);
    engine.set_clock(clock.ok().context("the checkpoint's clock is damaged")?)
}
