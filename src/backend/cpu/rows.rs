//! Ways of reading rows that several operations share.

use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::Cpu;
use super::simd::{Block, Codec, Vector, prefetch_onward};
use crate::backend::{Addend, Term};

/// How far ahead to fetch rows: far enough for main memory's latency, and near enough to stay in L1.
pub const AHEAD_WORDS: usize = 2560;
/// The same for terms, which come far more slowly than edges.
const AHEAD_TERMS: usize = 24;

/// Adds blocks `first..first + N` of `rows`, and fetches those of `coming`.
#[inline(always)]
pub fn add_rows<C: Codec, const N: usize>(
    codec: C,
    input: &[u32],
    rows: &[u32],
    coming: &[u32],
    first: usize,
    sums: &mut [Block<C::S>; N],
) {
    let input = &input[first * C::WORDS..];
    // With 16 registers, the rows of an unrolled loop would be spilled.
    if <C::S as Simd>::f32s::LEN == 8 {
        // Half of the sums go to the units that multiply, which would be idle. A product with one is exact.
        let one = std::hint::black_box(1.0);
        for (&row, &coming) in rows.iter().zip(coming) {
            for (sum, Block(low, high)) in sums.iter_mut().zip(fetch::<C, N>(codec, input, row, coming)) {
                *sum = Block(low.mul_add(one, sum.0), sum.1 + high);
            }
        }
        return prefetch_onward(coming.as_ptr_range().end);
    }
    let ((fours, rest), (coming, coming_rest)) = (rows.as_chunks::<4>(), coming.as_chunks::<4>());
    for (four, coming) in fours.iter().zip(coming) {
        prefetch_onward(coming.as_ptr());
        for (&row, &coming) in four.iter().zip(coming) {
            add_row(codec, input, row, coming, sums);
        }
    }
    for (&row, &coming) in rest.iter().zip(coming_rest) {
        add_row(codec, input, row, coming, sums);
    }
}

#[inline(always)]
fn add_row<C: Codec, const N: usize>(codec: C, input: &[u32], row: u32, coming: u32, sums: &mut [Block<C::S>; N]) {
    for (sum, block) in sums.iter_mut().zip(fetch::<C, N>(codec, input, row, coming)) {
        *sum = *sum + block;
    }
}

/// The first `N` blocks of a row. It starts to fetch those of `coming`.
#[inline(always)]
fn fetch<C: Codec, const N: usize>(codec: C, input: &[u32], row: u32, coming: u32) -> [Block<C::S>; N] {
    codec.prefetch_blocks::<N>(input, coming as usize, 0);
    let (start, mut blocks) = (row as usize * codec.words(), [Block::zero(codec.simd()); N]);
    let row = &input[start..start + N * C::WORDS];
    for (n, block) in blocks.iter_mut().enumerate() {
        *block = codec.load(row, n);
    }
    blocks
}

/// Adds a term's weight times blocks `first..first + N` of its row.
#[inline(always)]
pub fn add_term<C: Codec, const N: usize>(
    codec: C,
    rows: &[u32],
    term: Term,
    first: usize,
    sums: &mut [Block<C::S>; N],
) {
    let row = codec.row(rows, term.source as usize);
    for (block, sum) in sums.iter_mut().enumerate() {
        *sum = sum.plus(term.weight, codec.load(row, first + block));
    }
}

/// Adds `terms[range]`, and fetches the rows of the terms that follow them.
#[inline(always)]
fn add_listed<C: Codec, const N: usize>(
    codec: C,
    rows: &[u32],
    terms: &[Term],
    range: Range<usize>,
    first: usize,
    sums: &mut [Block<C::S>; N],
) {
    let coming = terms.get(range.start + AHEAD_TERMS..range.end + AHEAD_TERMS).unwrap_or(&terms[range.clone()]);
    for (&term, coming) in terms[range].iter().zip(coming) {
        prefetch_onward(coming);
        codec.prefetch_blocks::<N>(rows, coming.source as usize, first);
        add_term(codec, rows, term, first, sums);
    }
}

