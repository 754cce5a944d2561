//! Choosing hard negatives. A layer's candidates share one mixing weight, so the best mixed row is the best raw row.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::pool::Stack;
use super::rows::dots;
use super::simd::{Codec, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{Batch, Layers};

pub fn select(cpu: &Cpu, layers: Layers<'_, Cpu>, batch: &Batch<Cpu>, winners: &mut [u32]) {
    let stack = Stack::of(layers);
    if batch.width == 1 {
        return winners.chunks_mut(stack.depth).zip(&*batch.candidates).for_each(|(winners, &only)| winners.fill(only));
    }
    winners.par_chunks_mut(CHUNK * stack.depth).enumerate().for_each(|(chunk, winners)| {
        with_codec!(cpu, layers.layout(), codec => samples(codec, &stack, batch, chunk * CHUNK, winners));
    });
}

#[inline(always)]
fn samples<C: Codec>(codec: C, stack: &Stack<'_>, batch: &Batch<Cpu>, first: usize, winners: &mut [u32]) {
    let (pairs, candidates, width) = (&*batch.pairs, &*batch.candidates, batch.width);
    let (mut query, roots) = (codec.vector(), &stack.roots[stack.users..]);
    let lanes = f32x16::from_fn(codec.simd(), |lane| lane as f32);
    for (sample, winners) in (first..).zip(winners.chunks_mut(stack.depth)) {
        stack.prefetch(codec, pairs[(sample + 2).min(pairs.len() - 1)][0] as usize);
        stack.pooled(codec, pairs[sample][0] as usize, &mut query);
        let own = &candidates[sample * width..][..width];
        let next = &candidates[(sample + 1).min(pairs.len() - 1) * width..][..width];
        for (layer, (rows, winner)) in stack.rows.iter().zip(winners).enumerate() {
            if stack.joined {
                for (block, query) in query[..codec.blocks()].iter_mut().enumerate() {
                    *query = stack.layer(codec, layer, pairs[sample][0] as usize, block);
                }
            }
            let rows = &rows[stack.users * codec.words()..];
            let (mut best, mut slot) = (f32::NEG_INFINITY, 0);
            for at in (0..width).step_by(16) {
                let scores = dots(codec, &query, rows, (&own[at..], &next[at..]), |item| roots[item]);
                let scores = lanes.simd_lt((width - at) as f32).select(scores, codec.splat(f32::NEG_INFINITY));
                let top = scores.reduce_max();
                let first = at + scores.simd_eq(top).to_bitmask().trailing_zeros() as usize;
                (best, slot) = std::hint::select_unpredictable(top > best, (top, first), (best, slot));
            }
            // Scores that are NaN name no lane; the loss reports them.
            *winner = own[slot.min(width - 1)];
        }
    }
}
