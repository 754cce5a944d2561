//! Choosing where to rank.

use anyhow::Result;

use crate::backend::cuda::Build;
use crate::backend::{Device, DeviceChoice};
use crate::model::Model;

/// The multiplications that one CPU thread does in about the time that a GPU takes to start.
const WORK_PER_THREAD: f64 = 3e10;
/// A block of queries, with their lists and the items that these leave out.
const BLOCK_BYTES: u64 = 256 << 20;

/// Opens a device to rank the model's items for this many queries, and says why it was chosen.
/// [`DeviceChoice::Auto`] starts no GPU for work that the current thread pool finishes sooner.
pub fn device_for(choice: DeviceChoice, model: &Model, queries: usize) -> Result<(Device, String)> {
    let work = queries as f64 * model.embeddings.items.len() as f64;
    if choice == DeviceChoice::Auto
        && Build::of_this_binary().is_some()
        && work < WORK_PER_THREAD * rayon::current_num_threads() as f64
    {
        return Ok((cpu()?, "this is too little work to start a GPU for".into()));
    }
    Device::choose(choice, 2 * size_of_val(model.embeddings.items.as_slice()) as u64 + BLOCK_BYTES)
}

pub(super) fn cpu() -> Result<Device> {
    Ok(Device::choose(DeviceChoice::Cpu, 0)?.0)
}
