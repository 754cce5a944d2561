//! Unit vectors in 16-bit integers. They take half the cache of f32, and x86 multiplies them twice as fast. A cosine is
//! off by about 1e-5, and is the same whatever the order of its sum.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, i16x32, i32x16};
use rayon::prelude::*;

use super::Cpu;
use super::simd::prefetch;

/// The length of a vector. Rounding lengthens it too little for a product to overflow.
const ONE: f32 = i16::MAX as f32;
/// The cosine that a product of 1 stands for.
pub(super) const STEP: f32 = 1.0 / (ONE * ONE);

/// 32 columns, two in each word.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Line(pub [i32; 16]);

/// The directions of some vectors, with their lengths.
#[derive(Default)]
pub struct Directions {
    /// One for a vector of zeros.
    pub lengths: Vec<f32>,
    pub(super) lines: Vec<Line>,
    /// The lines in a row.
    pub(super) width: usize,
}

impl Directions {
    /// Of the rows of a matrix, whose `length` is never zero.
    pub fn new(vectors: &[f32], dim: usize, length: impl Fn(&[f32]) -> f32 + Sync) -> Self {
        let (rows, width) = (vectors.len() / dim, dim.div_ceil(32));
        let (mut lengths, mut lines) = (vec![0.0; rows], vec![Line::default(); rows * width]);
        let rows = (vectors.par_chunks(dim), lines.par_chunks_mut(width), &mut lengths);
        rows.into_par_iter().with_min_len(256).for_each(|(vector, row, own)| {
            *own = Some(length(vector)).filter(|&length| length > f32::MIN_POSITIVE).unwrap_or(1.0);
            for (out, value) in bytemuck::cast_slice_mut::<_, i16>(row).iter_mut().zip(vector) {
                // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
                *out = (value / *own * ONE + 12_582_912.0).to_bits() as i16;
            }
        });
        Self { lengths, lines, width }
    }

    #[inline(always)]
    pub(super) fn row(&self, row: u32) -> &[Line] {
        &self.lines[row as usize * self.width..][..self.width]
    }

    /// Starts to fetch the row at a place in a list, if it is that long.
    #[inline(always)]
    pub(super) fn prefetch(&self, rows: &[u32], place: usize) {
        rows.get(place).into_iter().flat_map(|&row| self.row(row)).for_each(|line| prefetch(line));
    }

    /// Appends, for each of the `queries`, its cosines with these `rows`.
    pub fn cosines(&self, cpu: &Cpu, queries: &Self, rows: &[u32], out: &mut Vec<f32>) {
        let first = out.len();
        out.resize(first + queries.lengths.len() * rows.len(), 0.0);
        dispatch!(cpu.level, simd => for (place, &row) in rows.iter().enumerate() {
            self.prefetch(rows, place + 8);
            for (n, query) in queries.lines.chunks_exact(self.width).enumerate() {
                out[first + n * rows.len() + place] = cosine(simd, self.row(row), query);
            }
        });
    }

    /// The cosines of one row with others.
    pub fn between(&self, cpu: &Cpu, row: u32, others: &[u32]) -> Vec<f32> {
        let mut cosines = vec![0.0; others.len()];
        dispatch!(cpu.level, simd => for (out, &other) in cosines.iter_mut().zip(others) {
            *out = cosine(simd, self.row(row), self.row(other));
        });
        cosines
    }
}

#[inline(always)]
fn cosine<S: Simd>(simd: S, a: &[Line], b: &[Line]) -> f32 {
    let mut sums = i32x16::splat(simd, 0);
    for (a, b) in a.iter().zip(b) {
        sums += products(i32x16::from_slice(simd, &a.0), i32x16::from_slice(simd, &b.0));
    }
    sums.reduce_sum() as f32 * STEP
}

/// For each word, the sum of the products of its two columns.
#[inline(always)]
pub(super) fn products<S: Simd>(a: i32x16<S>, b: i32x16<S>) -> i32x16<S> {
    a.token().pairwise_dot_product_i16x32(a.bitcast::<i16x32<S>>(), b.bitcast())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dot(a: &[f32], b: &[f32]) -> f32 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }

    fn length(vector: &[f32]) -> f32 {
        dot(vector, vector).sqrt().max(f32::MIN_POSITIVE)
    }

    #[test]
    fn cosines_are_close_at_any_width_and_scale() {
        for (dim, scale) in [(1, 1.0), (7, 1e-15), (64, 1e12), (512, 1.0)] {
            let drawn = (0..20 * dim as u32).map(|at| scale * (crate::random::unit(1, at) - 0.5));
            let mut vectors: Vec<f32> = drawn.chain(vec![0.0; 2 * dim]).collect();
            vectors[20 * dim] = -scale;
            let (all, rows) = (Directions::new(&vectors, dim, length), Vec::from_iter(0..22));
            let exact = |a: &[f32], b: &[f32]| dot(a, b) / length(a) / length(b);
            let exact = vectors.chunks(dim).flat_map(|a| vectors.chunks(dim).map(move |b| exact(a, b)));
            for cpu in Cpu::all() {
                let mut found = Vec::new();
                all.cosines(&cpu, &all, &rows, &mut found);
                assert!(found.len() == 22 * 22 && found.iter().zip(exact.clone()).all(|(a, b)| (a - b).abs() < 6e-5));
                assert_eq!(all.between(&cpu, 3, &rows), found[3 * 22..4 * 22]);
            }
        }
    }
}
