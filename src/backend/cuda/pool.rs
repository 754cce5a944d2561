//! Launches `kernels/pool.cu`.

use anyhow::Result;

use super::launch::{AddendArgs, Grid, LayerArgs, Ptr, arguments, variant};
use super::{Buffer, Cuda};
use crate::backend::{Addend, Layers, Rows, Units};

arguments!(PoolArgs[136] { layers: LayerArgs, nodes: Ptr, out: Ptr, count: u32, dim: u32, width: u32, unused: u32 });
arguments!(NormalizeArgs[128] { layers: LayerArgs, directions: Ptr, inverse_norms: Ptr, first_node: u32, unused: u32 });
arguments!(NormalizeBackwardArgs[88] {
    directions: Ptr, inverse_norms: Ptr, addend: AddendArgs, out: Ptr, count: u32, stride: u32, divisor: f32, unused: u32,
});

pub fn pool(cuda: &Cuda, layers: Layers<'_, Cuda>, nodes: &Buffer<u32>, out: &mut Buffer<f32>) -> Result<()> {
    let (count, dim, width) = (nodes.len as u32, layers.layout().dim as u32, layers.width() as u32);
    layers.parts().enumerate().try_for_each(|(n, part)| {
        let out = out.ptr_at(n * dim as usize);
        let args = PoolArgs { layers: part.into(), nodes: nodes.ptr(), out, count, dim, width, unused: 0 };
        cuda.launch(&variant("pool", layers.layout()), Grid::warps(nodes.len), args)
    })
}

pub fn normalize(cuda: &Cuda, layers: Layers<'_, Cuda>, units: &mut Units<Cuda>) -> Result<()> {
    let (directions, inverse_norms) = (units.directions.words.ptr(), units.inverse_norms.ptr());
    let first_node = (layers.graph.nodes() - units.directions.count) as u32;
    let args = NormalizeArgs { layers: layers.into(), directions, inverse_norms, first_node, unused: 0 };
    cuda.launch(&variant("normalize", layers.layout()), Grid::warps(units.directions.count), args)
}

pub fn normalize_backward(
    cuda: &Cuda,
    units: &Units<Cuda>,
    addend: Addend<'_, Cuda>,
    divisor: f32,
    out: &mut Rows<Cuda>,
) -> Result<()> {
    let args = NormalizeBackwardArgs {
        directions: units.directions.words.ptr(),
        inverse_norms: units.inverse_norms.ptr(),
        addend: AddendArgs::of(&addend, out.count),
        out: out.words.ptr(),
        count: out.count as u32,
        stride: out.layout.stride() as u32,
        divisor,
        unused: 0,
    };
    cuda.launch(&variant("normalize_backward", out.layout), Grid::warps(out.count), args)
}
