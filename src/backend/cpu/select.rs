//! Choosing hard negatives. A layer's candidates share one mixing weight, so the best mixed row is the best raw row.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::pool::Stack;
use super::simd::{Codec, dots, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{Batch, Layers, MAX_CANDIDATES};

pub fn select(cpu: &Cpu, layers: Layers<'_, Cpu>, batch: &Batch<Cpu>, winners: &mut [u32]) {
    let stack = Stack::of(layers);
    let candidates = batch.candidates.par_chunks(CHUNK * batch.width);
    let chunks = (batch.pairs.par_chunks(CHUNK), candidates, winners.par_chunks_mut(CHUNK * stack.depth));
    chunks.into_par_iter().for_each(|(pairs, candidates, winners)| {
        if batch.width == 1 {
            winners.chunks_mut(stack.depth).zip(candidates).for_each(|(winners, &only)| winners.fill(only));
        } else {
            with_codec!(cpu, layers.layout(), codec => samples(codec, &stack, pairs, candidates, winners));
        }
    });
}

#[inline(always)]
fn samples<C: Codec>(codec: C, stack: &Stack<'_>, pairs: &[[u32; 2]], candidates: &[u32], winners: &mut [u32]) {
    let width = candidates.len() / pairs.len();
    let (mut query, mut roots) = (codec.vector(), [0.0; MAX_CANDIDATES]);
    // Spare lanes score 0 × 0 − ∞.
    let mut spare = [0.0; MAX_CANDIDATES];
    spare[width..].fill(f32::NEG_INFINITY);
    let first_item = stack.users * codec.words();

    for (n, winners) in winners.chunks_mut(stack.depth).enumerate() {
        let following = (n + 1).min(pairs.len() - 1);
        stack.prefetch(codec, pairs[following][0] as usize);
        stack.pooled(codec, pairs[n][0] as usize, &mut query);
        let own = &candidates[n * width..][..width];
        for (root, &item) in roots.iter_mut().zip(own) {
            *root = stack.roots[stack.users + item as usize];
        }
        for (layer, winner) in winners.iter_mut().enumerate() {
            let (next_layer, next) = if layer + 1 < stack.depth { (layer + 1, n) } else { (0, following) };
            let (rows, next_rows) = (&stack.rows[layer][first_item..], &stack.rows[next_layer][first_item..]);
            let next = &candidates[next * width..][..width];
            let (mut best, mut slot) = (f32::NEG_INFINITY, 0);
            for at in (0..width).step_by(16) {
                let scores = dots(codec, &query, (rows, &own[at..]), (next_rows, &next[at..])).mul_add(
                    f32x16::from_slice(codec.simd(), &roots[at..at + 16]),
                    f32x16::from_slice(codec.simd(), &spare[at..at + 16]),
                );
                let top = scores.reduce_max();
                let first = at + scores.simd_eq(top).to_bitmask().trailing_zeros() as usize;
                (best, slot) = std::hint::select_unpredictable(top > best, (top, first), (best, slot));
            }
            // Scores that are NaN name no lane; the loss reports them.
            *winner = own[slot.min(width - 1)];
        }
    }
}
