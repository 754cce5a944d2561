//! Ranking. A thread takes a run of queries through the catalogue, one panel at a time, and multiplies six queries
//! by the panel in registers. A score leaves the registers only if it could enter its query's list.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use rayon::prelude::*;

use super::Cpu;
#[cfg(target_arch = "x86_64")]
use super::screen::{self, GROUPS, Passed, Rounded, Screen};
use super::simd::lanes;
use crate::backend::{Catalogue, Hit, Lists, PANEL, TopK, Vectors};

/// The queries that share a pass over the catalogue.
const QUERIES: usize = 384;
/// The queries that share a pass over a panel.
const TILE: usize = 6;
/// Most groups of items would pass a screen until this many for each place in a list have been seen.
#[cfg(target_arch = "x86_64")]
const UNSCREENED: usize = 32;

/// A query's best hits so far, as a heap with the worst first. Empty places are the worst of all.
struct Best<'a> {
    heap: &'a mut [Hit],
    excluded: &'a [u32],
}

impl<'a> Best<'a> {
    fn new(heap: &'a mut [Hit], excluded: &'a Lists<Cpu>, query: usize) -> Self {
        heap.fill(Hit::default());
        let Lists { offsets, indices, .. } = excluded;
        Self { heap, excluded: &indices[offsets[query] as usize..offsets[query + 1] as usize] }
    }

    /// The score that an item must reach.
    #[inline(always)]
    fn threshold(&self) -> f32 {
        self.heap[0].score()
    }

    #[inline]
    fn offer(&mut self, item: u32, score: f32) {
        let hit = Hit::new(item, score);
        if hit < self.heap[0] || self.excluded.binary_search(&item).is_ok() {
            return;
        }
        let (mut hole, last) = (0, self.heap.len() - 1);
        while 2 * hole < last {
            let (left, right) = (2 * hole + 1, (2 * hole + 2).min(last));
            let child = std::hint::select_unpredictable(self.heap[right] < self.heap[left], right, left);
            if self.heap[child] > hit {
                break;
            }
            self.heap[hole] = self.heap[child];
            hole = child;
        }
        self.heap[hole] = hit;
    }

    fn finish(self) {
        self.heap.sort_unstable_by(|a, b| b.cmp(a));
    }
}

struct Query<'a> {
    vector: &'a [f32],
    norm: f32,
    best: Best<'a>,
    #[cfg(target_arch = "x86_64")]
    rounded: Rounded,
}

pub fn top_k(cpu: &Cpu, queries: &Vectors<Cpu>, catalogue: &Catalogue<Cpu>, op: TopK<'_, Cpu>) {
    let (TopK { excluded, k, hits }, dim) = (op, catalogue.dim);
    let (queries, lengths) = (&queries.values, &queries.lengths);
    let run = excluded.rows.div_ceil(rayon::current_num_threads()).clamp(1, QUERIES);
    hits.par_chunks_mut(run * k).zip(queries.par_chunks(run * dim)).enumerate().for_each(|(chunk, (hits, queries))| {
        let lists = hits.chunks_mut(k).zip(queries.chunks(dim)).enumerate();
        let mut open: Vec<_> = lists
            .map(|(n, (heap, vector))| Query {
                vector,
                norm: lengths[chunk * run + n],
                best: Best::new(heap, excluded, chunk * run + n),
                #[cfg(target_arch = "x86_64")]
                rounded: Rounded::new(vector, lengths[chunk * run + n], cpu.level.as_avx512().is_none()),
            })
            .collect();
        let all = Vec::from_iter(0..open.len());
        #[cfg(target_arch = "x86_64")]
        let (mut screen, mut chosen) = (Screen::default(), [[0; QUERIES]; GROUPS]);
        let panels = catalogue.panels.chunks(dim * PANEL).zip(catalogue.items.chunks(PANEL));
        for (n, ((panel, items), &bound)) in panels.zip(&*catalogue.bounds).enumerate() {
            if n % 4 == 0 {
                open.extract_if(.., |query| query.norm * bound < query.best.threshold())
                    .for_each(|query| query.best.finish());
            }
            #[cfg(target_arch = "x86_64")]
            if open.len() >= 2 * TILE
                && n * PANEL >= UNSCREENED * k
                && let Some(counts) = promising(cpu, &mut screen, (panel, bound), &open, &mut chosen)
            {
                dispatch!(cpu.level, simd => for (group, (chosen, count)) in chosen.iter().zip(counts).enumerate() {
                    for tile in chosen[..count].chunks(TILE) {
                        multiply::<_, 1, TILE>(simd, &mut open, tile, (panel, items), 16 * group);
                    }
                });
                continue;
            }
            // Only AVX-512 has the registers for a whole tile's sums with a whole panel.
            dispatch!(cpu.level, simd => for tile in all[..open.len()].chunks(TILE) {
                if tile.len() <= TILE / 2 {
                    for alone in tile.chunks(1) {
                        multiply::<_, 4, 1>(simd, &mut open, alone, (panel, items), 0);
                    }
                } else if lanes(simd) == 16 {
                    multiply::<_, 4, TILE>(simd, &mut open, tile, (panel, items), 0);
                } else {
                    for first in (0..PANEL).step_by(16) {
                        multiply::<_, 1, TILE>(simd, &mut open, tile, (panel, items), first);
                    }
                }
            });
        }
        open.into_iter().for_each(|query| query.best.finish());
    });
}

