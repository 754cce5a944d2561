//! Products of small f32 matrices on one thread. Four rows of the result are summed in registers, while up to
//! 64 × 64 values of the right matrix stay in L1.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::Cpu;

/// The rows that are summed together.
const ROWS: usize = 4;
/// The terms that are summed before the result goes back to memory.
const DEPTH: usize = 64;

/// The left factor, with the distance between its stored rows.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    Plain(&'a [f32], usize),
    Transposed(&'a [f32], usize),
}

/// The sizes of a product. `rows` is a multiple of 4, and `columns` of 32.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

/// Adds `left × right` to `out`. Each matrix comes with the distance between its rows.
pub fn multiply(cpu: &Cpu, shape: Shape, left: Left<'_>, right: (&[f32], usize), out: (&mut [f32], usize)) {
    #[inline(always)]
    fn all<S: Simd>(simd: S, shape: Shape, left: Left<'_>, right: (&[f32], usize), mut out: (&mut [f32], usize)) {
        let mut column = 0;
        while column < shape.columns {
            // Only AVX-512 has the registers for more than 16 columns.
            column += match (S::f32s::LEN, shape.columns - column) {
                (16, 64..) => strip::<S, 4>(simd, shape, column, left, right, &mut out),
                (16, _) => strip::<S, 2>(simd, shape, column, left, right, &mut out),
                _ => strip::<S, 1>(simd, shape, column, left, right, &mut out),
            };
        }
    }
    dispatch!(cpu.level, simd => all(simd, shape, left, right, out));
}

/// The product's `16 N` columns from `column` on. Returns that count.
#[inline(always)]
fn strip<S: Simd, const N: usize>(
    simd: S,
    shape: Shape,
    column: usize,
    left: Left<'_>,
    (right, right_step): (&[f32], usize),
    (out, out_step): &mut (&mut [f32], usize),
) -> usize {
    for first in (0..shape.depth).step_by(DEPTH) {
        let (count, right) = (DEPTH.min(shape.depth - first), &right[first * right_step + column..]);
        for row in (0..shape.rows).step_by(ROWS) {
            let mut sums = [[f32x16::splat(simd, 0.0); N]; ROWS];
            let right = strided(right, right_step, count, 16 * N);
            match left {
                Left::Plain(left, step) => {
                    let rows: [_; ROWS] = std::array::from_fn(|n| &left[(row + n) * step + first..][..count]);
                    for (k, values) in right.enumerate() {
                        add(simd, [rows[0][k], rows[1][k], rows[2][k], rows[3][k]], values, &mut sums);
                    }
                }
                Left::Transposed(left, step) => {
                    for (four, values) in strided(&left[first * step + row..], step, count, ROWS).zip(right) {
                        add(simd, [four[0], four[1], four[2], four[3]], values, &mut sums);
                    }
                }
            }
            for (n, sums) in sums.into_iter().enumerate() {
                let out = &mut out[(row + n) * *out_step + column..][..16 * N];
                for (out, sum) in out.chunks_exact_mut(16).zip(sums) {
                    (f32x16::from_slice(simd, out) + sum).store_slice(out);
                }
            }
        }
    }
    16 * N
}

/// `count` slices of `len` values, `step` apart. One check covers them all, since a check for each would take as long as
/// the sums.
#[inline(always)]
fn strided(values: &[f32], step: usize, count: usize, len: usize) -> impl Iterator<Item = &[f32]> {
    assert!(count > 0 && (count - 1).saturating_mul(step).saturating_add(len) <= values.len());
    // SAFETY: the last slice ends within `values`.
    (0..count).map(move |n| unsafe { values.get_unchecked(n * step..n * step + len) })
}

#[inline(always)]
fn add<S: Simd, const N: usize>(simd: S, factors: [f32; ROWS], row: &[f32], sums: &mut [[f32x16<S>; N]; ROWS]) {
    let row = &row[..16 * N];
    for n in 0..N {
        let values = f32x16::from_slice(simd, &row[16 * n..16 * n + 16]);
        for (sums, factor) in sums.iter_mut().zip(factors) {
            sums[n] = values.mul_add(factor, sums[n]);
        }
    }
}

/// Zeros that start on a cache line, so that no vector straddles two.
pub struct Floats {
    values: Vec<f32>,
    start: usize,
}

impl Floats {
    pub fn zeros(len: usize) -> Self {
        let mut values = vec![0.0; len + 15];
        let start = values.as_ptr().align_offset(64);
        values.truncate(start + len);
        Self { values, start }
    }

    /// The transpose of `rows` × `columns` values, with its own rows `step` apart.
    pub fn transpose(values: &[f32], rows: usize, columns: usize, step: usize) -> Self {
        let mut transposed = Self::zeros(columns * step);
        for first in (0..rows).step_by(16) {
            let band = &values[first * columns..rows.min(first + 16) * columns];
            for (column, out) in transposed.chunks_mut(step).enumerate() {
                out[first..].iter_mut().zip(band.chunks_exact(columns)).for_each(|(out, row)| *out = row[column]);
            }
        }
        transposed
    }
}

impl std::ops::Deref for Floats {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.values[self.start..]
    }
}

impl std::ops::DerefMut for Floats {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..]
    }
}
