//! Launches `kernels/catalogue.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};

arguments!(LengthsArgs[24] { vectors: Ptr, lengths: Ptr, count: u32, dim: u32 });
arguments!(ArrangeArgs[32] { vectors: Ptr, rows: Ptr, panels: Ptr, count: u32, dim: u32 });

pub fn lengths(cuda: &Cuda, vectors: &Buffer<f32>, dim: usize, lengths: &mut Buffer<f32>) -> Result<()> {
    let args =
        LengthsArgs { vectors: vectors.ptr(), lengths: lengths.ptr(), count: lengths.len as u32, dim: dim as u32 };
    cuda.launch("lengths", Grid::warps(lengths.len), args)
}

pub fn arrange(
    cuda: &Cuda,
    vectors: &Buffer<f32>,
    dim: usize,
    rows: &Buffer<u32>,
    panels: &mut Buffer<f32>,
) -> Result<()> {
    let (count, dim) = (rows.len as u32, dim as u32);
    let args = ArrangeArgs { vectors: vectors.ptr(), rows: rows.ptr(), panels: panels.ptr(), count, dim };
    cuda.launch("arrange", Grid::threads(rows.len), args)
}
