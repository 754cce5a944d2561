//! How like each of a list of items is to a set of others, by the cosines of their vectors, on one thread.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, i32x4, i32x16, u32x16};

use super::Cpu;
use super::directions::{Directions, Line, STEP, products};
use super::matrix::{Floats, Left, Shape, multiply};
use super::simd::{exp, lanes};

/// The longest list. Its items are the columns of every matrix here, and no column depends on another.
pub const COLUMNS: usize = 128;
/// The others are taken this many at a time.
const ROWS: usize = 64;

/// A list, arranged to be compared.
pub struct Columns<'a> {
    all: &'a Directions,
    items: [u32; COLUMNS],
    /// For each 16 items, a line for each word of a row.
    strips: Vec<Line>,
}

/// With c the cosine of a column's item and another one, and x = exp(5 (c − 1)). No item is compared with itself.
pub struct Similarity {
    /// The sums of x, x² and x⁴ over the others.
    pub masses: [[f32; COLUMNS]; 3],
    /// The largest c, or −1 without others.
    pub nearest: [f32; COLUMNS],
    /// A row for each of the others' values: its sum over them, weighted by x².
    pub sums: Floats,
}

impl<'a> Columns<'a> {
    pub fn new(cpu: &Cpu, all: &'a Directions, list: &[u32]) -> Self {
        let (mut items, words) = ([u32::MAX; COLUMNS], 16 * all.width);
        items[..list.len()].copy_from_slice(list);
        let mut strips = vec![Line::default(); list.len().div_ceil(16) * words];
        dispatch!(cpu.level, simd => for (n, four) in list.chunks(4).enumerate() {
            let row = |n: usize| bytemuck::cast_slice::<_, [i32; 4]>(all.row(four[n.min(four.len() - 1)]));
            let (rows, out) = ([row(0), row(1), row(2), row(3)], &mut strips[n / 4 * words..][..words]);
            for (at, out) in out.chunks_exact_mut(4).enumerate() {
                let load = |n: usize| i32x4::from_slice(simd, &rows[n][at]);
                let ((a, b), (c, d)) = (load(0).interleave(load(2)), load(1).interleave(load(3)));
                let ((first, second), (third, fourth)) = (a.interleave(c), b.interleave(d));
                first.store_slice(&mut out[0].0[n % 4 * 4..][..4]);
                second.store_slice(&mut out[1].0[n % 4 * 4..][..4]);
                third.store_slice(&mut out[2].0[n % 4 * 4..][..4]);
                fourth.store_slice(&mut out[3].0[n % 4 * 4..][..4]);
            }
        });
        Self { all, items, strips }
    }

    /// Compares the list with `others`. Each of those has `N` `values`, where `N` is a multiple of 4.
    pub fn compare<const N: usize>(&self, cpu: &Cpu, others: &[u32], values: &[[f32; N]]) -> Similarity {
        let mut found =
            Similarity { masses: [[0.0; COLUMNS]; 3], nearest: [-1.0; COLUMNS], sums: Floats::zeros(N * COLUMNS) };
        let mut cosines = Floats::zeros(others.len().min(ROWS).next_multiple_of(8) * COLUMNS);
        for (others, values) in others.chunks(ROWS).zip(values.chunks(ROWS)) {
            dispatch!(cpu.level, simd => match lanes(simd) {
                16 => self.cosines::<_, 8>(simd, others, &mut cosines),
                _ => self.cosines::<_, 4>(simd, others, &mut cosines),
            });
            dispatch!(cpu.level, simd => self.weigh(simd, others, &mut cosines, &mut found));
            let (shape, values) = (Shape { rows: N, depth: others.len(), columns: COLUMNS }, values.as_flattened());
            if N > 0 {
                multiply(cpu, shape, Left::Transposed(values, N), (&cosines, COLUMNS), (&mut found.sums, COLUMNS));
            }
        }
        found
    }

