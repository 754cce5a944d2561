//! Drawing a batch. A candidate is the r-th item that the user lacks, for a uniform r, so no draw is rejected.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use rayon::prelude::*;

use super::simd::prefetch;
use super::{CHUNK, Cpu};
use crate::backend::{Batch, MAX_CANDIDATES, Sample};
use crate::random;

/// Up to this many seen items, comparing with all of them beats a binary search.
const SHORT_ROW: usize = 192;

pub fn sample(cpu: &Cpu, op: Sample<'_, Cpu>) {
    let Sample { graph, pairs, key, mixup, clock, batch } = op;
    let (size, width, depth) = (batch.size, batch.width, batch.depth);
    let (offsets, indices, pairs) = (&*graph.neighbours.offsets, &*graph.neighbours.indices, &**pairs);
    let (step, steps) = (clock[0].step, (pairs.len() / size) as u64);
    let order_key = random::derive(random::derive(key, 0), step / steps);
    let step_key = random::derive(random::derive(key, 1), step);
    let first = (step % steps) as usize * size;

    let candidates = batch.candidates.par_chunks_mut(CHUNK * width);
    let chunks = (batch.pairs.par_chunks_mut(CHUNK), candidates, batch.alphas.par_chunks_mut(CHUNK * depth));
    chunks.into_par_iter().enumerate().for_each(|(chunk, (drawn, candidates, alphas))| {
        // Separate passes let the cache misses of many samples overlap.
        for (n, pair) in drawn.iter_mut().enumerate() {
            pair[0] = random::shuffled(order_key, (first + chunk * CHUNK + n) as u32, pairs.len() as u32);
        }
        drawn.iter_mut().for_each(|pair| *pair = pairs[pair[0] as usize]);
        for &[user, _] in &*drawn {
            let row = indices.as_ptr().wrapping_add(offsets[user as usize] as usize);
            (0..4).for_each(|line| prefetch(row.wrapping_add(16 * line)));
        }
        dispatch!(cpu.level, simd => for (n, &[user, _]) in drawn.iter().enumerate() {
            let key = random::derive(step_key, (chunk * CHUNK + n) as u64);
            let seen = &indices[offsets[user as usize] as usize..offsets[user as usize + 1] as usize];
            let candidates = &mut candidates[n * width..][..width];
            let (first_item, unseen) = (graph.users as u32, (graph.items - seen.len()) as u32);
            if width <= 16 {
                draw::<_, 1>(simd, key, seen, first_item, unseen, candidates);
            } else {
                draw::<_, 4>(simd, key, seen, first_item, unseen, candidates);
            }
            for (layer, alpha) in alphas[n * depth..][..depth].iter_mut().enumerate() {
                *alpha = if mixup { random::unit(key, (MAX_CANDIDATES + layer) as u32) } else { 0.0 };
            }
        })
    });
}

/// Draws `16 × N` candidates at a time. `seen[j] − first_item − j` unseen items come before the j-th seen one, so
/// the r-th unseen item is r plus the number of j for which that is at most r.
#[inline(always)]
fn draw<S: Simd, const N: usize>(simd: S, key: u64, seen: &[u32], first_item: u32, unseen: u32, out: &mut [u32]) {
    for (round, out) in out.chunks_mut(16 * N).enumerate() {
        let mut ranks = [[0; 16]; N];
        for (m, rank) in ranks.as_flattened_mut().iter_mut().enumerate() {
            *rank = random::below(key, (round * 16 * N + m) as u32, unseen);
        }
        let mut passed = [[0; 16]; N];
        if seen.len() <= SHORT_ROW {
            let mut counts = [u32x16::splat(simd, 0); N];
            for (j, node) in seen.iter().enumerate() {
                let before = node - first_item - j as u32;
                for (count, ranks) in counts.iter_mut().zip(&ranks) {
                    *count = u32x16::from_slice(simd, ranks).simd_ge(before).select(*count + 1, *count);
                }
            }
            for (passed, count) in passed.iter_mut().zip(counts) {
                *passed = count.into();
            }
        } else {
            let mut span = seen.len() as u32 + 1;
            while span > 1 {
                let half = span / 2;
                for (passed, &rank) in passed.as_flattened_mut()[..out.len()].iter_mut().zip(ranks.as_flattened()) {
                    let j = *passed + half - 1;
                    *passed += half * u32::from(seen[j as usize] - first_item - j <= rank);
                }
                span -= half;
            }
        }
        for ((item, rank), passed) in out.iter_mut().zip(ranks.as_flattened()).zip(passed.as_flattened()) {
            *item = rank + passed;
        }
    }
}

pub fn mark(batch: &Batch<Cpu>, active: &mut [u8]) {
    active.fill(0);
    batch.pairs.iter().for_each(|&[user, _]| active[user as usize] = 1);
}
