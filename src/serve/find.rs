//! Finding ids in a model, and naming those that it lacks.

use anyhow::{Context, Result, ensure};
use bstr::{BStr, ByteSlice};

use crate::data::{Condition, Ids};
use crate::model::Model;

/// The outcome of looking up items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found<'a> {
    /// The indices of those that can be used, rising and without repeats.
    pub indices: Vec<u32>,
    /// Those that the model does not know, or cannot list, in the order given.
    pub unknown: Vec<&'a BStr>,
}

impl<'a> Found<'a> {
    /// Looks up items of a model.
    pub fn items(model: &Model, wanted: &'a [impl AsRef<[u8]>]) -> Self {
        Self::among(&model.items, &model.listable_items(), wanted)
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

/// Which items may be listed. The default lets all through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// No items but these.
    pub only: Option<Vec<Vec<u8>>>,
    /// None but those whose rows in the catalogue pass all of these.
    pub only_where: Vec<Condition>,
    /// None of these.
    pub except: Vec<Vec<u8>>,
}

impl Filter {
    /// The items that pass, with those of `only` that the model cannot list; `None` if there is no filter.
    pub fn apply(&self, model: &Model) -> Result<Option<Found<'_>>> {
        let mut found = match &self.only {
            Some(only) => Found::items(model, only),
            None if self.only_where.is_empty() && self.except.is_empty() => return Ok(None),
            None => Found { indices: model.listable_items(), unknown: Vec::new() },
        };
        ensure!(!found.indices.is_empty(), "the model was trained on no item of `only`: {}", named(&found.unknown));
        for condition in &self.only_where {
            let catalogue =
                model.evidence.catalogue.as_ref().context("`only_where` needs a catalogue; train with `items`")?;
            let passing = Ids::from_iter(catalogue.select(condition)?);
            found.indices.retain(|&item| passing.find(model.items.get(item)).is_some());
            ensure!(!found.indices.is_empty(), "no item that can be listed has {:?}", condition.to_string());
        }
        let barred = Ids::from_iter(&self.except);
        found.indices.retain(|&item| barred.find(model.items.get(item)).is_none());
        ensure!(!found.indices.is_empty(), "`except` leaves no item to list");
        Ok(Some(found))
    }
}

/// Ids for a message: the first ten in quotes, with control characters escaped, and a count of the rest.
pub fn named(ids: &[&BStr]) -> String {
    let (shown, rest) = ids.split_at(ids.len().min(10));
    let shown = shown.iter().map(|id| format!("{id:?}")).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { shown } else { format!("{shown} and {} more", rest.len()) }
}