    /// Writes a row of cosines for each of `others`, `R` rows at a time.
    #[inline(always)]
    fn cosines<S: Simd, const R: usize>(&self, simd: S, others: &[u32], out: &mut [f32]) {
        let words = 16 * self.all.width;
        for (tile, out) in others.chunks(R).zip(out.chunks_exact_mut(R * COLUMNS)) {
            let mut rows = [&[][..]; R];
            for (n, row) in rows.iter_mut().enumerate() {
                *row = &bytemuck::cast_slice::<_, i32>(self.all.row(tile[n.min(tile.len() - 1)]))[..words];
            }
            for (strip, first) in self.strips.chunks_exact(words).zip((0..).step_by(16)) {
                let mut sums = [i32x16::splat(simd, 0); R];
                for (at, line) in strip[..words].iter().enumerate() {
                    let line = i32x16::from_slice(simd, &line.0);
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum += products(line, i32x16::splat(simd, row[at]));
                    }
                }
                for (sum, out) in sums.into_iter().zip(out.chunks_exact_mut(COLUMNS)) {
                    (sum.to_float::<f32x16<S>>() * STEP).store_slice(&mut out[first..first + 16]);
                }
            }
        }
    }

    /// Adds the cosines to `found`, and turns each into its x².
    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, others: &[u32], cosines: &mut [f32], found: &mut Similarity) {
        for first in (0..self.strips.len() / self.all.width).step_by(16) {
            let (lanes, zero) = (first..first + 16, f32x16::splat(simd, 0.0));
            let items = u32x16::from_slice(simd, &self.items[lanes.clone()]);
            let (mut masses, mut nearest) = ([zero; 3], f32x16::from_slice(simd, &found.nearest[lanes.clone()]));
            for (&other, row) in others.iter().zip(cosines.chunks_exact_mut(COLUMNS)) {
                let (cosine, same) = (f32x16::from_slice(simd, &row[lanes.clone()]), items.simd_eq(other));
                let x = same.select(zero, exp((cosine - 1.0) * 5.0));
                let square = x * x;
                masses = [masses[0] + x, masses[1] + square, square.mul_add(square, masses[2])];
                nearest = same.select(nearest, nearest.max(cosine));
                square.store_slice(&mut row[lanes.clone()]);
            }
            nearest.store_slice(&mut found.nearest[lanes.clone()]);
            for (total, mass) in found.masses.iter_mut().zip(masses) {
                (f32x16::from_slice(simd, &total[lanes.clone()]) + mass).store_slice(&mut total[lanes.clone()]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn every_figure_matches_plain_sums() {
        let (dim, count) = (7, 150);
        let vectors: Vec<f32> = (0..count * dim as u32).map(|at| random::unit(1, at) - 0.5).collect();
        let dot = |a: u32, b: u32| -> f64 {
            (0..dim).map(|at| f64::from(vectors[a as usize * dim + at] * vectors[b as usize * dim + at])).sum()
        };
        let all = Directions::new(&vectors, dim, |row| row.iter().map(|value| value * value).sum::<f32>().sqrt());
        let (list, others): (Vec<u32>, Vec<u32>) = ((0..101).rev().collect(), (20..count).collect());
        let values: Vec<[f32; 4]> = others.iter().map(|&other| [0.0, 1.0, 0.0, other as f32]).collect();
        for cpu in Cpu::all() {
            let found = Columns::new(&cpu, &all, &list).compare(&cpu, &others, &values);
            for (column, &item) in list.iter().enumerate() {
                let rest = others.iter().filter(|&&other| other != item);
                let cosines =
                    rest.map(|&other| (other, dot(item, other) / (dot(item, item) * dot(other, other)).sqrt()));
                let mass = |sharpness: f64| cosines.clone().map(|(_, c)| (sharpness * (c - 1.0)).exp()).sum();
                let weighted = cosines.clone().map(|(other, c)| f64::from(other) * (10.0 * (c - 1.0)).exp()).sum();
                for (found, expected) in [
                    (found.masses[0][column], mass(5.0)),
                    (found.masses[1][column], mass(10.0)),
                    (found.masses[2][column], mass(20.0)),
                    (found.nearest[column], cosines.clone().map(|(_, c)| c).fold(-1.0, f64::max)),
                    (found.sums[COLUMNS + column], mass(10.0)),
                    (found.sums[3 * COLUMNS + column], weighted),
                ] {
                    // A cosine is within 5e-5, and the sharpest mass takes 20 times that.
                    assert!((f64::from(found) / expected - 1.0).abs() < 1e-3, "{item}: {found} is not {expected}");
                }
            }
        }
    }
}
