//! Launches `kernels/clip.cu`.

use anyhow::Result;

use super::Cuda;
use super::launch::{Grid, LayerArgs, Ptr, arguments, variant};
use crate::backend::Clip;

arguments!(ClipArgs[248] {
    layers: LayerArgs, gradients: LayerArgs, offsets: Ptr, indices: Ptr, reach: Ptr, out: Ptr, limit: f32, unused: u32,
});

pub fn clip(cuda: &Cuda, op: Clip<'_, Cuda>) -> Result<()> {
    let Clip { layers, limit, gradients, reach, out } = op;
    let args = ClipArgs {
        layers: layers.into(),
        gradients: gradients.map_or_else(bytemuck::Zeroable::zeroed, LayerArgs::from),
        offsets: layers.graph.neighbours.offsets.ptr(),
        indices: layers.graph.neighbours.indices.ptr(),
        reach: reach.ptr(),
        out: out.words.ptr(),
        limit,
        unused: 0,
    };
    if gradients.is_none() {
        cuda.launch(&variant("clip_reach", out.layout), Grid::warps(out.count), args)?;
    }
    cuda.launch(&variant("clip", out.layout), Grid::warps(out.count), args)
}
