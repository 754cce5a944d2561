//! Finding the driver and a GPU, or saying what is missing.

use anyhow::{Context, Result, bail, ensure};
use cudarc::driver::{CudaContext, result, sys};
use cudarc::nvrtc::Ptx;

use super::Cuda;
use crate::backend::{Layout, Precision};

const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.fatbin"));

/// The kernels that have a variant for each precision.
#[rustfmt::skip]
const PAIRED: [&str; 17] = [
    "loss", "joined_loss", "normalize", "normalize_backward", "pool", "propagate", "scale", "select",
    "dense", "dense_inputs", "dense_weights", "dropout", "clip_reach", "clip", "contrast", "blend", "square",
];
#[rustfmt::skip]
const SINGLE: [&str; 16] = [
    "dense_total", "contrast_list",
    "adam", "tick", "sample", "mark", "sweep", "lengths", "arrange", "top_k", "top_k_of_scores",
    "group_count", "group_total", "group_scan", "group_place", "group_rank",
];

impl Cuda {
    /// The major version of CUDA that the kernels were built with, if they were.
    pub fn built_with() -> Option<i32> {
        env!("KERNELS_CUDA_MAJOR").parse().ok().filter(|&major| major > 0)
    }

    /// The number of GPUs, which is at least one.
    pub fn count() -> Result<usize> {
        let built = Self::built_with().context(
            "the CUDA kernels were not built, as no nvcc was found; build again with scripts/run, or with NVCC set",
        )?;
        // SAFETY: this loads the driver's library, which is made to be loaded. Other calls panic if it is missing.
        ensure!(unsafe { sys::is_culib_present() }, "no NVIDIA driver was found (libcuda)");
        let mut version = 0;
        // SAFETY: the pointer is to a live integer, and this call needs no initialisation.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result().context("the NVIDIA driver does not answer")?;
        ensure!(
            version >= 1000 * built,
            "the NVIDIA driver is too old: it runs CUDA {}.{}, and the kernels were built with CUDA {built}; \
             update it, or build again with an older nvcc (12 or later)",
            version / 1000,
            version % 1000 / 10
        );
        match result::init().and_then(|()| result::device::get_count()) {
            Ok(0) | Err(result::DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => {
                bail!("the NVIDIA driver sees no GPU")
            }
            count => Ok(count.context("the NVIDIA driver did not start")? as usize),
        }
    }

    /// Opens the GPU with this number, and loads the kernels.
    pub fn open(ordinal: usize) -> Result<Self> {
        let count = Self::count()?;
        ensure!(ordinal < count, "there is no GPU {ordinal}: the driver sees {count}");
        let context = CudaContext::new(ordinal).with_context(|| format!("cannot open GPU {ordinal}"))?;
        // SAFETY: all work goes through the one stream below, so nothing needs events; they would break capture.
        unsafe { context.disable_event_tracking() };
        let (name, (major, minor)) = (context.name()?, context.compute_capability()?);
        ensure!(major >= 8, "the {name} is too old: it has compute capability {major}.{minor}, and 8.0 is needed");

        let module = context.load_module(Ptx::from_binary(FATBIN.to_vec())).context("cannot load the CUDA kernels")?;
        let variants = [Precision::Mixed, Precision::F32]
            .into_iter()
            .flat_map(|precision| PAIRED.map(|kernel| super::launch::variant(kernel, Layout { dim: 1, precision })));
        let kernels = variants
            .chain(SINGLE.map(String::from))
            .map(|kernel| {
                Ok((kernel.clone(), module.load_function(&kernel).with_context(|| format!("no kernel `{kernel}`"))?))
            })
            .collect::<Result<_>>()?;
        Ok(Self { name, stream: context.new_stream()?, kernels })
    }
}
