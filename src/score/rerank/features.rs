//! What the reranker sees of each item on a list of candidates. Model files depend on these features and their order.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;

use super::CANDIDATES;
use super::item_stats::{ItemStats, STATISTICS};
use crate::backend::Hit;
use crate::backend::cpu::similarity::{Columns, Similarity};
use crate::data::Csr;
use crate::score::{EmbeddedGraph, Who, dot, length};

/// An item's profile is its statistics, and its cosines with the user's embedding and the history's.
const PROFILE: usize = STATISTICS + 2;
pub const FEATURES: usize = 47;
/// The places on a list of candidates whose mean score the others are measured from.
const TOP: usize = 20;

/// Features that belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureGroup {
    /// The item's score, place and profile.
    Item,
    /// Those that are the same for a whole list of candidates.
    User,
    /// The item's similarity to the history's items.
    History,
    /// Its similarity to the rest of the list of candidates.
    Candidates,
}

impl FeatureGroup {
    pub(crate) fn rows(self) -> Range<usize> {
        match self {
            Self::Item => 0..11,
            Self::User => 11..21,
            Self::History => 21..33,
            Self::Candidates => 33..FEATURES,
        }
    }
}

/// The blend's best items outside each of some histories.
#[derive(Default)]
pub struct Candidates {
    /// [`CANDIDATES`] for each.
    pub hits: Vec<Hit>,
    /// The factor of each one's graph terms.
    pub scales: Vec<f32>,
}

impl Candidates {
    pub fn list(&self, query: usize) -> &[Hit] {
        Hit::filled(&self.hits[query * CANDIDATES..][..CANDIDATES])
    }
}

/// All that the features of some candidates are made from.
pub struct Features<'a> {
    graph: &'a EmbeddedGraph,
    stats: &'a ItemStats,
    candidates: &'a Candidates,
    histories: Cow<'a, Csr>,
    /// The users' embeddings, and the histories'.
    vectors: [Vec<f32>; 2],
}

impl<'a> Features<'a> {
    pub fn new(
        graph: &'a EmbeddedGraph,
        stats: &'a ItemStats,
        who: Who<'a>,
        candidates: &'a Candidates,
    ) -> Result<Self> {
        let histories = graph.histories(who);
        let listed = candidates.hits.iter().filter(|hit| !hit.is_empty()).map(|hit| hit.item());
        stats.prepare(graph, listed.chain(histories.indices().iter().copied()));
        let vectors = [graph.query_embeddings(who)?, graph.history_embeddings(&histories)];
        Ok(Self { graph, stats, candidates, histories, vectors })
    }

    /// A row of [`CANDIDATES`] values for each feature of one query. Places beyond its list hold zero.
    pub fn of(&self, query: usize) -> Vec<f32> {
        let (hits, history) = (self.candidates.list(query), self.histories.row(query));
        let items: Vec<u32> = hits.iter().map(|hit| hit.item()).collect();
        let (own, had) = (self.profiles(query, &items), self.profiles(query, history));
        let (columns, cpu) = (Columns::new(self.stats.directions(self.graph), &items), &self.stats.cpu);
        let mut rows = Rows { values: Vec::with_capacity((FEATURES + 1) * CANDIDATES), places: items.len() };

        let top = hits.iter().take(TOP).map(|hit| hit.score()).sum::<f32>() / hits.len().min(TOP) as f32;
        rows.push(|place| hits[place].score());
        rows.push(|place| hits[place].score() - top);
        rows.push(|place| (place as f32 + 1.0).ln());
        (0..PROFILE).for_each(|part| rows.push(|place| own[place][part]));

        let count = history.len().max(1) as f32;
        let means = (0..PROFILE).map(|part| had.iter().map(|profile| profile[part]).sum::<f32>() / count);
        for value in [count.ln(), self.candidates.scales[query].ln_1p()].into_iter().chain(means) {
            rows.push(|_| value);
        }

        rows.push_similarity(&columns.compare(cpu, history, &had), history.len(), PROFILE);
        let to_history = &rows.values[(FeatureGroup::History.rows().start + 1) * CANDIDATES..];
        let extended = |(place, profile): (usize, &[f32; PROFILE])| {
            let mut values = [0.0; PROFILE + 4];
            values[..PROFILE].copy_from_slice(profile);
            (values[PROFILE], values[PROFILE + 1]) = (hits[place].score() - top, to_history[place]);
            values
        };
        let values: Vec<_> = own.iter().enumerate().map(extended).collect();
        rows.push_similarity(&columns.compare(cpu, &items, &values), items.len(), PROFILE + 2);
        assert_eq!(rows.values.len(), FEATURES * CANDIDATES);
        rows.values
    }

    fn profiles(&self, query: usize, items: &[u32]) -> Vec<[f32; PROFILE]> {
        let (dim, directions) = (self.graph.dim(), self.stats.directions(self.graph));
        let vectors = self.vectors.each_ref().map(|all| &all[query * dim..][..dim]).map(|own| (own, length(own)));
        let profile = |&item: &u32| {
            let (vector, norm) =
                (&self.graph.embeddings.items[item as usize * dim..][..dim], directions.lengths[item as usize]);
            let mut profile = [0.0; PROFILE];
            profile[..STATISTICS].copy_from_slice(self.stats.of(item));
            profile[STATISTICS..].copy_from_slice(&vectors.map(|(own, length)| dot(own, vector) / length / norm));
            profile
        };
        items.iter().map(profile).collect()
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
