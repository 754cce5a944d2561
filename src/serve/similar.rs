//! The nearest items, or users, by cosine.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use rayon::prelude::*;

use super::lists::Eligible;
use super::{Found, List, named};
use crate::backend::{Device, Hit};
use crate::data::{Csr, Ids};
use crate::error::UnknownId;
use crate::model::Model;
use crate::score::{FlatIndex, gather, normalize};

/// Finds the items whose embeddings have the largest cosine with an item's, among those with a training pair.
pub struct Similar {
    model: Arc<Model>,
    /// Whether users take the place of items throughout.
    of_users: bool,
    /// The embeddings, at length one.
    directions: Vec<f32>,
    dim: usize,
    trained: Vec<u32>,
    eligible: Eligible,
    index: FlatIndex,
}

impl Similar {
    /// Searches on the CPU.
    pub fn new(model: impl Into<Arc<Model>>) -> Result<Self> {
        Self::on(&super::device::cpu()?, model)
    }

    /// Searches on `device`.
    pub fn on(device: &Device, model: impl Into<Arc<Model>>) -> Result<Self> {
        Self::among(device, model, None)
    }

    /// The same, listing with `only` no items but those.
    pub fn among(device: &Device, model: impl Into<Arc<Model>>, only: Option<&Found<'_>>) -> Result<Self> {
        Self::of(false, device, model.into(), only)
    }

    /// The same for users. The [`hits`](List::hits) of its lists are indices of users.
    #[doc(hidden)]
    pub fn of(of_users: bool, device: &Device, model: Arc<Model>, only: Option<&Found<'_>>) -> Result<Self> {
        let (dim, pairs, embeddings) = (model.width("to compare")?, model.trained_pairs(), &model.embeddings);
        let (mut directions, trained) = match of_users {
            true => (embeddings.users.clone(), pairs.occupied_rows()),
            false => (embeddings.items.clone(), pairs.occupied_columns()),
        };
        directions.par_chunks_mut(dim).for_each(|row| _ = normalize(row));
        let eligible = Eligible::new(&trained, only)?;
        let index = FlatIndex::new(device, &directions, dim, &eligible.items)?;
        Ok(Self { model, of_users, directions, dim, trained, eligible, index })
    }

    /// The `k` items nearest to `item`, without itself.
    pub fn to(&self, item: impl AsRef<[u8]>, k: usize) -> Result<List<'_>> {
        Ok(self.block(&self.find(&[item])?, k)?.remove(0))
    }

    /// A list for each of `items`, in order, a block at a time. It fails at once, naming them, if any is unknown or
    /// has no training pair.
    pub fn to_each(
        &self,
        items: &[impl AsRef<[u8]>],
        k: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<List<'_>>>> + Send> {
        let blocks: Vec<_> = self.find(items)?.chunks(self.eligible.block(k)).map(<[u32]>::to_vec).collect();
        Ok(blocks.into_iter().map(move |items| self.block(&items, k)))
    }

    /// A list for every item with a training pair, a block at a time.
    pub fn to_all(&self, k: usize) -> impl Iterator<Item = Result<Vec<List<'_>>>> + Send {
        self.trained.chunks(self.eligible.block(k)).map(move |items| self.block(items, k))
    }

    fn names(&self) -> &Ids {
        if self.of_users { &self.model.users } else { &self.model.items }
    }

    fn find(&self, items: &[impl AsRef<[u8]>]) -> Result<Vec<u32>> {
        let Found { unknown, .. } = Found::among(self.names(), &self.trained, items);
        ensure!(unknown.is_empty(), UnknownId(format!("the model was trained on no item {}", named(&unknown))));
        Ok(items.iter().filter_map(|id| self.names().find(id.as_ref())).collect())
    }

    fn block(&self, items: &[u32], k: usize) -> Result<Vec<List<'_>>> {
        let names = self.names();
        let themselves = Csr::from_pairs(items.len(), names.len(), (0..).zip(items.iter().copied()));
        let queries = gather(&self.directions, self.dim, items);
        let lists = self.eligible.rank(items.len(), k, |k| self.index.top_k(&queries, &themselves, k))?;
        let list = |(&item, mut hits): (&u32, Vec<Hit>)| {
            // Rounding can take the cosine of equal embeddings just past one.
            hits.iter_mut().for_each(|hit| *hit = Hit::new(hit.item(), hit.score().clamp(-1.0, 1.0)));
            List { id: Some(names.get(item).as_bstr()), fallback: false, hits, reasons: Vec::new(), model: &self.model }
        };
        Ok(items.iter().zip(lists).map(list).collect())
    }
}
