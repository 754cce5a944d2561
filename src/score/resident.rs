//! Ranking embeddings that are already on a device. Only their lengths come to the host.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::backend::{Backend, Catalogue, Hit, Lists, PANEL, TopK, Vectors};
use crate::data::Csr;
use crate::error::NotFinite;

/// Whether no value, or length, is NaN or large enough to overflow a dot product.
pub fn in_range(values: &[f32]) -> bool {
    values.chunks(1024).all(|values| values.iter().fold(true, |all, value| all & (value.abs() < 1e17)))
}

/// Takes the lengths of `count` rows of `dim` values, and checks that they are finite.
pub fn measure<B: Backend>(backend: &B, values: B::Buffer<f32>, count: usize, dim: usize) -> Result<Vectors<B>> {
    let vectors = Vectors::new(backend, values, count, dim)?;
    ensure!(in_range(&backend.read(&vectors.lengths)?), NotFinite);
    Ok(vectors)
}

/// Checks that all `embeddings` are finite, and arranges items for ranking.
/// `items` gives, for each row of `embeddings` that is to be ranked, the row and its item.
pub fn catalogue<B: Backend>(
    backend: &B,
    vectors: &Vectors<B>,
    items: impl Iterator<Item = (u32, u32)>,
) -> Result<Catalogue<B>> {
    let lengths = backend.read(&vectors.lengths)?;
    ensure!(in_range(&lengths), NotFinite);
    let mut order: Vec<_> = items.map(|(row, item)| (Hit::new(item, lengths[row as usize]), row)).collect();
    order.par_sort_unstable_by(|a, b| b.0.cmp(&a.0));
    // A sum of 512 products is off by at most 512 × 2⁻²⁴ of the product of the lengths.
    let bounds: Vec<f32> = order.iter().step_by(PANEL).map(|(longest, _)| longest.score() * 1.0001).collect();
    let (items, rows): (Vec<u32>, Vec<u32>) = order.into_iter().map(|(hit, row)| (hit.item(), row)).unzip();
    Catalogue::new(backend, vectors, &rows, &items, &bounds)
}

/// `k` hits for each query, as [`FlatIndex::top_k`](super::FlatIndex::top_k) gives them.
pub fn top_k<B: Backend>(
    backend: &B,
    catalogue: &Catalogue<B>,
    queries: &Vectors<B>,
    excluded: &Csr,
    k: usize,
) -> Result<Vec<Hit>> {
    assert!(k > 0 && queries.dim == catalogue.dim);
    let (excluded, mut hits) = (Lists::upload_padded(backend, excluded)?, backend.zeros(excluded.rows() * k)?);
    backend.top_k(queries, catalogue, TopK { excluded: &excluded, k, hits: &mut hits })?;
    Ok(backend.read(&hits)?.into_owned())
}
