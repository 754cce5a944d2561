//! The inverse of a large positive definite matrix, by block Gauss-Jordan elimination. Sums have a fixed order.

use anyhow::{Context, Result};
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Cpu;
use super::matrix::{Floats, Left, Shape, multiply};

/// The side of a block. The matrix's own is a multiple of it.
pub const SIDE: usize = 64;

/// Inverts a symmetric `matrix` in place. Only the blocks on and below the diagonal are worked on, and then mirrored.
pub fn invert(cpu: &Cpu, matrix: &mut [f32], size: usize) -> Result<()> {
    let (mut column, mut scaled) = (Floats::zeros(size * SIDE), Floats::zeros(size * SIDE));
    for first in (0..size).step_by(SIDE) {
        // The sweep operator keeps the matrix symmetric, and ends in the negative of the inverse.
        column.par_chunks_mut(SIDE).enumerate().with_min_len(SIDE).for_each(|(row, values)| {
            let place = |at: usize| if row < first { (first + at) * size + row } else { row * size + first + at };
            values.iter_mut().enumerate().for_each(|(at, value)| *value = matrix[place(at)]);
        });
        let pivot = DMatrix::from_fn(SIDE, SIDE, |row, at| f64::from(column[(first + row) * SIDE + at]));
        let pivot = pivot.cholesky().context("the matrix is not positive definite")?.inverse().cast::<f32>();
        scaled.par_chunks_mut(SIDE * SIDE).zip(column.par_chunks_mut(SIDE * SIDE)).for_each(|(scaled, column)| {
            scaled.fill(0.0);
            let shape = Shape { rows: SIDE, depth: SIDE, columns: SIDE };
            multiply(cpu, shape, Left::Plain(column, SIDE), (pivot.as_slice(), SIDE), (scaled, SIDE));
            column.iter_mut().for_each(|value| *value = -*value);
        });
        // A step that is no power of two keeps the rows from sharing cache sets.
        let across = Floats::transpose(&column, size, SIDE, size + 16);
        matrix.par_chunks_mut(SIDE * size).zip(scaled.par_chunks(SIDE * SIDE)).enumerate().with_max_len(1).for_each(
            |(n, (rows, left))| {
                let shape = Shape { rows: SIDE, depth: SIDE, columns: (n + 1) * SIDE };
                if n * SIDE != first {
                    multiply(cpu, shape, Left::Plain(left, SIDE), (&across, size + 16), (rows, size));
                }
                for (at, row) in rows.chunks_mut(size).enumerate() {
                    if n * SIDE > first {
                        row[first..first + SIDE].copy_from_slice(&left[at * SIDE..][..SIDE]);
                    } else if n * SIDE == first {
                        (0..first).for_each(|column| row[column] = scaled[column * SIDE + at]);
                        (0..SIDE).for_each(|column| row[first + column] = -pivot[(at, column)]);
                    }
                }
            },
        );
    }
    // Each row is cut at the diagonal, so that the upper parts can be written while the lower are read.
    let halves = matrix.chunks_mut(size.max(1)).enumerate().map(|(row, values)| values.split_at_mut(row + 1));
    let (mut lower, mut upper): (Vec<_>, Vec<_>) = halves.unzip();
    lower.par_iter_mut().for_each(|row| row.iter_mut().for_each(|value| *value = -*value));
    upper.par_chunks_mut(16).enumerate().for_each(|(n, rows)| {
        for (column, source) in lower.iter().enumerate().skip(16 * n + 1) {
            (16 * n..column).zip(&mut *rows).for_each(|(row, values)| values[column - row - 1] = source[row]);
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_product_with_the_inverse_is_the_identity() {
        let size = 3 * SIDE;
        let factor =
            DMatrix::from_fn(size, size, |row, column| crate::random::unit(1, (row * size + column) as u32) - 0.5);
        let matrix = &factor * factor.transpose() + DMatrix::identity(size, size) * 5.0;
        for cpu in Cpu::all() {
            let mut inverse = matrix.clone();
            invert(&cpu, inverse.as_mut_slice(), size).unwrap();
            // The condition number is about 15, and each sum has 192 terms in f32.
            assert!((&matrix * inverse - DMatrix::identity(size, size)).iter().all(|error| error.abs() < 1e-4));
        }
    }
}
