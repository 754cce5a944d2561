//! Choosing a device, and refusing a run that cannot fit before anything large is allocated.

use anyhow::Result;

use super::step::Step;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::{Device, Opening, ensure_fits, host_free_bytes};
use crate::config::Config;
use crate::data::Dataset;
use crate::model::Size;
use crate::rank::blend;
use crate::store::stash;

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
        let (table, items) = (nodes * 4 * config.layout().stride() as u64, (size.items * 4 * config.width()) as u64);

        // The filter runs once the step is freed, beside the model's tables.
        let filter = config.hops.map_or(0, |hops| blend::bytes(hops, [size.users, size.items, pairs], config.width()));
        let on_gpu = if config.trains() { Step::<Cuda>::bytes(config, size)? } else { 0 };
        let best = if config.valid_users > 0 && table <= stash::IN_MEMORY as u64 { table } else { 0 };
        let scored = (config.valid_users * 4 * config.width()) as u64;
        let (device, reason) = opening.finish((on_gpu + best).max(filter) + 2 * items + scored + SLACK)?;
        let training = match device {
            _ if !config.trains() => 0,
            // The model's tables take the place of Adam's moments at the end.
            Device::Cpu(_) => Step::<Cpu>::bytes(config, size)?,
            // A checkpoint passes the table and its moments through main memory.
            Device::Cuda(_) => 3 * table,
        };
        // Ranking holds the items' vectors twice; renumbering, which comes before it, the pairs twice.
        // Other graphs are built in main memory, both ways round.
        let building = if config.model.has_own_graphs() { 20 * config.edges(size.nodes(), pairs) } else { 8 * pairs };
        let joined = nodes * 4 * (config.width() - config.dim) as u64;
        let passing = (2 * items + scored + joined).max(building as u64);
        let choosing =
            config.hops.map_or(0, |_| config.valid_users * blend::choosing_bytes(config.rerank, config.width()));
        let host_bytes = training.max(filter + choosing as u64 + 2 * table) + best + passing + 12 * nodes + SLACK;
        ensure_fits("main memory", host_bytes, host_free_bytes()?)?;
        Ok(Self { device, reason, host_bytes })
    }
}
