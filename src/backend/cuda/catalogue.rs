//! Launches `kernels/catalogue.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};
use crate::backend::{Catalogue, PANEL};

/// Vectors are padded to a multiple of this many columns; see `kernels/panels.cuh`.
pub const STEP: usize = 16;

arguments!(LengthsArgs[24] { vectors: Ptr, lengths: Ptr, count: u32, dim: u32 });
arguments!(ArrangeArgs[40] { vectors: Ptr, rows: Ptr, bounds: Ptr, panels: Ptr, count: u32, dim: u32 });

pub fn lengths(cuda: &Cuda, vectors: &Buffer<f32>, dim: usize, lengths: &mut Buffer<f32>) -> Result<()> {
    let args =
        LengthsArgs { vectors: vectors.ptr(), lengths: lengths.ptr(), count: lengths.len as u32, dim: dim as u32 };
    cuda.launch("lengths", Grid::warps(lengths.len), args)
}

/// A panel holds each value in 16 bits and in 32.
pub fn panel_words(dim: usize) -> usize {
    3 * PANEL * dim.next_multiple_of(STEP) / 2
}

pub fn arrange(cuda: &Cuda, vectors: &Buffer<f32>, rows: &Buffer<u32>, catalogue: &mut Catalogue<Cuda>) -> Result<()> {
    let (count, dim, bounds, panels) =
        (rows.len as u32, catalogue.dim as u32, catalogue.bounds.ptr(), catalogue.panels.ptr());
    let args = ArrangeArgs { vectors: vectors.ptr(), rows: rows.ptr(), bounds, panels, count, dim };
    cuda.launch("arrange", Grid::warps(rows.len.div_ceil(16)), args)
}
