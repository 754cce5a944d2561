//! Allocation, and knowing its size in advance.

use std::cell::Cell;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use indicatif::DecimalBytes;

use crate::error::OutOfMemory;

/// A place to allocate buffers.
pub trait Memory: Sized {
    /// An array of fixed length.
    type Buffer<T: Pod + Send + Sync>: Send + Sync;
    /// How a graph's rows are shared among threads.
    type Schedule: Default + Send + Sync;

    /// A new buffer of zeros.
    fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Self::Buffer<T>>;
}

/// Counts bytes and allocates nothing. Building a model on it gives the model's exact size.
#[derive(Default)]
pub struct Tally(Cell<u64>);

impl Tally {
    /// The bytes asked for so far.
    pub fn bytes(&self) -> u64 {
        self.0.get()
    }
}

impl Memory for Tally {
    type Buffer<T: Pod + Send + Sync> = ();
    type Schedule = ();

    fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<()> {
        self.0.set(self.0.get() + (len * size_of::<T>()) as u64);
        Ok(())
    }
}

/// The main memory that this process can still take, within its container's limit.
pub fn host_free_bytes() -> Result<u64> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    Ok(system.available_memory().min(in_container))
}

/// Refuses work that needs more of the named memory than is free.
pub fn ensure_fits(memory: &str, need: u64, free: u64) -> Result<()> {
    ensure!(
        need <= free,
        OutOfMemory(format!(
            "too little {memory}: this run needs {} and {} is free; lower `dim`, `layers`, `batch` or `candidates`, \
         use `precision=mixed`, or drop rare ids with `min_user_count` and `min_item_count`",
            DecimalBytes(need),
            DecimalBytes(free)
        ))
    );
    Ok(())
}
