//! How like each of a list of items is to a set of others, by the cosines of their vectors, on one thread.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, u32x16};

use super::Cpu;
use super::matrix::{Floats, Left, Shape, multiply};
use super::simd::exp;

/// The longest list. Its items are the columns of every matrix here, and no column depends on another.
pub const COLUMNS: usize = 128;
/// The others are taken this many at a time.
const ROWS: usize = 64;

/// The items' vectors, with their lengths.
#[derive(Clone, Copy)]
pub struct Directions<'a> {
    pub dim: usize,
    pub vectors: &'a [f32],
    pub lengths: &'a [f32],
}

impl Directions<'_> {
    /// Writes a row of length one for each of `items`.
    #[inline(always)]
    fn gather(&self, items: &[u32], out: &mut [f32]) {
        for (&item, out) in items.iter().zip(out.chunks_exact_mut(self.dim)) {
            let (vector, factor) = (&self.vectors[item as usize * self.dim..], self.lengths[item as usize].recip());
            out.iter_mut().zip(vector).for_each(|(out, value)| *out = value * factor);
        }
    }
}

/// A list, arranged to be compared.
pub struct Columns<'a> {
    all: Directions<'a>,
    items: [u32; COLUMNS],
    directions: Floats,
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
    pub fn new(all: Directions<'a>, list: &[u32]) -> Self {
        let (mut items, mut rows) = ([u32::MAX; COLUMNS], vec![0.0; list.len() * all.dim]);
        items[..list.len()].copy_from_slice(list);
        all.gather(list, &mut rows);
        Self { all, items, directions: Floats::transpose(&rows, list.len(), all.dim, COLUMNS) }
    }

    /// Compares the list with `others`. Each of those has `N` `values`, where `N` is a multiple of 4.
    pub fn compare<const N: usize>(&self, cpu: &Cpu, others: &[u32], values: &[[f32; N]]) -> Similarity {
        let dim = self.all.dim;
        let mut found =
            Similarity { masses: [[0.0; COLUMNS]; 3], nearest: [-1.0; COLUMNS], sums: Floats::zeros(N * COLUMNS) };
        let most = others.len().min(ROWS).next_multiple_of(4);
        let (mut rows, mut cosines) = (Floats::zeros(most * dim), Floats::zeros(most * COLUMNS));
        for (others, values) in others.chunks(ROWS).zip(values.chunks(ROWS)) {
            dispatch!(cpu.level, _simd => self.all.gather(others, &mut rows));
            cosines.fill(0.0);
            let shape = Shape { rows: others.len().next_multiple_of(4), depth: dim, columns: COLUMNS };
            multiply(cpu, shape, Left::Plain(&rows, dim), (&self.directions, COLUMNS), (&mut cosines, COLUMNS));
            dispatch!(cpu.level, simd => self.weigh(simd, others, &mut cosines, &mut found));
            let (shape, values) = (Shape { rows: N, depth: others.len(), columns: COLUMNS }, values.as_flattened());
            if N > 0 {
                multiply(cpu, shape, Left::Transposed(values, N), (&cosines, COLUMNS), (&mut found.sums, COLUMNS));
            }
        }
        found
    }

    /// Adds the cosines to `found`, and turns each into its x².
    #[inline(always)]
    fn weigh<S: Simd>(&self, simd: S, others: &[u32], cosines: &mut [f32], found: &mut Similarity) {
        for first in (0..COLUMNS).step_by(16) {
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
        let lengths: Vec<f32> = (0..count).map(|item| dot(item, item).sqrt() as f32).collect();
        let (list, others): (Vec<u32>, Vec<u32>) = ((0..101).rev().collect(), (20..count).collect());
        let values: Vec<[f32; 4]> = others.iter().map(|&other| [0.0, 1.0, 0.0, other as f32]).collect();
        let columns = Columns::new(Directions { dim, vectors: &vectors, lengths: &lengths }, &list);
        for cpu in Cpu::all() {
            let found = columns.compare(&cpu, &others, &values);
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
                    assert!((f64::from(found) / expected - 1.0).abs() < 2e-5, "{item}: {found} is not {expected}");
                }
            }
        }
    }
}
