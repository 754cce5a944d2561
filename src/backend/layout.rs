//! How rows of vectors lie in memory. Both back ends use the same layout.

use crate::options::choice;

/// The widest vector that the kernels take.
pub const MAX_DIM: usize = 512;
/// The most layers above layer 0.
pub const MAX_LAYERS: usize = 8;
/// The most candidates for one sample.
pub const MAX_CANDIDATES: usize = 1024;
/// InfoNCE takes its exponentials from a cosine of 1, and under this τ they could vanish in f32.
pub const MIN_TEMPERATURE: f64 = 0.03;
/// Rows are padded with zeros to a multiple of this many columns.
pub const BLOCK: usize = 32;
/// The items in one panel of a [`Catalogue`](super::Catalogue).
pub const PANEL: usize = 64;

choice! {
    /// How propagated layers and their gradients are stored. Parameters and sums are always f32.
    pub enum Precision {
        /// 16-bit layers (bfloat16)
        Mixed = "mixed",
        /// f32 throughout
        F32 = "f32",
    }
}

/// The width and precision of a row.
///
/// At mixed precision a block is 16 words, and word `j` holds columns `j` (low half) and `j + 16` (high half).
/// A shift and a mask then give runs of neighbouring columns, with no shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The columns in use.
    pub dim: usize,
    /// How they are stored.
    pub precision: Precision,
}

impl Layout {
    /// The columns in a row, with padding.
    pub fn stride(self) -> usize {
        self.dim.next_multiple_of(BLOCK)
    }

    /// The 32-bit words in a row.
    pub fn words(self) -> usize {
        match self.precision {
            Precision::Mixed => self.stride() / 2,
            Precision::F32 => self.stride(),
        }
    }
}
