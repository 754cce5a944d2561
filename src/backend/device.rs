//! Choosing a back end at run time.

use crate::options::choice;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};

use super::cpu::Cpu;
use super::cuda::Cuda;
use super::{Backend, SMALLER};
use crate::memory::ensure_fits;

choice! {
    /// The device that a user asks for.
    #[derive(Default)]
    pub enum DeviceChoice {
        /// The first GPU if it can do the work, and otherwise the CPU
        #[default]
        Auto = "auto",
        /// The first GPU, or an error
        Cuda = "cuda",
        /// The CPU
        Cpu = "cpu",
    }
}

/// One of the back ends.
#[derive(Clone)]
pub enum Device {
    /// The processor.
    Cpu(Cpu),
    /// An NVIDIA GPU.
    Cuda(Cuda),
}

/// A device that has been asked for. A GPU starts on a thread of its own, so that data can be read meanwhile.
pub struct Opening(DeviceChoice, Option<JoinHandle<Result<Cuda>>>);

impl Opening {
    /// Returns at once.
    pub fn start(choice: DeviceChoice) -> Result<Self> {
        let gpu = (choice != DeviceChoice::Cpu).then(|| std::thread::Builder::new().spawn(|| Cuda::open(0)));
        Ok(Self(choice, gpu.transpose()?))
    }

    /// The device for work that would take `gpu_bytes` on a GPU, and why it was chosen.
    pub fn finish(mut self, gpu_bytes: u64) -> Result<(Device, String)> {
        let Some(thread) = self.1.take() else { return Ok((Device::Cpu(Cpu::new()?), "it was asked for".into())) };
        let gpu =
            thread.join().unwrap_or_else(|_| Err(anyhow!("the NVIDIA driver lacks a function"))).and_then(|cuda| {
                ensure_fits(
                    &format!("memory on the {}", cuda.name()),
                    "this run",
                    [gpu_bytes, cuda.free_bytes()?],
                    SMALLER,
                )?;
                Ok(Device::Cuda(cuda))
            });
        Ok(match (self.0, gpu) {
            (DeviceChoice::Auto, Ok(gpu)) => (gpu, "it is the first GPU".into()),
            (DeviceChoice::Auto, Err(reason)) => (Device::Cpu(Cpu::new()?), format!("{reason:#}")),
            (_, gpu) => (gpu.context("cannot use CUDA")?, "it was asked for".into()),
        })
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        // The process must not end while the driver is starting.
        drop(self.1.take().map(JoinHandle::join));
    }
}

impl Device {
    /// Opens a device for work that would take `gpu_bytes` on a GPU. Also says why it was chosen.
    pub fn choose(choice: DeviceChoice, gpu_bytes: u64) -> Result<(Self, String)> {
        Opening::start(choice)?.finish(gpu_bytes)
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
