//! Launches `kernels/contrast.cu`.

use anyhow::Result;

use super::Cuda;
use super::launch::{Grid, Ptr, TILE, arguments, variant};
use crate::backend::Contrast;

arguments!(SideArgs[24] { directions: Ptr, member: u32, first_node: u32, first_key: u32, unused: u32 });
arguments!(ContrastArgs[128] {
    sides: [SideArgs; 2], pairs: Ptr, losses: Ptr, pulls: Ptr, targets: Ptr, distinct: Ptr, factors: Ptr,
    size: u32, group: u32, stride: u32, side: u32, sharpness: f32, scale: f32, q: f32, lambda: f32,
});

pub fn contrast(cuda: &Cuda, op: Contrast<'_, Cuda>) -> Result<()> {
    let Contrast { batch, sides, group, weight, temperature, rince, losses, pulls, targets, first, scratch } = op;
    let (layout, sharpness) = (pulls.layout, 1.0 / temperature);
    let [q, lambda] = rince.unwrap_or([0.0, 1.0]);
    let args = ContrastArgs {
        sides: sides.map(|side| SideArgs {
            directions: side.directions.words.ptr(),
            member: side.member as u32,
            first_node: side.first_node as u32,
            first_key: side.first_key as u32,
            unused: 0,
        }),
        pairs: batch.pairs.ptr(),
        losses: losses.ptr(),
        pulls: pulls.words.ptr_at(first * layout.words()),
        targets: targets.ptr_at(first),
        distinct: scratch.ptr(),
        factors: scratch.ptr_at(batch.size),
        size: batch.size as u32,
        group: group as u32,
        stride: layout.stride() as u32,
        side: 0,
        sharpness,
        scale: weight * sharpness / batch.size as f32,
        q,
        lambda,
    };
    cuda.launch("contrast_list", Grid::warps(batch.size), args)?;
    let blocks = batch.size.div_ceil(group) * group.div_ceil(TILE);
    let grid = Grid { layers: layout.stride().div_ceil(TILE), ..Grid::blocks(blocks) };
    (0..2).try_for_each(|side| cuda.launch(&variant("contrast", layout), grid, ContrastArgs { side, ..args }))
}
