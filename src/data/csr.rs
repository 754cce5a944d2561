//! Sets of pairs in compressed sparse rows.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::Ids;

/// A 0/1 matrix. Each row lists its columns in rising order, without repeats.
#[derive(Clone, Debug, Eq)]
pub struct Csr {
    columns: usize,
    offsets: Vec<u32>,
    indices: Vec<u32>,
    /// Those of the columns, once they have been asked for.
    counts: OnceLock<Vec<u32>>,
}

impl PartialEq for Csr {
    fn eq(&self, other: &Self) -> bool {
        (self.columns, &self.offsets, &self.indices) == (other.columns, &other.offsets, &other.indices)
    }
}

impl Csr {
    /// A matrix without pairs.
    pub fn empty(rows: usize, columns: usize) -> Self {
        Self { columns, offsets: vec![0; rows + 1], indices: Vec::new(), counts: OnceLock::new() }
    }

    /// Collects `(row, column)` pairs that come in any order; repeats count once.
    ///
    /// # Panics
    /// If a pair lies outside the shape.
    pub fn from_pairs(rows: usize, columns: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut matrix = Self::bucketed(rows, columns, pairs);
        let mut rest = matrix.indices.as_mut_slice();
        let lengths = matrix.offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize);
        let long_rows = lengths.filter_map(|length| rest.split_off_mut(..length).filter(|row| row.len() > 1));
        long_rows.collect::<Vec<_>>().into_par_iter().for_each(|row| row.sort_unstable());

