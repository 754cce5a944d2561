//! Finding ids in a model, and naming those that it lacks.

use bstr::{BStr, ByteSlice};

use crate::data::Ids;
use crate::model::Model;

/// The outcome of looking up items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found<'a> {
    /// The indices of those that can be used, rising and without repeats.
    pub indices: Vec<u32>,
    /// Those that the model does not know, or has no training pair for, in the order given.
    pub unknown: Vec<&'a BStr>,
}

impl<'a> Found<'a> {
    /// Looks up items of a model.
    pub fn items(model: &Model, wanted: &'a [impl AsRef<[u8]>]) -> Self {
        Self::among(&model.items, &model.trained_pairs().occupied_columns(), wanted)
    }

    /// Only the rising indices in `usable` count as found.
    pub(super) fn among(ids: &Ids, usable: &[u32], wanted: &'a [impl AsRef<[u8]>]) -> Self {
        let mut found = Self::default();
        for id in wanted.iter().map(AsRef::as_ref) {
            match ids.find(id).filter(|index| usable.binary_search(index).is_ok()) {
                Some(index) => found.indices.push(index),
                None => found.unknown.push(id.as_bstr()),
            }
        }
        found.indices.sort_unstable();
        found.indices.dedup();
        found
    }
}

/// Ids for a message: the first ten in quotes, with control characters escaped, and a count of the rest.
pub fn named(ids: &[&BStr]) -> String {
    let (shown, rest) = ids.split_at(ids.len().min(10));
    let shown = shown.iter().map(|id| format!("{id:?}")).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { shown } else { format!("{shown} and {} more", rest.len()) }
}
