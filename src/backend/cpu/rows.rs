//! Ways of reading rows that several operations share.

use std::ops::Range;

use fearless_simd::f32x8;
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

/// Writes the dot products of `query` with some `rows`, and zeros up to a multiple of 16. Meanwhile it fetches rows
/// `next`, so that a later call finds them in cache.
#[inline(always)]
pub fn dots<C: Codec>(codec: C, query: &Vector<C::S>, rows: &[u32], (which, next): (&[u32], &[u32]), out: &mut [f32]) {
    let mut sums = [f32x8::splat(codec.simd(), 0.0); 64];
    for ((which, next), out) in which.chunks(64).zip(next.chunks(64)).zip(out.chunks_mut(64)) {
        (0..4).for_each(|line| prefetch_onward(next.as_ptr().wrapping_add(16 * line)));
        for ((sum, &row), &coming) in sums.iter_mut().zip(which).zip(next) {
            codec.prefetch(rows, coming as usize);
            let (low, high) = codec.partial_dot(query, codec.row(rows, row as usize)).split();
            *sum = low + high;
        }
        let padded = which.len().next_multiple_of(16);
        sums[which.len()..padded].fill(f32x8::splat(codec.simd(), 0.0));
        for (sums, out) in sums[..padded].as_chunks::<8>().0.iter().zip(out.chunks_exact_mut(8)) {
            totals(sums).store_slice(out);
        }
    }
}

/// The total of each of eight vectors.
#[inline(always)]
fn totals<S: Simd>(sums: &[f32x8<S>; 8]) -> f32x8<S> {
    let halves = |a: f32x8<S>, b: f32x8<S>| a.split().0.combine(b.split().0) + a.split().1.combine(b.split().1);
    // These shuffles stay within the halves of a register.
    let pairs = |a: f32x8<S>, b: f32x8<S>| {
        let (low, high) = (a.split().0.interleave(b.split().0), a.split().1.interleave(b.split().1));
        low.0.combine(high.0) + low.1.combine(high.1)
    };
    let four = |n: usize| pairs(pairs(sums[n], sums[n + 2]), pairs(sums[n + 1], sums[n + 3]));
    halves(four(0), four(4))
}
