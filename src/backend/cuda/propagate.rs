//! Launches `kernels/propagate.cu`.

use std::cmp::Reverse;

use anyhow::{Context, Result};

use super::launch::{AddendArgs, Grid, Ptr, arguments, optional, variant};
use super::{Buffer, Cuda};
use crate::backend::{BLOCK, Backend, Graph, Layout, Memory, Output, Propagate, Rows, Skip};

/// Up to this many edges, a row is one team's work.
const SHORT_ROW: u32 = 64;
/// The most edges that one warp takes.
const PIECE: u32 = 512;

arguments!(Piece[16] { node: u32, index: u32, count: u32, slot: u32 });
arguments!(PropagateArgs[208] {
    offsets: Ptr, indices: Ptr, roots: Ptr, pieces: Ptr, partials: Ptr, arrivals: Ptr,
    input: Ptr, values: Ptr, active_outputs: Ptr, active_inputs: Ptr,
    addend: AddendArgs,
    layer: Ptr, gradient: Ptr, table: [Ptr; 3], clock: Ptr,
    users: u32, nodes: u32, stride: u32, piece_count: u32, short_row: u32, lazy: u32, unscaled: u32, unused: u32,
});
arguments!(ScaleArgs[32] { table: Ptr, roots: Ptr, layer: Ptr, nodes: u32, stride: u32 });

/// A graph's long rows in pieces, longest first, with room to join them.
pub struct Schedule {
    stride: usize,
    pieces: Buffer<Piece>,
    partials: Buffer<f32>,
    arrivals: Buffer<u32>,
}

impl Schedule {
    pub(super) fn new(cuda: &Cuda, offsets: &[u32], layout: Layout) -> Result<Self> {
        let degrees = offsets.windows(2).map(|ends| ends[1] - ends[0]).zip(0..);
        let mut long: Vec<(u32, u32)> = degrees.filter(|&(degree, _)| degree > SHORT_ROW).collect();
        // Rows of one piece keep their order, and with it their locality.
        long.sort_by_key(|&(degree, _)| Reverse(degree.div_ceil(PIECE)));
        let (mut pieces, mut slots) = (Vec::new(), 0);
        for (degree, node) in long {
            let count = degree.div_ceil(PIECE);
            pieces.extend((0..count).map(|index| Piece { node, index, count, slot: slots }));
            slots += if count > 1 { count } else { 0 };
        }
        let (stride, floats) = (layout.stride(), slots as usize * layout.stride());
        Ok(Self {
            stride,
            pieces: cuda.upload(&pieces)?,
            partials: cuda.zeros(floats)?,
            arrivals: cuda.zeros(floats / BLOCK)?,
        })
    }

    pub(super) fn bytes(nodes: usize, edges: usize, layout: Layout) -> u64 {
        let slots = 2 * edges / PIECE as usize;
        let pieces = slots + nodes.min(edges / SHORT_ROW as usize);
        (pieces * size_of::<Piece>() + slots * 4 * (layout.stride() + layout.stride() / BLOCK)) as u64
    }
}

pub fn propagate(cuda: &Cuda, op: Propagate<'_, Cuda>) -> Result<()> {
    let Propagate { graph, layout, input, values, lazy, skip, addend, output } = op;
    let stride = layout.stride();
    let schedule = graph.schedule.as_ref().filter(|schedule| schedule.stride >= stride);
    let schedule = schedule.context("the graph was not filled for rows this wide")?;
    let mut args = PropagateArgs {
        offsets: graph.neighbours.offsets.ptr(),
        indices: graph.neighbours.indices.ptr(),
        roots: graph.roots.ptr(),
        pieces: schedule.pieces.ptr(),
        partials: schedule.partials.ptr(),
        arrivals: schedule.arrivals.ptr(),
        input: optional(input.map(|rows| &rows.words)),
        values: optional(values),
        users: graph.users as u32,
        nodes: graph.nodes() as u32,
        stride: stride as u32,
        piece_count: schedule.pieces.len as u32,
        short_row: SHORT_ROW,
        lazy: lazy.into(),
        addend: AddendArgs::of(&addend, graph.nodes()),
        ..bytemuck::Zeroable::zeroed()
    };
    match skip {
        Skip::None => {}
        Skip::Outputs(active) => args.active_outputs = active.ptr(),
        Skip::Inputs(active) => args.active_inputs = active.ptr(),
    }
    match output {
        Output::Layer(layer) => args.layer = layer.words.ptr(),
        Output::Unscaled(rows) => (args.layer, args.unscaled) = (rows.words.ptr(), 1),
        Output::Gradient(gradient) => args.gradient = gradient.ptr(),
        Output::Adam { table, clock, layer } => {
            (args.table, args.clock, args.layer) = (super::adam::addresses(table), clock.ptr(), layer.words.ptr());
        }
    }
    // As `team_size` in the kernels.
    let team = if stride.is_multiple_of(64) { 8 } else { 4 };
    let warps = schedule.pieces.len + graph.nodes().div_ceil(32 / team);
    cuda.launch(&variant("propagate", layout), Grid { layers: stride / (8 * team), ..Grid::warps(warps) }, args)
}

pub fn scale(cuda: &Cuda, graph: &Graph<Cuda>, table: &Buffer<f32>, layer: &mut Rows<Cuda>) -> Result<()> {
    let (nodes, stride) = (graph.nodes() as u32, layer.layout.stride() as u32);
    let args = ScaleArgs { table: table.ptr(), roots: graph.roots.ptr(), layer: layer.words.ptr(), nodes, stride };
    cuda.launch(&variant("scale", layer.layout), Grid::warps(graph.nodes()), args)
}
