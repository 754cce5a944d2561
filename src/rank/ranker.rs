//! Exact top-K by dot product, on either device.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::{Backend, Catalogue, Device, Hit, Lists, PANEL, TopK};
use crate::data::Csr;

/// Ranks a fixed set of items for any queries. Every device gives the same lists and scores.
pub struct Ranker(Loaded);

enum Loaded {
    Cpu(Cpu, Catalogue<Cpu>),
    Cuda(Cuda, Catalogue<Cuda>),
}

impl Ranker {
    /// Whether all values are finite, and small enough that no dot product overflows.
    pub fn accepts(vectors: &[f32]) -> bool {
        vectors.chunks(1024).all(|values| values.iter().fold(true, |all, value| all & (value.abs() < 1e17)))
    }

    /// Prepares to rank the `eligible` rows of an items × `dim` matrix.
    pub fn new(device: &Device, vectors: &[f32], dim: usize, eligible: &[u32]) -> Result<Self> {
        Ok(Self(match device {
            Device::Cpu(cpu) => Loaded::Cpu(*cpu, catalogue(cpu, vectors, dim, eligible)?),
            Device::Cuda(cuda) => Loaded::Cuda(cuda.clone(), catalogue(cuda, vectors, dim, eligible)?),
        }))
    }

    /// `k` hits for each query, best first, without the items in its row of `excluded`. The lower item wins a tie.
    /// A list with too few eligible items ends in empty hits.
    pub fn top_k(&self, queries: &[f32], excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        fn on<B: Backend>(
            backend: &B,
            catalogue: &Catalogue<B>,
            queries: &[f32],
            excluded: &Csr,
            k: usize,
        ) -> Result<Vec<Hit>> {
            assert!(k > 0 && queries.len() == excluded.rows() * catalogue.dim);
            ensure!(Ranker::accepts(queries), "a user's vector is not finite");
            let (excluded, mut hits) = (Lists::upload(backend, excluded)?, backend.zeros(excluded.rows() * k)?);
            backend.top_k(&backend.upload(queries)?, catalogue, TopK { excluded: &excluded, k, hits: &mut hits })?;
            Ok(backend.read(&hits)?.into_owned())
        }
        match &self.0 {
            Loaded::Cpu(cpu, catalogue) => on(cpu, catalogue, queries, excluded, k),
            Loaded::Cuda(cuda, catalogue) => on(cuda, catalogue, queries, excluded, k),
        }
    }
}

/// The given rows of a matrix, end to end.
pub fn gather(matrix: &[f32], dim: usize, rows: &[u32]) -> Vec<f32> {
    let mut gathered = Vec::with_capacity(rows.len() * dim);
    rows.iter().for_each(|&row| gathered.extend_from_slice(&matrix[row as usize * dim..][..dim]));
    gathered
}

/// Arranges the `eligible` rows of an items × `dim` matrix on a device.
pub fn catalogue<B: Backend>(backend: &B, vectors: &[f32], dim: usize, eligible: &[u32]) -> Result<Catalogue<B>> {
    ensure!(Ranker::accepts(vectors), "an item's vector is not finite");
    let row = |item: u32| &vectors[item as usize * dim..][..dim];
    let norm = |item: u32| row(item).iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32;
    let mut order: Vec<Hit> = eligible.par_iter().map(|&item| Hit::new(item, norm(item))).collect();
    order.par_sort_unstable_by(|a, b| b.cmp(a));

    const PANELS: usize = 256;
    let mut panels = backend.zeros(order.len().next_multiple_of(PANEL) * dim)?;
    for (n, order) in order.chunks(PANELS * PANEL).enumerate() {
        let mut piece = vec![0.0; order.len().next_multiple_of(PANEL) * dim];
        piece.par_chunks_mut(dim * PANEL).zip(order.par_chunks(PANEL)).for_each(|(panel, items)| {
            for (place, item) in items.iter().enumerate() {
                panel.chunks_exact_mut(PANEL).zip(row(item.item())).for_each(|(column, &value)| column[place] = value);
            }
        });
        backend.write(&mut panels, n * PANELS * PANEL * dim, &piece)?;
    }
    // A sum of 512 products is off by at most 512 × 2⁻²⁴ of the product of the lengths.
    let bounds: Vec<f32> = order.iter().step_by(PANEL).map(|longest| longest.score() * 1.0001).collect();
    let items: Vec<u32> = order.iter().map(|hit| hit.item()).collect();
    Ok(Catalogue { count: items.len(), dim, items: backend.upload(&items)?, panels, bounds: backend.upload(&bounds)? })
}