/// An [`Addend`] as plain slices. An absent part is empty.
pub struct Parts<'a> {
    offsets: &'a [u32],
    terms: &'a [Term],
    rows: &'a [u32],
    /// Each matrix, with its first node.
    dense: [(&'a [u32], usize); 2],
}

impl<'a> Parts<'a> {
    pub fn of(addend: &Addend<'a, Cpu>, nodes: usize) -> Self {
        let listed = addend.listed.as_ref();
        Self {
            offsets: listed.map_or(&[], |listed| &listed.groups.offsets[listed.first_key..]),
            terms: listed.map_or(&[], |listed| &listed.groups.terms),
            rows: listed.map_or(&[], |listed| &listed.rows.words),
            dense: addend.dense.map(|rows| rows.map_or((&[][..], nodes), |rows| (&rows.words, nodes - rows.count))),
        }
    }

    /// Adds blocks `first..first + N` of a node's row.
    #[inline(always)]
    pub fn add<C: Codec, const N: usize>(&self, codec: C, node: usize, first: usize, sums: &mut [Block<C::S>; N]) {
        if !self.offsets.is_empty() {
            let terms = self.offsets[node] as usize..self.offsets[node + 1] as usize;
            add_listed(codec, self.rows, self.terms, terms, first, sums);
        }
        for &(rows, start) in &self.dense {
            if node >= start {
                add_term(codec, rows, Term { source: (node - start) as u32, weight: 1.0 }, first, sums);
            }
        }
    }
}

/// The dot products of `query` with up to 16 of `rows`, each times `factor(row)`; spare lanes are zero. Meanwhile it
/// fetches rows `next`, so that a later call finds them in cache.
#[inline(always)]
pub fn dots<C: Codec>(
    codec: C,
    query: &Vector<C::S>,
    rows: &[u32],
    (which, next): (&[u32], &[u32]),
    factor: impl Fn(usize) -> f32,
) -> f32x16<C::S> {
    prefetch_onward(next.as_ptr());
    let mut sums = [codec.splat(0.0); 16];
    for ((sum, &row), &coming) in sums.iter_mut().zip(which).zip(next) {
        codec.prefetch(rows, coming as usize);
        *sum = codec.partial_dot(query, codec.row(rows, row as usize)) * factor(row as usize);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = codec.simd().level().as_avx2().filter(|_| <C::S as Simd>::f32s::LEN == 8) {
        return f32x16::from_slice(codec.simd(), totals(avx2, &sums.map(Into::into)).as_flattened());
    }
    // Each round adds neighbouring lanes of two vectors, so lane n ends as the total of vector n.
    for count in [8, 4, 2, 1] {
        for n in 0..count {
            let (even, odd) = sums[2 * n].deinterleave(sums[2 * n + 1]);
            sums[n] = even + odd;
        }
    }
    sums[0]
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// The sums at the end of [`dots`], in the same order, with few shuffles across the halves of a register.
    #[inline(always)]
    fn totals(simd: Avx2, sums: &[[f32; 16]; 16]) -> [[f32; 8]; 2] {
        use std::arch::x86_64::*;

        use fearless_simd::f32x8;
        let pairs = |a, b| _mm256_add_ps(_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xDD>(a, b));
        let four = |first: usize, half: usize| {
            let row = |n: usize| __m256::from(f32x8::from_slice(simd, &sums[first + n][8 * half..][..8]));
            pairs(pairs(row(0), row(1)), pairs(row(2), row(3)))
        };
        let eight = |first: usize, half: usize| {
            let (a, b) = (four(first, half), four(first + 4, half));
            _mm256_add_ps(_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x31>(a, b))
        };
        let total = |first: usize| f32x8::simd_from(simd, _mm256_add_ps(eight(first, 0), eight(first, 1))).into();
        [total(0), total(8)]
    }
);
