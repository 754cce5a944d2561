//! Ranked lists, and making them a block at a time.

use anyhow::{Result, ensure};
use bstr::{BStr, ByteSlice};

use crate::backend::Hit;
use crate::metrics::EvalSet;
use crate::model::Model;

/// What a list is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Lists of items for users.
    User,
    /// The same, with room for this many [reasons](List::because) beside each item.
    Explained(usize),
    /// Lists of the neighbours of items.
    Item,
}

/// The best items for one user, history or item.
#[derive(Clone, Debug)]
pub struct List<'a> {
    /// The id of the user or item that it is for. A history has none.
    pub id: Option<&'a BStr>,
    /// Whether the model knows no pair of the user, so that these are the most popular items, or those that trend.
    /// The scores are then their counts.
    pub fallback: bool,
    /// The items' indices and scores, best first.
    pub hits: Vec<Hit>,
    /// For each of those, the items of the history that add most to its score, with what they add. It is empty
    /// for a fallback, and unless the recommender is [explaining](super::Recommender::explaining).
    pub reasons: Vec<Vec<Hit>>,
    pub(super) model: &'a Model,
}

impl<'a> List<'a> {
    /// The title of an item or a reason, if the model's catalogue has one.
    pub fn title(&self, item: &[u8]) -> Option<&'a BStr> {
        self.model.title(item)
    }

    pub(super) fn has_titles(&self) -> bool {
        self.model.evidence.catalogue.as_ref().is_some_and(|catalogue| catalogue.title.is_some())
    }

    /// The items' ids and scores, best first.
    pub fn items(&self) -> impl ExactSizeIterator<Item = (&'a BStr, f32)> {
        self.hits.iter().map(|hit| (self.model.items.get(hit.item()).as_bstr(), hit.score()))
    }

    /// The ids and contributions of the [`reasons`](Self::reasons) for the item at `place`, largest first.
    pub fn because(&self, place: usize) -> impl Iterator<Item = (&'a BStr, f32)> {
        self.reasons
            .get(place)
            .into_iter()
            .flatten()
            .map(|hit| (self.model.items.get(hit.item()).as_bstr(), hit.score()))
    }
}

/// The items that lists are drawn from.
pub(super) struct Eligible {
    /// Their indices, rising.
    pub items: Vec<u32>,
}

impl Eligible {
    pub fn new(all: &[u32], only: Option<&super::Found<'_>>) -> Result<Self> {
        let allowed = |item: &u32| only.is_none_or(|only| only.indices.binary_search(item).is_ok());
        let items: Vec<u32> = all.iter().copied().filter(allowed).collect();
        ensure!(!items.is_empty(), "there is no item to recommend");
        Ok(Self { items })
    }

    /// The longest that a list can be when `k` items are asked for, and at least one.
    fn longest(&self, k: usize) -> usize {
        k.clamp(1, self.items.len())
    }

    /// How many lists to make at a time. Long lists come in smaller blocks, so that memory stays bounded.
    pub fn block(&self, k: usize) -> usize {
        const MOST_HITS: usize = 1 << 21;
        EvalSet::block(self.longest(k)).min(MOST_HITS.div_ceil(self.longest(k)))
    }

    /// At most `k` hits for each of `count` queries. `top_k` is told a length, and ranks as
    /// [`FlatIndex::top_k`](crate::score::FlatIndex::top_k) does.
    pub fn rank(&self, count: usize, k: usize, top_k: impl FnOnce(usize) -> Result<Vec<Hit>>) -> Result<Vec<Vec<Hit>>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let hits = top_k(self.longest(k))?;
        let filled = |list: &[Hit]| Hit::filled(&list[..list.len().min(k)]).to_vec();
        Ok(hits.chunks(self.longest(k)).map(filled).collect())
    }
}
