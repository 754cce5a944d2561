//! Launches `kernels/sweep.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};

arguments!(SweepArgs[24] { words: Ptr, sum: Ptr, count: u64 });

pub fn sweep(cuda: &Cuda, words: &Buffer<u32>, passes: usize, sum: &mut Buffer<u32>) -> Result<()> {
    let args = SweepArgs { words: words.ptr(), sum: sum.ptr(), count: words.len as u64 / 4 };
    cuda.launch("sweep", Grid { layers: passes, ..Grid::threads(words.len.div_ceil(64)) }, args)
}
