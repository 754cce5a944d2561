//! Launches `kernels/select.cu`.

use anyhow::Result;

use super::launch::{Grid, LayerArgs, Ptr, arguments, variant};
use super::{Buffer, Cuda};
use crate::backend::{Batch, Layers, Pooling};

arguments!(SelectArgs[144] {
    layers: LayerArgs, pairs: Ptr, candidates: Ptr, winners: Ptr, size: u32, width: u32, joined: u32, unused: u32,
});

pub fn select(cuda: &Cuda, layers: Layers<'_, Cuda>, batch: &Batch<Cuda>, winners: &mut Buffer<u32>) -> Result<()> {
    let args = SelectArgs {
        layers: layers.into(),
        pairs: batch.pairs.ptr(),
        candidates: batch.candidates.ptr(),
        winners: winners.ptr(),
        size: batch.size as u32,
        width: batch.width as u32,
        joined: (layers.pooling == Pooling::Joined).into(),
        unused: 0,
    };
    cuda.launch(&variant("select", layers.layout()), Grid::warps(batch.size), args)
}
