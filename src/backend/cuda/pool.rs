//! Launches `kernels/pool.cu`.

use anyhow::Result;

use super::launch::{Grid, LayerArgs, Ptr, arguments, variant};
use super::{Buffer, Cuda};
use crate::backend::{Groups, Layers, Rows, Units};

arguments!(PoolArgs[120] { layers: LayerArgs, nodes: Ptr, out: Ptr, count: u32, dim: u32 });
arguments!(NormalizeArgs[112] { layers: LayerArgs, directions: Ptr, inverse_norms: Ptr });
arguments!(NormalizeBackwardArgs[64] {
    directions: Ptr, inverse_norms: Ptr, offsets: Ptr, terms: Ptr, rows: Ptr, out: Ptr,
    items: u32, stride: u32, layers: u32, unused: u32,
});

pub fn pool(cuda: &Cuda, layers: Layers<'_, Cuda>, nodes: &Buffer<u32>, out: &mut Buffer<f32>) -> Result<()> {
    let (count, dim) = (nodes.len as u32, layers.layout().dim as u32);
    let args = PoolArgs { layers: layers.into(), nodes: nodes.ptr(), out: out.ptr(), count, dim };
    cuda.launch(&variant("pool", layers.layout()), Grid::warps(nodes.len), args)
}

pub fn normalize(cuda: &Cuda, layers: Layers<'_, Cuda>, units: &mut Units<Cuda>) -> Result<()> {
    let (directions, inverse_norms) = (units.directions.words.ptr(), units.inverse_norms.ptr());
    let args = NormalizeArgs { layers: layers.into(), directions, inverse_norms };
    cuda.launch(&variant("normalize", layers.layout()), Grid::warps(layers.graph.items), args)
}

pub fn normalize_backward(
    cuda: &Cuda,
    units: &Units<Cuda>,
    groups: &Groups<Cuda>,
    rows: &Rows<Cuda>,
    layers: usize,
    out: &mut Rows<Cuda>,
) -> Result<()> {
    let args = NormalizeBackwardArgs {
        directions: units.directions.words.ptr(),
        inverse_norms: units.inverse_norms.ptr(),
        offsets: groups.offsets.ptr(),
        terms: groups.terms.ptr(),
        rows: rows.words.ptr(),
        out: out.words.ptr(),
        items: out.count as u32,
        stride: out.layout.stride() as u32,
        layers: layers as u32,
        unused: 0,
    };
    cuda.launch(&variant("normalize_backward", out.layout), Grid::warps(out.count), args)
}
