//! The nearest items, by cosine.

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use rayon::prelude::*;

use super::lists::Shelf;
use super::{Found, List, named};
use crate::backend::Device;
use crate::data::{Csr, Lookup};
use crate::rank::{Hit, Ranker, gather, normalize};
use crate::store::Model;

/// Finds the items whose vectors have the largest cosine with an item's, among those with a training pair.
pub struct Similar<'a> {
    model: &'a Model,
    lookup: Lookup<'a>,
    /// The items' vectors, at length one.
    directions: Vec<f32>,
    dim: usize,
    shelf: Shelf,
    ranker: Ranker,
}

impl<'a> Similar<'a> {
    /// Searches on the CPU.
    pub fn new(model: &'a Model) -> Result<Self> {
        Self::on(&super::device::cpu()?, model)
    }

    /// Searches on `device`.
    pub fn on(device: &Device, model: &'a Model) -> Result<Self> {
        let (mut directions, dim) = (model.item_vectors.clone(), model.width("to compare")?);
        directions.par_chunks_mut(dim).for_each(|row| _ = normalize(row));
        let shelf = Shelf::new(model.trained_pairs().occupied_columns())?;
        let ranker = Ranker::new(device, &directions, dim, &shelf.eligible)?;
        Ok(Self { model, lookup: model.items.lookup(), directions, dim, shelf, ranker })
    }

    /// The `k` items nearest to `item`, without itself.
    pub fn to(&self, item: impl AsRef<[u8]>, k: usize) -> Result<List<'a>> {
        Ok(self.block(&self.find(&[item])?, k)?.remove(0))
    }

    /// A list for each of `items`, in order, a block at a time. It fails at once, naming them, if any is unknown or
    /// has no training pair.
    pub fn to_each(
        &self,
        items: &[impl AsRef<[u8]>],
        k: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<List<'a>>>> + Send> {
        let blocks: Vec<_> = self.find(items)?.chunks(self.shelf.block(k)).map(<[u32]>::to_vec).collect();
        Ok(blocks.into_iter().map(move |items| self.block(&items, k)))
    }

    fn find(&self, items: &[impl AsRef<[u8]>]) -> Result<Vec<u32>> {
        let Found { unknown, .. } = Found::among(&self.lookup, &self.shelf.eligible, items);
        ensure!(unknown.is_empty(), "the model was trained on no item {}", named(&unknown));
        Ok(items.iter().filter_map(|id| self.lookup.find(id.as_ref())).collect())
    }

    fn block(&self, items: &[u32], k: usize) -> Result<Vec<List<'a>>> {
        let names = &self.model.items;
        let themselves = Csr::from_pairs(items.len(), names.len(), (0..).zip(items.iter().copied()));
        let queries = gather(&self.directions, self.dim, items);
        let lists = self.shelf.rank(items.len(), k, |k| self.ranker.top_k(&queries, &themselves, k))?;
        let list = |(&item, mut hits): (&u32, Vec<Hit>)| {
            // Rounding can take the cosine of equal vectors just past one.
            hits.iter_mut().for_each(|hit| *hit = Hit::new(hit.item(), hit.score().clamp(-1.0, 1.0)));
            List { id: Some(names.get(item).as_bstr()), fallback: false, hits, reasons: Vec::new(), names }
        };
        Ok(items.iter().zip(lists).map(list).collect())
    }
}
