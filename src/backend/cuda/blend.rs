//! Launches `kernels/blend.cu`.

use anyhow::Result;

use super::Cuda;
use super::launch::{Grid, Ptr, arguments, optional, variant};
use crate::backend::{MAX_LAYERS, Mix, Rows};

arguments!(SquareArgs[24] { input: Ptr, output: Ptr, count: u32, stride: u32 });
arguments!(BlendArgs[176] {
    terms: [Ptr; MAX_LAYERS + 1], roots: Ptr, scales: Ptr, queries: Ptr, items: Ptr, biases: Ptr, scores: Ptr,
    weights: [f32; MAX_LAYERS + 1], depth: u32, count: u32, stride: u32, rooted: u32, dim: u32,
});

pub fn square(cuda: &Cuda, input: &Rows<Cuda>, output: &mut Rows<Cuda>) -> Result<()> {
    let (count, stride) = (input.count as u32, input.layout.stride() as u32);
    let args = SquareArgs { input: input.words.ptr(), output: output.words.ptr(), count, stride };
    cuda.launch(&variant("square", input.layout), Grid::warps(input.count), args)
}

pub fn blend(cuda: &Cuda, op: Mix<'_, Cuda>) -> Result<()> {
    let Mix { terms, roots, weights, rooted, scales, affine, scores } = op;
    let (affine, Rows { count, layout, .. }) = (affine.as_ref(), &terms[0]);
    let args = BlendArgs {
        terms: std::array::from_fn(|term| optional(terms.get(term).map(|rows| &rows.words))),
        roots: roots.ptr(),
        scales: scales.ptr(),
        queries: optional(affine.map(|affine| affine.queries)),
        items: optional(affine.map(|affine| affine.items)),
        biases: optional(affine.map(|affine| affine.biases)),
        scores: scores.ptr(),
        weights: std::array::from_fn(|term| weights.get(term).copied().unwrap_or(0.0)),
        depth: terms.len() as u32,
        count: *count as u32,
        stride: layout.stride() as u32,
        rooted: rooted.into(),
        dim: affine.map_or(0, |affine| affine.dim as u32),
    };
    cuda.launch(&variant("blend", *layout), Grid::warps(*count), args)
}
