//! Drawing a batch. A candidate is the r-th item that the user lacks, for a random r, so no draw is rejected.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use rayon::prelude::*;

use super::simd::prefetch;
use super::{CHUNK, Cpu};
use crate::backend::{Batch, MAX_CANDIDATES, Sample};
use crate::random;

/// Among a sample's draws, the place of its user's and then its item's. Candidates and mixing weights come before.
const USER_DRAW: u32 = 2 * MAX_CANDIDATES as u32;

pub fn sample(cpu: &Cpu, op: Sample<'_, Cpu>) {
    let Sample { graph, pairs, by_user, key, window, mixup, clock, batch } = op;
    let (size, width, depth) = (batch.size, batch.width, batch.depth);
    let (offsets, indices, pairs) = (&*graph.neighbours.offsets, &*graph.neighbours.indices, &**pairs);
    let (step, steps) = (clock[0].step, (pairs.len() / size).max(1) as u64);
    let order_key = random::derive(random::derive(key, 0), step / steps);
    let step_key = random::derive(random::derive(key, 1), step);
    let first = (step % steps) as usize * size;

    let candidates = batch.candidates.par_chunks_mut(CHUNK * width);
    let chunks = (batch.pairs.par_chunks_mut(CHUNK), candidates, batch.alphas.par_chunks_mut(CHUNK * depth));
    chunks.into_par_iter().enumerate().for_each(|(chunk, (drawn, candidates, alphas))| {
        // Separate passes let the cache misses of many samples overlap.
        let key_of = |n: usize| random::derive(step_key, (chunk * CHUNK + n) as u64);
        for (n, pair) in drawn.iter_mut().enumerate() {
            pair[0] = match by_user {
                true => random::below(key_of(n), USER_DRAW, pairs.len() as u32),
                false => random::shuffled(order_key, (first + chunk * CHUNK + n) as u32, pairs.len() as u32),
            };
        }
        drawn.iter_mut().for_each(|pair| *pair = pairs[pair[0] as usize]);
        if by_user {
            for (n, [user, item]) in drawn.iter_mut().enumerate() {
                let (begin, end) = (offsets[*user as usize], offsets[*user as usize + 1]);
                let edge = begin + random::below(key_of(n), USER_DRAW + 1, end - begin);
                *item = indices[edge as usize] - graph.users as u32;
            }
        }
        for &[user, _] in &*drawn {
            let row = indices.as_ptr().wrapping_add(offsets[user as usize] as usize);
            (0..4).for_each(|line| prefetch(row.wrapping_add(16 * line)));
        }
        dispatch!(cpu.level, simd => for (n, &[user, item]) in drawn.iter().enumerate() {
            let key = key_of(n);
            let seen = &indices[offsets[user as usize] as usize..offsets[user as usize + 1] as usize];
            let candidates = &mut candidates[n * width..][..width];
            let unseen = (graph.items - seen.len()) as u32;
            let near = if (chunk * CHUNK + n).is_multiple_of(4) { unseen } else { window.min(unseen) };
            let nearest = item.saturating_sub(near / 2).min(unseen - near);
            for (m, rank) in candidates.iter_mut().enumerate() {
                *rank = nearest + random::below(key, m as u32, near);
            }
            skip_seen(simd, seen, graph.users as u32, candidates);
            for (layer, alpha) in alphas[n * depth..][..depth].iter_mut().enumerate() {
                *alpha = if mixup { random::unit(key, (MAX_CANDIDATES + layer) as u32) } else { 0.0 };
            }
        })
    });
}

/// Turns each r into the r-th unseen item.
///
/// `seen[j] − first_item − j` unseen items come before the j-th seen one, so the r-th unseen item is r plus the number
/// of j for which that is at most r. The search for that number starts and ends with 16 comparisons at once.
#[inline(always)]
fn skip_seen<S: Simd>(simd: S, seen: &[u32], first_item: u32, out: &mut [u32]) {
    let lanes = u32x16::from_fn(simd, |lane| lane as u32);
    let before = |j: usize| seen.get(j).map_or(u32::MAX, |node| node - first_item - j as u32);
    if seen.len() < 16 {
        let all = u32x16::from_fn(simd, before);
        return out.iter_mut().for_each(|rank| *rank += all.simd_le(*rank).to_bitmask().count_ones());
    }
    // 16 pivots cut the row into 17 spans.
    let span = seen.len().div_ceil(17);
    let pivots = u32x16::from_fn(simd, |n| before((n + 1) * span - 1));
    for rank in out {
        let (mut passed, mut left) = (span * pivots.simd_le(*rank).to_bitmask().count_ones() as usize, span);
        while left > 16 {
            passed += left / 2 * usize::from(before(passed + left / 2 - 1) <= *rank);
            left -= left / 2;
        }
        let at = passed.min(seen.len() - 16);
        let window = u32x16::from_slice(simd, &seen[at..at + 16]) - lanes;
        *rank += at as u32 + window.simd_le(*rank + first_item + at as u32).to_bitmask().count_ones();
    }
}

pub fn mark(batch: &Batch<Cpu>, active: &mut [u8]) {
    active.fill(0);
    batch.pairs.iter().for_each(|&[user, _]| active[user as usize] = 1);
}
