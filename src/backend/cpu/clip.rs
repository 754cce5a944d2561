//! GTN's clamp. No value is stored for an edge: the few that can reach the limit are worked out again from their
//! two nodes' layers.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::pool::Stack;
use super::simd::{Block, Codec, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::Clip;

pub fn clip(cpu: &Cpu, op: Clip<'_, Cpu>) {
    let Clip { layers, limit, gradients, reach, out } = op;
    let (stack, gradients, layout) = (Stack::of(layers), gradients.map(Stack::of), layers.layout());
    if gradients.is_none() {
        let last = stack.rows[stack.depth - 1].par_chunks(CHUNK * layout.words());
        reach.par_chunks_mut(CHUNK).zip(last).for_each(|(reach, rows)| {
            with_codec!(cpu, layout, codec => for (reach, row) in reach.iter_mut().zip(rows.chunks(codec.words())) {
                let mut tops = codec.splat(0.0);
                for block in 0..codec.blocks() {
                    let values = codec.load(row, block);
                    tops = tops.max(values.0.abs().max(values.1.abs()));
                }
                *reach = if stack.depth > 1 { *reach } else { 0.0 } + 0.5 * tops.reduce_max();
            })
        });
    }

    // Reaches are not negative, so their bits sort as they do.
    let (reach, farthest) = (&**reach, f32::from_bits(reach.iter().map(|reach| reach.to_bits()).max().unwrap_or(0)));
    let (offsets, indices) = (&*layers.graph.neighbours.offsets, &*layers.graph.neighbours.indices);
    out.words.par_chunks_mut(CHUNK * layout.words()).enumerate().for_each(|(chunk, out)| {
        out.fill(0);
        with_codec!(cpu, layout, codec => for (node, out) in (chunk * CHUNK..).zip(out.chunks_mut(codec.words())) {
            let room = limit - reach[node];
            if farthest < room {
                continue;
            }
            let neighbours = &indices[offsets[node] as usize..offsets[node + 1] as usize];
            for block in 0..codec.blocks() {
                let mut sum = Block::zero(codec.simd());
                for &other in neighbours.iter().filter(|&&other| reach[other as usize] >= room) {
                    sum = sum + edge(codec, &stack, gradients.as_ref(), limit, [node, other as usize], block);
                }
                codec.store(out, block, sum * (1.0 / stack.roots[node]));
            }
        })
    });
}

/// One edge's part of a node's sum.
#[inline(always)]
fn edge<C: Codec>(
    codec: C,
    layers: &Stack<'_>,
    gradients: Option<&Stack<'_>>,
    limit: f32,
    nodes: [usize; 2],
    block: usize,
) -> Block<C::S> {
    let zero = Block::zero(codec.simd());
    let (mut z, mut part, mut open) = (zero, zero, Block(codec.splat(1.0), codec.splat(1.0)));
    for layer in 0..layers.depth {
        let free = z + half_gap(codec, layers.rows[layer], nodes, block);
        z = Block(free.0.max(-limit).min(limit), free.1.max(-limit).min(limit));
        let Some(gradients) = gradients else {
            part = free - z;
            continue;
        };
        if let Some(above) = (layer + gradients.depth).checked_sub(layers.depth) {
            let first = Block(beyond(free.0, limit, open.0), beyond(free.1, limit, open.1));
            (part, open) = (part + first * half_gap(codec, gradients.rows[above], nodes, block), open - first);
        }
    }
    part
}

#[inline(always)]
fn half_gap<C: Codec>(codec: C, rows: &[u32], [own, other]: [usize; 2], block: usize) -> Block<C::S> {
    (codec.load(codec.row(rows, own), block) - codec.load(codec.row(rows, other), block)) * 0.5
}

/// `values` where `free` lies beyond the limit, and zero elsewhere.
#[inline(always)]
fn beyond<S: Simd>(free: f32x16<S>, limit: f32, values: f32x16<S>) -> f32x16<S> {
    free.abs().simd_gt(limit).select(values, f32x16::splat(free.token(), 0.0))
}