/// Lists, for each group of a panel's items, the queries whose lists it could enter, and returns their numbers.
/// `None` if the processor cannot screen.
#[cfg(target_arch = "x86_64")]
fn promising(
    cpu: &Cpu,
    screen: &mut Screen,
    (panel, bound): (&[f32], f32),
    open: &[Query<'_>],
    chosen: &mut [[usize; QUERIES]; GROUPS],
) -> Option<[usize; GROUPS]> {
    #[inline(always)]
    fn list(
        screen: &Screen,
        open: &[Query<'_>],
        chosen: &mut [[usize; QUERIES]; GROUPS],
        kernel: impl Fn([&Rounded; TILE], [i32; TILE]) -> Passed,
    ) -> [usize; GROUPS] {
        let mut counts = [0; GROUPS];
        for (tile, first) in open.chunks(TILE).zip((0..).step_by(TILE)) {
            let (mut queries, mut least) = ([&tile[0].rounded; TILE], [0; TILE]);
            for (n, query) in tile.iter().enumerate() {
                (queries[n], least[n]) = (&query.rounded, screen.least(&query.rounded, query.best.threshold()));
            }
            for (&passed, n) in kernel(queries, least)[..tile.len()].iter().zip(first..) {
                for group in 0..GROUPS {
                    chosen[group][counts[group]] = n;
                    counts[group] += (passed >> group & 1) as usize;
                }
            }
        }
        counts
    }
    let (wide, narrow) = (cpu.level.as_avx512(), cpu.level.as_avx2()?);
    Some(dispatch!(cpu.level, simd => {
        screen.load(simd, panel, bound, wide.is_none());
        match wide {
            Some(wide) => list(screen, open, chosen, |queries, least| screen::wide(wide, screen, queries, least)),
            None => list(screen, open, chosen, |queries, least| screen::narrow(narrow, screen, queries, least)),
        }
    }))
}

/// Scores the up to `T` queries that `tile` names against `16 × N` items of a panel, from the `first` on.
#[inline(always)]
fn multiply<S: Simd, const N: usize, const T: usize>(
    simd: S,
    open: &mut [Query<'_>],
    tile: &[usize],
    (panel, items): (&[f32], &[u32]),
    first: usize,
) {
    let columns = panel.as_chunks::<PANEL>().0;
    let vectors: [&[f32]; T] = std::array::from_fn(|n| &open[tile[n.min(tile.len() - 1)]].vector[..columns.len()]);
    let mut sums = [[f32x16::splat(simd, 0.0); N]; T];
    for (at, column) in columns.iter().enumerate() {
        for (sums, vector) in sums.iter_mut().zip(vectors) {
            for (n, sum) in sums.iter_mut().enumerate() {
                *sum = f32x16::from_slice(simd, &column[first + 16 * n..][..16]).mul_add(vector[at], *sum);
            }
        }
    }
    let scores = sums;
    for (&query, scores) in tile.iter().zip(&scores) {
        let query = &mut open[query];
        let mut passed = 0;
        for (n, scores) in scores.iter().enumerate() {
            passed |= scores.simd_ge(query.best.threshold()).to_bitmask() << (16 * n);
        }
        while passed != 0 {
            let lane = passed.trailing_zeros() as usize;
            passed &= passed - 1;
            if let Some(&item) = items.get(first + lane) {
                query.best.offer(item, scores[lane / 16][lane % 16]);
            }
        }
    }
}
