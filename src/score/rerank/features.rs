//! What the reranker sees of each item on a shortlist. Model files depend on these features and their order.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::CANDIDATES;
use super::item_stats::STATISTICS;
use crate::backend::cpu::Cpu;
use crate::backend::cpu::directions::Directions;
use crate::backend::cpu::similarity::{Columns, Similarity};
use crate::score::graph::Query;
use crate::score::ranker::{Ranker, Shortlist};
use crate::score::{EmbeddedGraph, length};

/// An item's profile is its statistics, and its cosines with the user's embedding and the history's.
const PROFILE: usize = STATISTICS + 2;
/// The features that come before the terms of the blend.
pub const FEATURES: usize = 47;
/// The first of those that compare an item with the history.
const TO_HISTORY: usize = 21;
/// The places on a shortlist whose mean score the others are measured from.
const TOP: usize = 20;

/// All that the features of shortlists are made from.
pub struct Features {
    pub cpu: Cpu,
    graph: EmbeddedGraph,
    directions: Arc<Directions>,
    /// Where a shortlist has each of the terms that follow the fixed features.
    terms: Vec<Option<usize>>,
}

impl Features {
    pub fn new(ranker: &Ranker, terms: &[String]) -> Result<Self> {
        let graph = ranker.graph.clone();
        ensure!(
            graph.dim() > 0 && graph.tables.statistics.len() == graph.pairs.columns() * STATISTICS,
            "the reranker lacks the items' statistics"
        );
        let terms = terms.iter().map(|term| ranker.names().position(|name| name == term)).collect();
        Ok(Self { cpu: Cpu::new()?, directions: ranker.directions.clone(), graph, terms })
    }

    /// A row of [`CANDIDATES`] values for each feature. Places beyond the shortlist hold zero.
    pub fn of(&self, query: &Query, Shortlist { hits, values: terms, scale }: &Shortlist) -> Vec<f32> {
        let items: Vec<u32> = hits.iter().map(|hit| hit.item()).collect();
        let history = &Vec::from_iter(query.history.entries.iter().map(|entry| entry.item));
        let queries = Directions::new(&[&query.embedding[..], &query.of_history].concat(), self.graph.dim(), length);
        let (own, had) = (self.profiles(&queries, &items), self.profiles(&queries, history));
        let (columns, cpu) = (Columns::new(&self.cpu, &self.directions, &items), &self.cpu);
        let mut rows =
            Rows { values: Vec::with_capacity((FEATURES + self.terms.len() + 4) * CANDIDATES), places: items.len() };

        let top = hits.iter().take(TOP).map(|hit| hit.score()).sum::<f32>() / hits.len().min(TOP) as f32;
        rows.push(|place| hits[place].score());
        rows.push(|place| hits[place].score() - top);
        rows.push(|place| (place as f32 + 1.0).ln());
        (0..PROFILE).for_each(|part| rows.push(|place| own[place][part]));

        let count = history.len().max(1) as f32;
        let means = (0..PROFILE).map(|part| had.iter().map(|profile| profile[part]).sum::<f32>() / count);
        for value in [count.ln(), scale.ln_1p()].into_iter().chain(means) {
            rows.push(|_| value);
        }

        rows.push_similarity(&columns.compare(cpu, history, &had), history.len(), PROFILE);
        let to_history = &rows.values[(TO_HISTORY + 1) * CANDIDATES..];
        let extended = |(place, profile): (usize, &[f32; PROFILE])| {
            let mut values = [0.0; PROFILE + 4];
            values[..PROFILE].copy_from_slice(profile);
            (values[PROFILE], values[PROFILE + 1]) = (hits[place].score() - top, to_history[place]);
            values
        };
        let values: Vec<_> = own.iter().enumerate().map(extended).collect();
        rows.push_similarity(&columns.compare(cpu, &items, &values), items.len(), PROFILE + 2);
        assert_eq!(rows.values.len(), FEATURES * CANDIDATES);
        self.terms.iter().for_each(|term| rows.push(|place| term.map_or(0.0, |term| terms[term * hits.len() + place])));
        rows.values
    }

    fn profiles(&self, queries: &Directions, items: &[u32]) -> Vec<[f32; PROFILE]> {
        let mut cosines = Vec::new();
        self.directions.cosines(&self.cpu, queries, items, &mut cosines);
        let profile = |(place, &item): (usize, &u32)| {
            std::array::from_fn(|part| match part.checked_sub(STATISTICS) {
                None => self.graph.tables.statistics[item as usize * STATISTICS + part],
                Some(n) => cosines[n * items.len() + place],
            })
        };
        items.iter().enumerate().map(profile).collect()
    }
}

/// Features in the making.
struct Rows {
    values: Vec<f32>,
    places: usize,
}

impl Rows {
    fn push(&mut self, value: impl Fn(usize) -> f32) {
        let end = self.values.len() + CANDIDATES;
        self.values.extend((0..self.places).map(value));
        self.values.resize(end, 0.0);
    }

    /// The logarithms of the mean masses, the nearest cosine, and the weighted means of the first `values` values.
    fn push_similarity(&mut self, similarity: &Similarity, others: usize, values: usize) {
        // No mass of one item is smaller than e⁻⁴⁰, so this stands in only where there are no others.
        let masses = similarity.masses.map(|masses| masses.map(|mass| mass.max(1e-18)));
        masses.iter().for_each(|masses| self.push(|place| (masses[place] / others.max(1) as f32).ln()));
        self.push(|place| similarity.nearest[place]);
        similarity
            .sums
            .chunks(CANDIDATES)
            .take(values)
            .for_each(|sums| self.push(|place| sums[place] / masses[1][place]));
    }
}
