//! The checkpoint file: what a run was asked to do, how far it is, and the state to go on from.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Config, DeviceChoice};
use crate::data::Source;
use crate::fs::tensors::{self, Kind, Reader, Tensor};
use crate::train::{Checkpoints, Phase, Progress};

const KIND: Kind = Kind { name: "checkpoint", version: 4 };
/// Work goes on for this many times as long as the last checkpoint took before the next is due.
const WORK_PER_CHECKPOINT: u32 = 40;

/// What stays the same throughout a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub source: Source,
    pub init: Option<PathBuf>,
    pub fingerprint: u64,
    /// That of the times, weights and catalogue, which versions 1 to 3 lack.
    pub evidence: Option<u64>,
    pub device: DeviceChoice,
    pub config: Config,
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    pub origin: Origin,
    pub progress: Progress,
}

/// The checkpoint of one run.
pub struct Checkpoint {
    path: PathBuf,
    origin: Origin,
    last: Instant,
    cost: Option<Duration>,
}

impl Checkpoint {
    pub fn new(path: PathBuf, origin: Origin) -> Self {
        Self { path, origin, last: Instant::now(), cost: None }
    }

    pub fn read(path: &Path) -> Result<(Content, Reader)> {
        let file = Reader::open(path, KIND)?;
        let mut content: Value = file.content()?;
        if let Some(progress) = content.get_mut("progress").filter(|progress| progress.is_object() && file.version < 4)
        {
            name_phase(progress);
        }
        Ok((serde_json::from_value(content).with_context(|| file.damaged("its settings"))?, file))
    }

    pub fn write(&self, progress: &Progress, state: Vec<Tensor<'_>>) -> Result<()> {
        let content = Content { origin: self.origin.clone(), progress: progress.clone() };
        crate::fs::write(&self.path, |out| tensors::write(out, KIND, &content, state))
    }
}

/// Versions 1 to 3 have a flag for the end, and a list of refit epochs only once the refit has begun.
fn name_phase(progress: &mut Value) {
    let refits = progress["refit_epochs"].is_array();
    progress["phase"] = json!(match progress["finished"] == true {
        true => Phase::Done,
        false if refits => Phase::Refit,
        false => Phase::Train,
    });
    // A second stage is fitted anew if the embeddings that it needs are still there.
    progress["old_hops"] = json!(refits);
    if !refits {
        progress["choice"] = Value::Null;
        progress["refit_epochs"] = json!([]);
    }
}

impl Checkpoints for Checkpoint {
    fn folder(&self) -> PathBuf {
        self.path.with_file_name(".")
    }

    fn is_due(&self, bytes: usize) -> bool {
        // Until one has been timed, assume 500 MB/s, and 20 ms to reach the disk.
        let cost = self.cost.unwrap_or(Duration::from_secs_f64(0.02 + bytes as f64 / 5e8));
        self.last.elapsed() >= cost * WORK_PER_CHECKPOINT
    }

    fn save(&mut self, progress: &mut Progress, state: Vec<Tensor<'_>>, began: Instant) -> Result<()> {
        let timed = !state.is_empty();
        self.write(progress, state)?;
        (self.last, self.cost) = (Instant::now(), timed.then(|| began.elapsed()).or(self.cost));
        progress.checkpoint_seconds += began.elapsed().as_secs_f64();
        Ok(())
    }
}
