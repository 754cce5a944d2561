//! A layer with weights. A thread unpacks a tile of nodes into f32 features, multiplies, and packs the result, so no
//! nodes × features matrix exists.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::Cpu;
use super::matrix::{Floats, Left, Shape, multiply};
use super::simd::{Block, Codec, with_codec};
use crate::backend::{Dense, DenseGradients, Form, Rows};

/// The nodes in a tile.
const TILE: usize = 32;
/// The nodes that a thread takes at a time in the forward pass.
const RUN: usize = 16 * TILE;

/// Writes the features of `count` nodes from `first` on, without the ones that multiply the biases.
#[inline(always)]
fn unpack<C: Codec>(codec: C, layer: &Dense<'_, Cpu>, first: usize, count: usize, features: &mut [f32]) {
    let ([a, b], roots, blocks) = (layer.inputs.map(|rows| &*rows.words), &**layer.roots, codec.blocks());
    for (n, node) in (first..first + count).enumerate() {
        for block in 0..blocks {
            let (own, at) = (codec.load(codec.row(a, node), block) * roots[node], n * layer.form.inputs() * blocks);
            own.store(features, at + block);
            if layer.form != Form::Single {
                let other = codec.load(codec.row(b, node), block) * roots[node];
                if layer.form == Form::Gated { own * other } else { other }.store(features, at + blocks + block);
            }
        }
    }
}

/// `values` where `signs` is positive, and `leak × values` elsewhere.
#[inline(always)]
fn leaky<S: Simd>(signs: Block<S>, values: Block<S>, leak: f32) -> Block<S> {
    #[inline(always)]
    fn lanes<S: Simd>(signs: f32x16<S>, values: f32x16<S>, leak: f32) -> f32x16<S> {
        signs.simd_gt(0.0).select(values, values * leak)
    }
    Block(lanes(signs.0, values.0, leak), lanes(signs.1, values.1, leak))
}

pub fn dense(cpu: &Cpu, layer: &Dense<'_, Cpu>, out: &mut Rows<Cpu>) {
    let (layout, stride) = (out.layout, out.layout.stride());
    let depth = layer.form.inputs() * stride;
    let (weights, biases) = layer.weights[layer.first_weight..][..layer.form.len(layout)].split_at(depth * stride);
    let bias: Vec<f32> = (0..stride).map(|column| biases[column..].iter().step_by(stride).sum()).collect();
    let tiles = || (Floats::zeros(TILE * depth), Floats::zeros(TILE * stride));
    out.words.par_chunks_mut(RUN * layout.words()).enumerate().for_each_init(tiles, |(features, sums), (run, out)| {
        let (features, sums) = (&mut **features, &mut **sums);
        with_codec!(cpu, layout, codec => for (tile, out) in out.chunks_mut(TILE * codec.words()).enumerate() {
            let (first, count) = (run * RUN + tile * TILE, out.len() / codec.words());
            unpack(codec, layer, first, count, features);
            sums.fill(0.0);
            let shape = Shape { rows: TILE, depth, columns: stride };
            multiply(cpu, shape, Left::Plain(features, depth), (weights, stride), (sums, stride));
            for (n, root) in layer.roots[first..first + count].iter().enumerate() {
                for block in 0..codec.blocks() {
                    let at = n * codec.blocks() + block;
                    let sum = Block::load(codec.simd(), sums, at) + Block::load(codec.simd(), &bias, block);
                    codec.store(out, at, leaky(sum, sum, layer.leak) * (1.0 / root));
                }
            }
        })
    });
}

pub fn dense_backward(cpu: &Cpu, layer: &Dense<'_, Cpu>, gradients: DenseGradients<'_, Cpu>) {
    let DenseGradients { output, on_output, on_first, on_second, on_weights, partials } = gradients;
    let (layout, stride, run) = (output.layout, output.layout.stride(), partials.run);
    let (depth, len, runs) = (layer.form.inputs() * stride, layer.form.len(layout), output.count.div_ceil(run));
    let transposed = Floats::transpose(&layer.weights[layer.first_weight..], depth, stride, depth);
    let mut on_second: Vec<_> =
        on_second.into_iter().flat_map(|rows| rows.words.chunks_mut(run * layout.words())).collect();
    on_second.resize_with(runs, Default::default);

    let sinks = (on_first.words.par_chunks_mut(run * layout.words()), on_second, partials.sums.par_chunks_mut(len));
    let tiles = || [depth, stride, depth].map(|width| Floats::zeros(TILE * width));
    sinks.into_par_iter().enumerate().for_each_init(tiles, |tiles, (number, (on_first, on_second, partial))| {
        let [features, on_sums, on_features] = tiles.each_mut().map(|tile| &mut **tile);
        partial.fill(0.0);
        let (on_blocks, on_biases) = partial.split_at_mut(depth * stride);
        with_codec!(cpu, layout, codec => for start in (0..on_first.len() / codec.words()).step_by(TILE) {
            let (simd, blocks, first) = (codec.simd(), codec.blocks(), number * run + start);
            let count = TILE.min(output.count - first);
            unpack(codec, layer, first, count, features);
            for block in 0..blocks {
                let mut total = Block::load(simd, on_biases, block);
                for n in 0..count {
                    let at = (first + n) * blocks + block;
                    let on_sum = leaky(codec.load(&output.words, at), codec.load(&on_output.words, at), layer.leak);
                    on_sum.store(on_sums, n * blocks + block);
                    total = total + on_sum;
                }
                for bias in 0..layer.form.biases() {
                    total.store(on_biases, bias * blocks + block);
                }
            }
            let shape = Shape { rows: depth, depth: count, columns: stride };
            multiply(cpu, shape, Left::Transposed(features, depth), (on_sums, stride), (on_blocks, stride));
            on_features.fill(0.0);
            let shape = Shape { rows: TILE, depth: stride, columns: depth };
            multiply(cpu, shape, Left::Plain(on_sums, stride), (&transposed, depth), (on_features, depth));

            for (n, &root) in layer.roots[first..first + count].iter().enumerate() {
                for block in 0..blocks {
                    let (at, place) = (n * layer.form.inputs() * blocks + block, (start + n) * blocks + block);
                    let mut on_own = Block::load(simd, on_features, at);
                    if layer.form != Form::Single {
                        let mut on_other = Block::load(simd, on_features, at + blocks);
                        if layer.form == Form::Gated {
                            let other = codec.load(&layer.inputs[1].words, (first + n) * blocks + block) * root;
                            (on_own, on_other) = (on_own + on_other * other, on_other * Block::load(simd, features, at));
                        }
                        codec.store(on_second, place, on_other);
                    }
                    codec.store(on_first, place, on_own * (1.0 / root));
                }
            }
        })
    });

    let partials = &partials.sums[..runs * len];
    on_weights[layer.first_weight..][..len].par_chunks_mut(1024).enumerate().for_each(|(chunk, totals)| {
        totals.fill(0.0);
        for partial in partials.chunks(len) {
            totals.iter_mut().zip(&partial[chunk * 1024..]).for_each(|(total, part)| *total += part);
        }
    });
}
