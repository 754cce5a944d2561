//! Dot products of a few queries with chosen rows of a matrix, on one thread.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::Cpu;

/// Appends, for each query of `dim` values, its products with those `rows` of `matrix`.
pub fn dots(cpu: &Cpu, queries: &[f32], (matrix, dim): (&[f32], usize), rows: &[u32], out: &mut Vec<f32>) {
    let first = out.len();
    out.resize(first + queries.len() / dim * rows.len(), 0.0);
    dispatch!(cpu.level, simd => for (place, &row) in rows.iter().enumerate() {
        let (blocks, rest) = matrix[row as usize * dim..][..dim].as_chunks::<16>();
        for (n, query) in queries.chunks_exact(dim).enumerate() {
            let (own, own_rest) = query.as_chunks::<16>();
            let mut sum = f32x16::splat(simd, 0.0);
            for (a, b) in blocks.iter().zip(own) {
                sum = f32x16::from_slice(simd, a).mul_add(f32x16::from_slice(simd, b), sum);
            }
            let rest: f32 = rest.iter().zip(own_rest).map(|(a, b)| a * b).sum();
            out[first + n * rows.len() + place] = sum.reduce_sum() + rest;
        }
    });
}
