//! Finding the driver and a GPU, or saying what is missing.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use cudarc::driver::{CudaContext, result, sys};
use cudarc::nvrtc::Ptx;

use super::Cuda;
use crate::backend::{Layout, Precision, self_test};

const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));

/// The kernels that have a variant for each precision.
#[rustfmt::skip]
const PAIRED: [&str; 15] = [
    "loss", "joined_loss", "normalize", "normalize_backward", "pool", "propagate", "scale", "select",
    "dense", "dense_inputs", "dense_weights", "dropout", "clip_reach", "clip", "contrast",
];
#[rustfmt::skip]
const SINGLE: [&str; 15] = [
    "dense_total", "contrast_list",
    "adam", "tick", "sample", "mark", "sweep", "lengths", "arrange", "top_k",
    "group_count", "group_total", "group_scan", "group_place", "group_rank",
];

/// How the embedded kernels were built, which decides the oldest card and driver that can run them.
#[derive(Clone, Copy, Debug)]
pub struct Build {
    /// The major version of CUDA.
    pub cuda: i32,
    /// The oldest architecture, such as 75 for compute capability 7.5.
    pub architecture: i32,
}

impl Build {
    /// `None` if there was no nvcc.
    pub fn of_this_binary() -> Option<Self> {
        let (cuda, architecture) = (env!("KERNELS_CUDA_MAJOR").parse(), env!("KERNELS_OLDEST_ARCHITECTURE").parse());
        Some(Self { cuda: cuda.ok()?, architecture: architecture.ok()? }).filter(|build| build.cuda > 0)
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { cuda, architecture } = self;
        let card = match architecture {
            70 => " (V100)",
            75 => " (T4)",
            _ => "",
        };
        let driver = match cuda {
            12 => "driver 525".into(),
            13 => "driver 580".into(),
            _ => format!("a driver of CUDA {cuda}"),
        };
        let (major, minor) = (architecture / 10, architecture % 10);
        write!(f, "CUDA {cuda}, for compute capability {major}.{minor}{card} and {driver}, or later")
    }
}

impl Cuda {
    /// The number of GPUs, which is at least one.
    pub fn count() -> Result<usize> {
        let built = Build::of_this_binary().context(
            "this binary is for the CPU alone, as it was built without nvcc; for a GPU, install CUDA 12 or later and build \
             again, or run scripts/run in a clone, which fetches nvcc, and then `cargo install --locked --path .`",
        )?;
        // SAFETY: this loads the driver's library, which is made to be loaded. Other calls panic if it is missing.
        ensure!(unsafe { sys::is_culib_present() }, "no NVIDIA driver was found (libcuda)");
        let mut version = 0;
        // SAFETY: the pointer is to a live integer, and this call needs no initialisation.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().context("the NVIDIA driver does not answer")?;
        ensure!(
            version >= 1000 * built.cuda,
            "the NVIDIA driver is too old: it runs CUDA {}.{}, and the kernels were built with {built}; \
             update it{}",
            version / 1000,
            version % 1000 / 10,
            if built.cuda > 12 { ", or build again with the nvcc of CUDA 12" } else { "" }
        );
        match result::init().and_then(|()| result::device::get_count()) {
            Ok(0) | Err(result::DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => {
                bail!("the NVIDIA driver sees no GPU")
            }
            count => Ok(count.context("the NVIDIA driver did not start")? as usize),
        }
    }

    /// Opens the GPU with this number, if its kernels give the CPU's results on a tiny step and ranking.
    pub fn open(ordinal: usize) -> Result<Self> {
        let cuda = Self::open_untested(ordinal)?;
        cuda.self_test()?;
        Ok(cuda)
    }

    /// Compares the kernels with the CPU's. The error names the first that differs.
    pub fn self_test(&self) -> Result<()> {
        self_test::compare_with_cpu(self).with_context(|| format!("the {} failed its self-test", self.name))
    }

    /// Opens the GPU with this number, and loads the kernels.
    pub fn open_untested(ordinal: usize) -> Result<Self> {
        let count = Self::count()?;
        ensure!(ordinal < count, "there is no GPU {ordinal}: the driver sees {count}");
        let context = CudaContext::new(ordinal).with_context(|| format!("cannot open GPU {ordinal}"))?;
        // SAFETY: all work goes through the one stream below, so nothing needs events; they would break capture.
        unsafe { context.disable_event_tracking() };
        let (name, (major, minor)) = (context.name()?, context.compute_capability()?);
        if let Some(built) = Build::of_this_binary().filter(|built| 10 * major + minor < built.architecture) {
            let advice = if major >= 7 { "; build again with the nvcc of CUDA 12" } else { "" };
            bail!(
                "the {name} is too old: it has compute capability {major}.{minor}, and the kernels were built with \
                 {built}{advice}"
            );
        }

        let module = context.load_module(Ptx::from_binary(FATBIN.to_vec())).context("cannot load the CUDA kernels")?;
        let variants = [Precision::Mixed, Precision::F32]
            .into_iter()
            .flat_map(|precision| PAIRED.map(|kernel| super::launch::variant(kernel, Layout { dim: 1, precision })));
        let kernels = variants
            .chain(SINGLE.map(String::from))
            .map(|kernel| {
                Ok((kernel.clone(), module.load_function(&kernel).with_context(|| format!("no kernel {kernel:?}"))?))
            })
            .collect::<Result<_>>()?;
        Ok(Self { name, stream: context.new_stream()?, kernels: Arc::new(kernels), pool: Arc::default() })
    }
}