        let (mut start, mut kept) = (0, 0);
        for end in &mut matrix.offsets[1..] {
            let mut last = None;
            for at in start..*end as usize {
                let column = matrix.indices[at];
                matrix.indices[kept] = column;
                kept += usize::from(last.replace(column) != Some(column));
            }
            start = std::mem::replace(end, kept as u32) as usize;
        }
        matrix.indices.truncate(kept);
        matrix.indices.shrink_to_fit();
        matrix
    }

    /// Puts each pair in its row, in the order given.
    fn bucketed(rows: usize, columns: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut offsets = vec![0u32; rows + 1];
        pairs.clone().for_each(|(row, column)| {
            assert!((column as usize) < columns, "column {column} of {columns}");
            offsets[row as usize + 1] += 1;
        });
        let mut total = 0;
        for offset in &mut offsets {
            total += std::mem::replace(offset, total);
        }
        let mut indices = vec![0; total as usize];
        pairs.for_each(|(row, column)| {
            let next = &mut offsets[row as usize + 1];
            indices[*next as usize] = column;
            *next += 1;
        });
        Self { columns, offsets, indices, counts: OnceLock::new() }
    }

    /// Takes the two arrays of a matrix, and checks them.
    pub fn from_parts(columns: usize, offsets: Vec<u32>, indices: Vec<u32>) -> Result<Self> {
        let spans = offsets.first() == Some(&0) && offsets.last().map(|&end| end as usize) == Some(indices.len());
        ensure!(spans && offsets.is_sorted(), "the row offsets do not span the pairs");
        let matrix = Self { columns, offsets, indices, counts: OnceLock::new() };
        let in_order =
            |row: &[u32]| row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&last| (last as usize) < columns);
        ensure!((0..matrix.rows()).all(|row| in_order(matrix.row(row))), "a row is out of order or out of range");
        Ok(matrix)
    }

    /// Adds empty columns, up to this many.
    pub(crate) fn widen(&mut self, columns: usize) {
        (self.columns, self.counts) = (self.columns.max(columns), OnceLock::new());
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of pairs.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether there is no pair.
    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    /// The columns of one row.
    #[inline]
    pub fn row(&self, row: usize) -> &[u32] {
        &self.indices[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    /// Where each row starts in [`indices`](Self::indices), and then where the last ends.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// The columns of all rows, end to end.
    pub fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// Every `(row, column)`, in order.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, u32)> + Clone + '_ {
        (0..self.rows()).flat_map(|row| self.row(row).iter().map(move |&column| (row as u32, column)))
    }

    /// Every pair, as the ids of its row and its column.
    pub fn named<'a>(&'a self, rows: &'a Ids, columns: &'a Ids) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.pairs().map(|(row, column)| (rows.get(row), columns.get(column)))
    }

    /// The number of pairs in each column.
    pub fn column_counts(&self) -> Vec<u32> {
        let count = || {
            let mut counts = vec![0; self.columns];
            self.indices.iter().for_each(|&column| counts[column as usize] += 1);
            counts
        };
        self.counts.get_or_init(count).clone()
    }

    /// The rows that have a pair.
    pub fn occupied_rows(&self) -> Vec<u32> {
        (0..self.rows() as u32).filter(|&row| !self.row(row as usize).is_empty()).collect()
    }

    /// The columns that have a pair.
    pub fn occupied_columns(&self) -> Vec<u32> {
        self.column_counts().into_iter().zip(0..).filter(|&(count, _)| count > 0).map(|(_, column)| column).collect()
    }

    /// The matrix with rows and columns swapped.
    pub fn transposed(&self) -> Self {
        Self::bucketed(self.columns, self.rows(), self.pairs().map(|(row, column)| (column, row)))
    }

    /// The pairs that are in either of two matrices of one shape.
    pub fn union(&self, other: &Self) -> Self {
        Self::from_pairs(self.rows(), self.columns, self.pairs().chain(other.pairs()))
    }

    /// Where a pair lies in [`indices`](Self::indices), if the matrix has it.
    #[inline]
    pub fn position(&self, row: u32, column: u32) -> Option<usize> {
        let within = self.row(row as usize).binary_search(&column).ok()?;
        Some(self.offsets[row as usize] as usize + within)
    }

    /// The pairs for which `keep(row, column)` holds. It is called once for each pair, in order.
    pub fn filtered(&self, mut keep: impl FnMut(u32, u32) -> bool) -> Self {
        let mut kept = Self::empty(0, self.columns);
        for row in 0..self.rows() {
            kept.indices.extend(self.row(row).iter().filter(|&&column| keep(row as u32, column)));
            kept.offsets.push(kept.indices.len() as u32);
        }
        kept.indices.shrink_to_fit();
        kept
    }

    /// The pairs that are not in `other`, a matrix of the same shape.
    pub fn without(&self, other: &Self) -> Self {
        self.filtered(|row, column| other.position(row, column).is_none())
    }

    /// The matrix whose n-th row holds all that any of `parts` has in row `rows[n]`.
    pub fn united_rows(parts: &[&Self], rows: &[u32]) -> Self {
        let mut united = Self::empty(0, parts.iter().map(|part| part.columns).max().unwrap_or(0));
        let mut columns = Vec::new();
        for &row in rows {
            parts.iter().for_each(|part| columns.extend_from_slice(part.row(row as usize)));
            // The stable sort merges runs that are already in order.
            columns.sort();
            columns.dedup();
            united.indices.append(&mut columns);
            united.offsets.push(united.indices.len() as u32);
        }
        united
    }
}

/// Cuts `values`, which has one entry for each pair, at the row `offsets`. Blocks of rows go to the threads, and each
/// block yields its `(row, entries)`.
pub(super) fn par_blocks<'a, T: Send>(
    offsets: &'a [u32],
    mut values: &'a mut [T],
) -> impl ParallelIterator<Item = impl Iterator<Item = (usize, &'a mut [T])>> {
    const ROWS: usize = 2048;
    let take = move |values: &mut &'a mut [T], from: usize, to: usize| {
        values.split_off_mut(..(offsets[to] - offsets[from]) as usize).expect("one entry for each pair")
    };
    let rows = offsets.len() - 1;
    let blocks = (0..rows).step_by(ROWS).map(|first| {
        let end = rows.min(first + ROWS);
        let mut block = take(&mut values, first, end);
        (first..end).map(move |row| (row, take(&mut block, row, row + 1)))
    });
    blocks.collect::<Vec<_>>().into_par_iter()
}
