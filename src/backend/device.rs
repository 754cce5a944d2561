//! Choosing a back end at run time.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::cpu::Cpu;
use super::cuda::Cuda;
use super::{Backend, ensure_fits};

/// The device that a user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// The first GPU if it can do the work, and otherwise the CPU
    #[default]
    Auto,
    /// The first GPU, or an error
    Cuda,
    /// The CPU
    Cpu,
}

/// One of the back ends.
#[derive(Clone)]
pub enum Device {
    /// The processor.
    Cpu(Cpu),
    /// An NVIDIA GPU.
    Cuda(Cuda),
}

impl Device {
    /// Opens a device for work that would take `gpu_bytes` on a GPU. Also says why it was chosen.
    pub fn choose(choice: DeviceChoice, gpu_bytes: u64) -> Result<(Self, String)> {
        let gpu = || -> Result<Self> {
            let cuda = Cuda::open(0)?;
            ensure_fits(&format!("memory on the {}", cuda.name()), gpu_bytes, cuda.free_bytes()?)?;
            Ok(Self::Cuda(cuda))
        };
        Ok(match choice {
            DeviceChoice::Cpu => (Self::Cpu(Cpu::new()?), "it was asked for".into()),
            DeviceChoice::Cuda => (gpu().context("cannot use CUDA")?, "it was asked for".into()),
            DeviceChoice::Auto => match gpu() {
                Ok(device) => (device, "it is the first GPU".into()),
                Err(reason) => (Self::Cpu(Cpu::new()?), format!("{reason:#}")),
            },
        })
    }

    /// `cpu` or `cuda`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Cpu(_) => "cpu",
            Self::Cuda(_) => "cuda",
        }
    }

    /// The GPU's name, or the CPU's instruction set.
    pub fn name(&self) -> &str {
        match self {
            Self::Cpu(cpu) => cpu.simd(),
            Self::Cuda(cuda) => cuda.name(),
        }
    }
}
