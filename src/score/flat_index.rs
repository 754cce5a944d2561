//! Exact top-K by dot product, on either device, for embeddings in main memory.

use anyhow::Result;

use super::resident::{catalogue, measure, top_k};
use crate::backend::cpu::Cpu;
use crate::backend::cuda::Cuda;
use crate::backend::{Backend, Catalogue, Device, Hit, Vectors};
use crate::data::Csr;

/// Ranks a fixed set of items for any queries. Every device gives the same lists and scores.
pub struct FlatIndex(Loaded);

enum Loaded {
    Cpu(Cpu, Catalogue<Cpu>),
    Cuda(Cuda, Catalogue<Cuda>),
}

impl FlatIndex {
    /// Prepares to rank the `eligible` rows of an items × `dim` matrix.
    pub fn new(device: &Device, vectors: &[f32], dim: usize, eligible: &[u32]) -> Result<Self> {
        fn on<B: Backend>(backend: &B, vectors: &[f32], dim: usize, eligible: &[u32]) -> Result<Catalogue<B>> {
            let vectors = Vectors::new(backend, backend.upload(vectors)?, vectors.len() / dim, dim)?;
            catalogue(backend, &vectors, eligible.iter().map(|&item| (item, item)))
        }
        Ok(Self(match device {
            Device::Cpu(cpu) => Loaded::Cpu(*cpu, on(cpu, vectors, dim, eligible)?),
            Device::Cuda(cuda) => Loaded::Cuda(cuda.clone(), on(cuda, vectors, dim, eligible)?),
        }))
    }

    /// `k` hits for each query, best first, without the items in its row of `excluded`. The lower item wins a tie.
    /// A list with too few eligible items ends in empty hits.
    pub fn top_k(&self, queries: &[f32], excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        fn on<B: Backend>(
            backend: &B,
            items: &Catalogue<B>,
            queries: &[f32],
            excluded: &Csr,
            k: usize,
        ) -> Result<Vec<Hit>> {
            assert_eq!(queries.len(), excluded.rows() * items.dim);
            top_k(backend, items, &measure(backend, backend.upload(queries)?, excluded.rows(), items.dim)?, excluded, k)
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
