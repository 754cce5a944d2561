//! The device and the threads that work may use.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};

use crate::config::DeviceChoice;
use crate::error::Invalid;
use crate::options::options;

options! {
    /// Where to compute.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Hardware {
        /// Where to compute [default: auto]
        pub device: DeviceChoice = "DEVICE",
        /// CPU threads, up to 1024; results do not depend on it [default: all]
        pub threads: Option<u16> = "N",
    }
}

impl Hardware {
    /// A pool with these threads.
    pub fn pool(&self) -> Result<rayon::ThreadPool> {
        let sound = self.threads.is_none_or(|threads| (1..=1024).contains(&threads));
        ensure!(sound, Invalid("`threads` must be from 1 to 1024".into()));
        let all = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(all, usize::from)).build()?)
    }
}
