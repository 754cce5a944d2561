//! Ranked lists, and making them a block at a time.

use anyhow::{Result, ensure};
use bstr::{BStr, ByteSlice};

use crate::backend::Device;
use crate::data::{Csr, Ids};
use crate::rank::{Hit, Ranker, Task};

/// What a list is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Lists of items for users.
    User,
    /// Lists of the neighbours of items.
    Item,
}

/// The best items for one user, history or item.
#[derive(Clone, Debug)]
pub struct List<'a> {
    /// The id of the user or item that it is for. A history has none.
    pub id: Option<&'a BStr>,
    /// Whether the model has no vector for the user, so that these are the most popular items, and the scores are
    /// their numbers of training pairs.
    pub fallback: bool,
    /// The items' indices and scores, best first.
    pub hits: Vec<Hit>,
    pub(super) names: &'a Ids,
}

impl<'a> List<'a> {
    /// The items' ids and scores, best first.
    pub fn items(&self) -> impl ExactSizeIterator<Item = (&'a BStr, f32)> {
        self.hits.iter().map(|hit| (self.names.get(hit.item()).as_bstr(), hit.score()))
    }
}

/// The items that lists are drawn from, on their device.
pub(super) struct Shelf {
    ranker: Ranker,
    /// Their indices, rising.
    pub eligible: Vec<u32>,
}

impl Shelf {
    pub fn new(device: &Device, vectors: &[f32], dim: usize, eligible: Vec<u32>) -> Result<Self> {
        ensure!(!eligible.is_empty(), "there is no item to recommend");
        Ok(Self { ranker: Ranker::new(device, vectors, dim, &eligible)?, eligible })
    }

    /// The longest that a list can be when `k` items are asked for, and at least one.
    fn longest(&self, k: usize) -> usize {
        k.clamp(1, self.eligible.len())
    }

    /// How many lists to make at a time. Long lists come in smaller blocks, so that memory stays bounded.
    pub fn block(&self, k: usize) -> usize {
        const MOST_HITS: usize = 1 << 21;
        Task::block(self.longest(k)).min(MOST_HITS.div_ceil(self.longest(k)))
    }

    /// At most `k` hits for each query, without the items in its row of `excluded`.
    pub fn rank(&self, queries: &[f32], excluded: &Csr, k: usize) -> Result<Vec<Vec<Hit>>> {
        if excluded.rows() == 0 {
            return Ok(Vec::new());
        }
        let hits = self.ranker.top_k(queries, excluded, self.longest(k))?;
        let filled = |list: &[Hit]| list[..list.partition_point(|hit| !hit.is_empty()).min(k)].to_vec();
        Ok(hits.chunks(self.longest(k)).map(filled).collect())
    }
}
