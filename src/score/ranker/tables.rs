//! What a second stage works out once, so that the cost of a list does not grow with the number of users.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Blend;
use super::sources::{ease, graph, order, tags};
use super::table::Table;
use crate::data::{Catalogue, Csr, Ids};
use crate::score::EmbeddedGraph;
use crate::score::rerank::item_stats;

/// Each item's strongest links to others, of several kinds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tables {
    pub(crate) by_name: BTreeMap<String, Table>,
    /// A row for each item, if there is a reranker.
    pub(crate) statistics: Vec<f32>,
}

impl Tables {
    /// The tables that `blend` reads, or without one all that the evidence allows. The past of `graph` must be that
    /// of its pairs.
    #[doc(hidden)]
    pub fn new(graph: &EmbeddedGraph, blend: Option<&Blend>, catalogue: Option<(&Catalogue, &Ids)>) -> Result<Self> {
        let (past, wants) = (&*graph.past, |words: &[&str]| blend.is_none_or(|blend| blend.uses(words)));
        let mut tables = Self::default();
        let mut add = |name: &str, table| tables.by_name.insert(name.into(), table);
        if wants(&["ease"]) {
            add("ease", ease::table(graph, false, blend.and_then(|blend| blend.ease_strength).unwrap_or(1.0))?);
        }
        if wants(&["lately"]) && past.has_trends() {
            add("lately", ease::table(graph, true, 1.0)?);
        }
        if wants(&["neighbours", "hop", "near"]) && graph.config.hops() != Some(0) {
            add("near", graph::table(&graph.pairs)?);
        }
        if wants(&["after", "before"]) && past.is_ordered() {
            let [after, before] = order::tables(past)?;
            add("after", after);
            add("before", before);
        }
        if let Some((catalogue, items)) = catalogue.filter(|_| wants(&["tags"])) {
            add("tags", tags::table(catalogue.tags(items))?);
        }
        if blend.is_some_and(|blend| blend.reranker.is_some()) {
            tables.statistics = item_stats::measure(graph)?;
        }
        Ok(tables)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Table> {
        self.by_name.get(name)
    }

    /// The items that have one of these `pairs`, or tags.
    pub(crate) fn listable(&self, pairs: &Csr) -> Vec<u32> {
        let tagged = |item: u32| self.get("tags").is_some_and(|tags| !tags.pattern.row(item as usize).is_empty());
        let counts = pairs.column_counts().into_iter().zip(0..);
        counts.filter(|&(count, item)| count > 0 || tagged(item)).map(|(_, item)| item).collect()
    }

    /// The links that each item keeps in a table: more in a small catalogue.
    pub(crate) fn links(items: usize) -> usize {
        ((4 << 20) / items.max(1)).clamp(64, 256)
    }

    /// The main memory that making and holding them takes, at most.
    pub(crate) fn bytes(items: usize, pairs: usize, ordered: bool) -> u64 {
        let links = (items * Self::links(items)).min(64 * pairs) * if ordered { 3 } else { 1 };
        (12 * links + 12 * pairs + ease::bytes(items)) as u64
    }
}
