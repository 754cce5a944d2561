//! Preparing item vectors for ranking.

use rayon::prelude::*;

use crate::backend::PANEL;

/// In f64, no square overflows or vanishes.
pub fn lengths(vectors: &[f32], dim: usize, lengths: &mut [f32]) {
    lengths.par_iter_mut().zip(vectors.par_chunks(dim)).for_each(|(length, vector)| {
        *length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32;
    });
}

pub fn arrange(vectors: &[f32], dim: usize, rows: &[u32], panels: &mut [f32]) {
    panels.par_chunks_mut(dim * PANEL).zip(rows.par_chunks(PANEL)).for_each(|(panel, rows)| {
        for (place, &row) in rows.iter().enumerate() {
            let vector = &vectors[row as usize * dim..][..dim];
            panel.chunks_exact_mut(PANEL).zip(vector).for_each(|(column, &value)| column[place] = value);
        }
    });
}
