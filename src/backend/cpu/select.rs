//! Choosing hard negatives. A layer's candidates share one mixing weight, so the best mixed row is the best raw row.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::pool::Stack;
use super::rows::dots;
use super::simd::{Codec, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{Batch, Layers, MAX_CANDIDATES};

pub fn select(cpu: &Cpu, layers: Layers<'_, Cpu>, batch: &Batch<Cpu>, winners: &mut [u32]) {
    let stack = Stack::of(layers);
    if batch.width == 1 {
        return winners.chunks_mut(stack.depth).zip(&*batch.candidates).for_each(|(winners, &only)| winners.fill(only));
    }
    // One layer's rows stay in the cache where all layers' would not.
    for layer in 0..stack.depth {
        winners.par_chunks_mut(CHUNK * stack.depth).enumerate().for_each(|(chunk, winners)| {
            with_codec!(cpu, layers.layout(), codec => samples(codec, &stack, layer, batch, chunk * CHUNK, winners));
        });
    }
}

#[inline(always)]
fn samples<C: Codec>(codec: C, stack: &Stack<'_>, layer: usize, batch: &Batch<Cpu>, first: usize, winners: &mut [u32]) {
    let (pairs, candidates, width) = (&*batch.pairs, &*batch.candidates, batch.width);
    let (mut query, roots) = (codec.vector(), &stack.roots[stack.users..]);
    let lanes = f32x16::from_fn(codec.simd(), |lane| lane as f32);
    let rows = &stack.rows[layer][stack.users * codec.words()..];
    let (mut scores, mut factors) = ([0.0; MAX_CANDIDATES], [0.0; MAX_CANDIDATES]);
    for (sample, winners) in (first..).zip(winners.chunks_mut(stack.depth)) {
        let coming = pairs[(sample + 2).min(pairs.len() - 1)][0] as usize;
        stack.prefetch(codec, coming);
        if stack.joined {
            for (block, query) in query[..codec.blocks()].iter_mut().enumerate() {
                *query = stack.layer(codec, layer, pairs[sample][0] as usize, block);
            }
        } else {
            stack.pooled(codec, pairs[sample][0] as usize, &mut query);
        }
        let own = &candidates[sample * width..][..width];
        let next = &candidates[(sample + 1).min(pairs.len() - 1) * width..][..width];
        // In a loop of their own, these reads overlap.
        factors.iter_mut().zip(own).for_each(|(factor, &item)| *factor = roots[item as usize]);
        dots(codec, &query, rows, (own, next), &mut scores);
        let (mut tops, mut slots) = (codec.splat(f32::NEG_INFINITY), codec.splat(0.0));
        for at in (0..width).step_by(16) {
            let load = |values: &[f32]| f32x16::from_slice(codec.simd(), &values[at..at + 16]);
            let (scores, slot) = (load(&scores) * load(&factors), lanes + at as f32);
            let wins = scores.simd_gt(tops) & slot.simd_lt(width as f32);
            (tops, slots) = (wins.select(scores, tops), wins.select(slot, slots));
        }
        // Scores that are NaN leave the first slot; the loss reports them.
        let slot = tops.simd_eq(tops.reduce_max()).select(slots, codec.splat(f32::INFINITY)).reduce_min();
        winners[layer] = own[slot as usize];
    }
}
