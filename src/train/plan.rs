//! Choosing a device, and refusing a run that cannot fit before anything large is allocated.

use anyhow::Result;

use super::ranker;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::{Device, Opening, SMALLER};
use crate::config::Config;
use crate::data::{Dataset, Timing};
use crate::fs::spill;
use crate::memory::ensure_room;
use crate::nn::{Size, Step};
use crate::score::Tables;

/// Blocks of users and their lists, buffers of rows in transit, and rounding to whole pages.
const SLACK: u64 = 64 << 20;

/// Where a run will train.
pub struct Plan {
    pub device: Device,
    /// Why that device.
    pub reason: String,
    /// The main memory needed, beyond the data set.
    pub host_bytes: u64,
}

impl Plan {
    pub fn new(opening: Opening, config: &Config, data: &Dataset) -> Result<Self> {
        let pairs = data.train.len() + if config.refit { data.valid.len() } else { 0 };
        let size = Size { users: data.users.len(), items: data.items.len(), pairs, samples: pairs };
        let nodes = (size.users + size.items) as u64;
        let (ego, items) = (nodes * 4 * config.layout().stride() as u64, (size.items * 4 * config.width()) as u64);

        // The second stage runs once the step is freed, beside the model's embeddings and the items' 16-bit directions.
        let ordered = data.evidence.timing != Timing::None;
        let tables = config.second_stage.map_or(0, |_| Tables::bytes(size.items, pairs, ordered) + items / 2);
        let on_gpu = if config.trains() { Step::<Cuda>::bytes(config, size)? } else { 0 };
        let best = if config.valid_users > 0 && ego <= spill::IN_MEMORY as u64 { ego } else { 0 };
        let scored = (config.valid_users * 4 * config.width()) as u64;
        let (device, reason) = opening.finish(on_gpu + best + 3 * items + 2 * scored + SLACK)?;
        let training = match device {
            _ if !config.trains() => 0,
            // The model's embeddings take the place of Adam's moments at the end.
            Device::Cpu(_) => Step::<Cpu>::bytes(config, size)?,
            // A checkpoint passes the ego embeddings and their moments through main memory.
            Device::Cuda(_) => 3 * ego,
        };
        // Ranking holds the items' embeddings twice; renumbering, which comes before it, the pairs twice.
        // Other graphs are built in main memory, both ways round.
        let building = if config.has_own_graphs() { 20 * config.edges(size.nodes(), pairs) } else { 8 * pairs };
        let joined = nodes * 4 * (config.width() - config.dim()) as u64;
        let passing = (2 * items + scored + joined).max(building as u64);
        let choosing = config
            .second_stage
            .map_or(0, |stage| ranker::bytes(stage, config.valid_users, if ordered { 64 } else { 24 }));
        let host_bytes =
            training.max(tables + (choosing + 4 * pairs) as u64 + 2 * ego) + best + passing + 12 * nodes + SLACK;
        ensure_room("this run", host_bytes, SMALLER)?;
        Ok(Self { device, reason, host_bytes })
    }
}
