//! A sparse matrix of weights.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::sums::Sums;
use crate::backend::Hit;
use crate::backend::cpu::prefetch;
use crate::data::Csr;

/// The rows that are made at a time.
const BLOCK: usize = 1 << 13;

/// A weight for each pair of a pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub pattern: Csr,
    pub weights: Vec<f32>,
}

impl Table {
    /// Takes the parts, and checks them.
    pub fn new(pattern: Csr, weights: Vec<f32>) -> Result<Self> {
        ensure!(
            weights.len() == pattern.len() && weights.iter().all(|it| it.abs() < 1e6),
            "a table's weights are unsound"
        );
        Ok(Self { pattern, weights })
    }

    /// Has `row` give the entries of each row, in any order. It is lent zeros to sum in, one for each column.
    pub fn build([rows, columns]: [usize; 2], row: impl Fn(u32, &mut Sums<1>) -> Vec<Hit> + Sync) -> Result<Self> {
        let (mut offsets, mut indices, mut weights) = (vec![0], Vec::new(), Vec::new());
        for first in (0..rows).step_by(BLOCK) {
            let sorted = |sums: &mut Sums<1>, at: usize| {
                sums.reset(columns);
                let mut hits = row(at as u32, sums).to_vec();
                hits.sort_unstable_by_key(|hit| hit.item());
                hits
            };
            let block = (first..rows.min(first + BLOCK)).into_par_iter().with_min_len(64);
            for hits in block.map_init(Sums::default, sorted).collect::<Vec<_>>() {
                indices.extend(hits.iter().map(|hit| hit.item()));
                weights.extend(hits.iter().map(|hit| hit.score()));
                offsets.push(u32::try_from(indices.len())?);
            }
        }
        indices.shrink_to_fit();
        weights.shrink_to_fit();
        Self::new(Csr::from_parts(columns, offsets, indices)?, weights)
    }

    /// The columns and weights of one row.
    #[inline]
    pub fn row(&self, row: u32) -> impl Iterator<Item = (u32, f32)> + Clone {
        let weights = &self.weights[self.pattern.offsets()[row as usize] as usize..];
        self.pattern.row(row as usize).iter().copied().zip(weights.iter().copied())
    }

    /// Starts to fetch a row.
    pub fn prefetch(&self, row: u32) {
        let start = self.pattern.offsets()[row as usize] as usize;
        for line in (0..self.pattern.row(row as usize).len().min(128)).step_by(16) {
            prefetch(&self.pattern.indices()[start + line]);
            prefetch(&self.weights[start + line]);
        }
    }

    pub fn get(&self, row: u32, column: u32) -> f32 {
        self.pattern.position(row, column).map_or(0.0, |at| self.weights[at])
    }

    /// The mean of the rows' largest weights, which is the table's unit.
    pub fn unit(&self) -> f32 {
        let rows = self.pattern.occupied_rows();
        let sample = rows.iter().step_by(rows.len().div_ceil(4096).max(1));
        let largest = sample.clone().map(|&row| self.row(row).map(|it| it.1).fold(0.0, f32::max));
        (largest.sum::<f32>() / sample.len().max(1) as f32).max(1e-9)
    }
}
