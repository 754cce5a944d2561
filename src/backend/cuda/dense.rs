//! Launches `kernels/dense.cu`.

use anyhow::Result;

use super::Cuda;
use super::launch::{Grid, Ptr, TILE, arguments, optional, variant};
use crate::backend::{Dense, DenseGradients, Form, Rows};

arguments!(DenseArgs[112] {
    roots: Ptr, inputs: [Ptr; 2], weights: Ptr, output: Ptr,
    on_output: Ptr, on_inputs: [Ptr; 2], partials: Ptr, on_weights: Ptr,
    nodes: u32, stride: u32, count: u32, biases: u32, gated: u32, run: u32, runs: u32, leak: f32,
});

/// What both passes take, and a block for each tile of the output.
fn prepare(layer: &Dense<'_, Cuda>, output: &Rows<Cuda>) -> (DenseArgs, Grid) {
    let args = DenseArgs {
        roots: layer.roots.ptr(),
        inputs: layer.inputs.map(|rows| rows.words.ptr()),
        weights: layer.weights.ptr_at(layer.first_weight),
        output: output.words.ptr(),
        nodes: output.count as u32,
        stride: output.layout.stride() as u32,
        count: layer.form.inputs() as u32,
        biases: layer.form.biases() as u32,
        gated: (layer.form == Form::Gated).into(),
        leak: layer.leak,
        ..bytemuck::Zeroable::zeroed()
    };
    (args, Grid { layers: output.layout.stride().div_ceil(TILE), ..Grid::blocks(output.count.div_ceil(TILE)) })
}

pub fn dense(cuda: &Cuda, layer: &Dense<'_, Cuda>, out: &mut Rows<Cuda>) -> Result<()> {
    let (args, grid) = prepare(layer, out);
    cuda.launch(&variant("dense", out.layout), grid, args)
}

pub fn dense_backward(cuda: &Cuda, layer: &Dense<'_, Cuda>, gradients: DenseGradients<'_, Cuda>) -> Result<()> {
    let DenseGradients { output, on_output, on_first, on_second, on_weights, partials } = gradients;
    let ((args, grid), layout, runs) = (prepare(layer, output), output.layout, output.count.div_ceil(partials.run));
    let args = DenseArgs {
        on_output: on_output.words.ptr(),
        on_inputs: [on_first.words.ptr(), optional(on_second.map(|rows| &rows.words))],
        partials: partials.sums.ptr(),
        on_weights: on_weights.ptr_at(layer.first_weight),
        run: partials.run as u32,
        runs: runs as u32,
        ..args
    };
    cuda.launch(&variant("dense_inputs", layout), grid, args)?;
    let tiles = (layer.form.inputs() * grid.layers + 1) * grid.layers;
    cuda.launch(&variant("dense_weights", layout), Grid { layers: tiles, ..Grid::blocks(runs) }, args)?;
    cuda.launch("dense_total", Grid::threads(layer.form.len(layout)), args)
}
