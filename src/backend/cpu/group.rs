//! A stable counting sort in two passes. Each run of entries is first sorted into buckets of neighbouring targets;
//! each bucket then collects its entries from all runs and sorts them within the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::Cpu;
use super::simd::prefetch;
use crate::backend::{Groups, Term};

const RUN: usize = 1 << 14;
const BUCKETS: usize = 64;

/// The scratch words for `entries` entries: target, source and weight of each, and every run's bucket offsets.
pub fn group_scratch(entries: usize) -> usize {
    3 * entries + entries.div_ceil(RUN) * (BUCKETS + 1)
}

/// The first pass's result.
struct Runs<'a> {
    shift: u32,
    staged: &'a [[u32; 3]],
    starts: &'a [[u32; BUCKETS + 1]],
}

impl Runs<'_> {
    fn bucket(&self, bucket: usize) -> impl Iterator<Item = &[[u32; 3]]> {
        let runs = self.staged.chunks(RUN).zip(self.starts);
        runs.map(move |(run, starts)| &run[starts[bucket] as usize..starts[bucket + 1] as usize])
    }

    fn entries_before(&self, bucket: usize) -> usize {
        self.starts.iter().map(|starts| starts[bucket] as usize).sum()
    }
}

/// Turns counts into the places where each group starts.
fn accumulate(counts: &mut [u32], mut total: u32) {
    for count in counts {
        total += std::mem::replace(count, total);
    }
}

pub fn group(targets: &[u32], groups: &mut Groups<Cpu>) {
    let shift = groups.keys.div_ceil(BUCKETS).next_power_of_two().ilog2();
    let (staged, starts) = groups.scratch[..group_scratch(groups.entries)].split_at_mut(3 * groups.entries);
    let (staged, starts) = (staged.as_chunks_mut::<3>().0, starts.as_chunks_mut::<{ BUCKETS + 1 }>().0);

    let entries = (targets.par_chunks(RUN), groups.sources.par_chunks(RUN), groups.weights.par_chunks(RUN));
    (entries, staged.par_chunks_mut(RUN), &mut *starts).into_par_iter().for_each(
        |((targets, sources, weights), staged, starts)| {
            let mut next = [0; BUCKETS];
            targets.iter().for_each(|target| next[(target >> shift) as usize] += 1);
            accumulate(&mut next, 0);
            // Writing in order first brings the lines in far faster than scattered writes would.
            staged.fill([0; 3]);
            for ((&target, &source), weight) in targets.iter().zip(sources).zip(weights) {
                let place = &mut next[(target >> shift) as usize];
                staged[*place as usize] = [target, source, weight.to_bits()];
                *place += 1;
            }
            starts[0] = 0;
            starts[1..].copy_from_slice(&next);
        },
    );
    let buckets = groups.keys.div_ceil(1 << shift);
    collect(&Runs { shift, staged, starts }, 0..buckets, 0, &mut groups.offsets[1..], &mut groups.terms);
}

/// Sorts `buckets`, whose terms start at `base`. `ends` receives where each of their targets' terms end.
fn collect(runs: &Runs<'_>, buckets: Range<usize>, base: usize, ends: &mut [u32], terms: &mut [Term]) {
    if buckets.len() > 1 {
        let middle = buckets.start.midpoint(buckets.end);
        let split = runs.entries_before(middle);
        let (ends, terms) =
            (ends.split_at_mut((middle - buckets.start) << runs.shift), terms.split_at_mut(split - base));
        rayon::join(
            || collect(runs, buckets.start..middle, base, ends.0, terms.0),
            || collect(runs, middle..buckets.end, split, ends.1, terms.1),
        );
        return;
    }
    let first = buckets.start << runs.shift;
    ends.fill(0);
    runs.bucket(buckets.start).flatten().for_each(|entry| {
        // The same bucket in the next run lies about one run further on.
        prefetch(std::ptr::from_ref(entry).wrapping_add(RUN));
        ends[entry[0] as usize - first] += 1;
    });
    terms.fill(Term { source: 0, weight: 0.0 });
    accumulate(ends, base as u32);
    runs.bucket(buckets.start).flatten().for_each(|&[target, source, weight]| {
        let place = &mut ends[target as usize - first];
        terms[*place as usize - base] = Term { source, weight: f32::from_bits(weight) };
        *place += 1;
    });
}
