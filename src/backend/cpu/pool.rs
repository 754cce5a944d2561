//! Pooling layers, normalising the result, and the gradient of that.

use rayon::prelude::*;

use super::rows::Parts;
use super::simd::{Block, Codec, Vector, for_blocks, prefetch, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{Addend, Layers, MAX_DIM, MAX_LAYERS, Pooling, Rows, Units};

/// [`Layers`] as plain slices.
pub struct Stack<'a> {
    pub users: usize,
    pub roots: &'a [f32],
    pub depth: usize,
    pub first: usize,
    pub divisor: f32,
    pub joined: bool,
    pub rows: [&'a [u32]; MAX_LAYERS + 1],
}

impl<'a> Stack<'a> {
    pub fn of(layers: Layers<'a, Cpu>) -> Self {
        Self {
            users: layers.graph.users,
            roots: &layers.graph.roots,
            depth: layers.rows().len(),
            first: layers.first(),
            divisor: layers.divisor(),
            joined: layers.pooling == Pooling::Joined,
            rows: std::array::from_fn(|layer| layers.rows().get(layer).map_or(&[][..], |&rows| &rows.words)),
        }
    }

    /// One block of one of a node's layers.
    #[inline(always)]
    pub fn layer<C: Codec>(&self, codec: C, layer: usize, node: usize, block: usize) -> Block<C::S> {
        codec.load(codec.row(self.rows[layer], node), block) * self.roots[node]
    }

    /// A node's vector, unless the layers are joined.
    #[inline(always)]
    pub fn pooled<C: Codec>(&self, codec: C, node: usize, out: &mut Vector<C::S>) {
        let factor = self.roots[node] / self.divisor;
        for (block, out) in out[..codec.blocks()].iter_mut().enumerate() {
            let mut sum = Block::zero(codec.simd());
            for rows in &self.rows[self.first..self.depth] {
                sum = sum + codec.load(codec.row(rows, node), block);
            }
            *out = sum * factor;
        }
    }

    /// Starts to fetch all of a node's layers.
    #[inline(always)]
    pub fn prefetch<C: Codec>(&self, codec: C, node: usize) {
        prefetch(self.roots.as_ptr().wrapping_add(node));
        for rows in &self.rows[..self.depth] {
            codec.prefetch(rows, node);
        }
    }
}

/// 1 / |x|, with the floor on the length that PyTorch's cosine has.
#[inline(always)]
pub fn inverse_norm<C: Codec>(codec: C, vector: &Vector<C::S>) -> f32 {
    1.0 / codec.dot(vector, vector).sqrt().max(1e-8)
}

pub fn pool(cpu: &Cpu, layers: Layers<'_, Cpu>, nodes: &[u32], out: &mut [f32]) {
    let (layout, width) = (layers.layout(), layers.width());
    for (part, stack) in layers.parts().map(Stack::of).enumerate() {
        out.par_chunks_mut(CHUNK * width).zip(nodes.par_chunks(CHUNK)).for_each(|(out, nodes)| {
            with_codec!(cpu, layout, codec => {
                let (mut pooled, mut padded) = (codec.vector(), [0.0; MAX_DIM]);
                for (out, &node) in out.chunks_mut(width).zip(nodes) {
                    stack.pooled(codec, node as usize, &mut pooled);
                    for (block, value) in pooled[..codec.blocks()].iter().enumerate() {
                        value.store(&mut padded, block);
                    }
                    out[part * layout.dim..][..layout.dim].copy_from_slice(&padded[..layout.dim]);
                }
            })
        });
    }
}

pub fn normalize(cpu: &Cpu, layers: Layers<'_, Cpu>, units: &mut Units<Cpu>) {
    let (stack, layout) = (Stack::of(layers), layers.layout());
    let first = layers.graph.nodes() - units.directions.count;
    let directions = units.directions.words.par_chunks_mut(CHUNK * layout.words());
    directions.zip(units.inverse_norms.par_chunks_mut(CHUNK)).enumerate().for_each(
        |(chunk, (directions, inverses))| {
            with_codec!(cpu, layout, codec => {
                let mut pooled = codec.vector();
                for (n, inverse) in inverses.iter_mut().enumerate() {
                    stack.pooled(codec, first + chunk * CHUNK + n, &mut pooled);
                    *inverse = inverse_norm(codec, &pooled);
                    for (block, value) in pooled[..codec.blocks()].iter().enumerate() {
                        codec.store(codec.row_mut(directions, n), block, *value * *inverse);
                    }
                }
            })
        },
    );
}

pub fn normalize_backward(cpu: &Cpu, units: &Units<Cpu>, addend: Addend<'_, Cpu>, divisor: f32, out: &mut Rows<Cpu>) {
    let (layout, addend, directions) = (out.layout, Parts::of(&addend, out.count), &*units.directions.words);
    let chunks = out.words.par_chunks_mut(CHUNK * layout.words()).zip(units.inverse_norms.par_chunks(CHUNK));
    chunks.enumerate().for_each(|(chunk, (out, inverses))| {
        with_codec!(cpu, layout, codec => {
            let (mut pull, mut direction) = (codec.vector(), codec.vector());
            for (n, inverse) in inverses.iter().enumerate() {
                let row = chunk * CHUNK + n;
                for_blocks!(codec, first, N => {
                    let mut sums = [Block::zero(codec.simd()); N];
                    addend.add(codec, row, first, &mut sums);
                    pull[first..first + N].copy_from_slice(&sums);
                });
                for (block, direction) in direction[..codec.blocks()].iter_mut().enumerate() {
                    *direction = codec.load(codec.row(directions, row), block);
                }
                let along = codec.dot(&pull, &direction);
                for block in 0..codec.blocks() {
                    let across = pull[block].plus(-along, direction[block]);
                    codec.store(codec.row_mut(out, n), block, across * (inverse / divisor));
                }
            }
        })
    });
}
