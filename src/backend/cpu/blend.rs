//! Blended scores. A thread takes a run of items, and sums a few of them at a time in registers for 32 queries.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::simd::{Block, Codec, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{BLOCK, Mix, Rows};

/// The items that share a pass over the queries.
const TILE: usize = 4;

pub fn square(cpu: &Cpu, input: &Rows<Cpu>, output: &mut Rows<Cpu>) {
    let (layout, words) = (input.layout, CHUNK * input.layout.words());
    output.words.par_chunks_mut(words).zip(input.words.par_chunks(words)).for_each(|(output, input)| {
        with_codec!(cpu, layout, codec => for block in 0..input.len() / codec.words() * codec.blocks() {
            let Block(low, high) = codec.load(input, block);
            codec.store(output, block, Block(low * low, high * high));
        })
    });
}

/// [`Mix`] as plain slices. An absent part is empty.
struct Job<'a> {
    terms: Vec<&'a [u32]>,
    roots: &'a [f32],
    weights: &'a [f32],
    rooted: bool,
    scales: &'a [f32],
    queries: &'a [f32],
    items: &'a [f32],
    biases: &'a [f32],
    dim: usize,
}

pub fn blend(cpu: &Cpu, op: Mix<'_, Cpu>) {
    let Mix { terms, roots, weights, rooted, scales, affine, scores } = op;
    let (layout, affine) = (terms[0].layout, affine.as_ref());
    let job = Job {
        terms: terms.iter().map(|rows| &*rows.words).collect(),
        roots,
        weights,
        rooted,
        scales,
        queries: affine.map_or(&[], |affine| affine.queries),
        items: affine.map_or(&[], |affine| affine.items),
        biases: affine.map_or(&[], |affine| affine.biases),
        dim: affine.map_or(0, |affine| affine.dim),
    };
    scores.par_chunks_mut(CHUNK * layout.stride()).enumerate().for_each(|(chunk, scores)| {
        with_codec!(cpu, layout, codec => for (n, scores) in scores.chunks_mut(TILE * layout.stride()).enumerate() {
            tile(codec, &job, chunk * CHUNK + n * TILE, scores);
        })
    });
}

/// Fills the rows of `scores`, which are those of the items from `first` on.
#[inline(always)]
fn tile<C: Codec>(codec: C, job: &Job<'_>, first: usize, scores: &mut [f32]) {
    let (simd, width) = (codec.simd(), codec.blocks() * BLOCK);
    let last = first + scores.len() / width - 1;
    let vectors: [&[f32]; TILE] = std::array::from_fn(|n| &job.items[(first + n).min(last) * job.dim..][..job.dim]);
    for block in 0..codec.blocks() {
        let mut dots = [Block::zero(simd); TILE];
        for at in 0..job.dim {
            let queries = Block::load(simd, job.queries, at * codec.blocks() + block);
            for (dot, vector) in dots.iter_mut().zip(vectors) {
                *dot = dot.plus(vector[at], queries);
            }
        }
        let scales = Block::load(simd, job.scales, block);
        for ((scores, dot), item) in scores.chunks_exact_mut(width).zip(dots).zip(first..) {
            let mut sum = Block::zero(simd);
            for (term, (rows, &weight)) in job.terms.iter().zip(job.weights).enumerate() {
                let value = codec.load(codec.row(rows, item), block) * job.roots[item];
                let rooted = job.rooted && term == 0;
                sum = sum.plus(weight, if rooted { Block(value.0.sqrt(), value.1.sqrt()) } else { value });
            }
            let bias = job.biases.get(item).copied().unwrap_or(0.0);
            Block(sum.0.mul_add(scales.0, dot.0 + bias), sum.1.mul_add(scales.1, dot.1 + bias)).store(scores, block);
        }
    }
}
