//! The learned embeddings: cosines as terms, and a search of the whole catalogue for candidates.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::{Source, Term, Work};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::directions::Directions;
use crate::backend::cpu::similarity::{COLUMNS, Columns};
use crate::backend::{Device, Hit, MAX_DIM};
use crate::data::Csr;
use crate::error::NotFinite;
use crate::score::graph::{Query, add_scaled};
use crate::score::past::RECENT;
use crate::score::resident::in_range;
use crate::score::{EmbeddedGraph, FlatIndex, length, normalize};

/// The items that the search proposes.
pub const PROPOSED: usize = 160;
/// The priors of the user's cosine, the history's and the item's length, which the search also ranks by.
const PRIORS: [f32; 3] = [3.0, 1.5, 0.7];
/// Its weights of the recent history's cosine, and of the item's degree.
const SEARCH: [f32; 2] = [3.0, 0.3];
/// The latest items whose successors give a direction.
const LATEST: usize = 6;

pub struct Cosines {
    cpu: Cpu,
    graph: EmbeddedGraph,
    directions: Arc<Directions>,
    /// For each item, the direction of those that come after it, once it has been needed.
    successors: Vec<OnceLock<Vec<f32>>>,
}

impl Cosines {
    pub fn new(graph: &EmbeddedGraph, directions: &Arc<Directions>) -> Result<Self> {
        let successors = vec![OnceLock::new(); graph.tables.get("after").map_or(0, |after| after.pattern.rows())];
        Ok(Self { cpu: Cpu::new()?, graph: graph.clone(), directions: directions.clone(), successors })
    }

    /// The direction of a weighted sum of items' directions.
    fn direction(&self, items: impl Iterator<Item = (u32, f32)>) -> Vec<f32> {
        let mut sum = vec![0.0; self.graph.dim()];
        for (item, weight) in items.filter(|it| it.1 > 0.0) {
            add_scaled(&mut sum, weight / self.directions.lengths[item as usize], self.graph.item(item));
        }
        normalize(&mut sum);
        sum
    }

    fn in_view(&self, query: &Query, view: usize) -> Vec<f32> {
        self.direction(query.history.entries.iter().map(|entry| (entry.item, entry.views[view])))
    }
}

impl Source for Cosines {
    fn name(&self) -> &'static str {
        "embeddings"
    }

    fn terms(&self) -> Vec<Term> {
        let [user, history, length] = if self.graph.past.is_ordered() { [1.5, 0.0, 0.5] } else { PRIORS };
        let mut terms = vec![Term::new("user", user, Some(0)), Term::new("history", history, Some(0))];
        terms.extend(Term::in_views("cosine", [0.0, 0.3, 0.7, 0.2], 1..self.graph.past.views()));
        terms.extend(self.graph.tables.get("after").map(|_| Term::new("cosine next", 0.0, Some(RECENT))));
        terms.extend([Term::new("dot", 0.0, Some(0)), Term::new("length", length, None)]);
        terms.extend(["likeness 5", "likeness 10", "likeness 20"].map(|name| Term::new(name, 0.0, Some(0))));
        terms
    }

    fn prepare(&self, query: &Query, work: &mut Work) {
        let mut vectors = [&query.embedding[..], &query.of_history].concat();
        (1..self.graph.past.views()).for_each(|view| vectors.extend(self.in_view(query, view)));
        if let Some(after) = self.graph.tables.get("after") {
            let recent = query.history.entries.iter().map(|entry| (entry.item, entry.views[RECENT]));
            let mut next = vec![0.0; self.graph.dim()];
            let mut latest = crate::score::ranker::sums::highest(recent, LATEST);
            latest.sort_unstable();
            for hit in latest {
                let known = &self.successors[hit.item() as usize];
                add_scaled(&mut next, hit.score(), known.get_or_init(|| self.direction(after.row(hit.item()))));
            }
            vectors.extend(next);
        }
        work.queries = Directions::new(&vectors, self.graph.dim(), length);
    }

    fn describe(&self, query: &Query, work: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        let (first, own_length) = (values.len(), work.queries.lengths[0]);
        self.directions.cosines(&self.cpu, &work.queries, items, values);
        let (end, lengths) = (values.len(), items.iter().map(|&item| self.directions.lengths[item as usize]));
        values.extend_from_within(first..first + items.len());
        values[end..].iter_mut().zip(lengths.clone()).for_each(|(value, length)| *value *= own_length * length);
        values.extend(lengths.map(f32::ln));

        // An item that is very like one of the history's is a better guess than one that is fairly like them all.
        let history: Vec<u32> = query.history.entries.iter().map(|entry| entry.item).collect();
        let (cpu, none) = (&self.cpu, vec![[]; history.len()]);
        let masses = |items: &[u32]| Columns::new(cpu, &self.directions, items).compare(cpu, &history, &none).masses;
        let masses: Vec<_> = items.chunks(COLUMNS).map(masses).collect();
        for sharpness in 0..3 {
            values.extend(
                masses.iter().flat_map(|masses| masses[sharpness]).take(items.len()).map(|mass| (mass + 1e-9).ln()),
            );
        }
    }

    fn affinities(&self, history: &[u32], item: u32) -> Vec<f32> {
        self.directions.between(&self.cpu, item, history).into_iter().map(|cosine| cosine.max(0.0).powi(4)).collect()
    }
}

/// Finds candidates among a fixed set of items, on a device.
pub struct Search {
    cosines: Cosines,
    index: FlatIndex,
}

impl Search {
    pub fn new(device: &Device, graph: &EmbeddedGraph, directions: &Arc<Directions>, among: &[u32]) -> Result<Self> {
        let (cosines, degrees, width) =
            (Cosines::new(graph, directions)?, graph.pairs.column_counts(), Self::width(graph));
        let mut rows = vec![0.0; degrees.len() * width];
        let bias =
            |item: usize| PRIORS[2] * directions.lengths[item].ln() + SEARCH[1] * (degrees[item].max(1) as f32).ln();
        // Biases near zero keep the rows short, which lets the index pass over more of them.
        let mean =
            (among.iter().map(|&item| f64::from(bias(item as usize))).sum::<f64>() / among.len().max(1) as f64) as f32;
        rows.par_chunks_mut(width).enumerate().for_each(|(item, row)| {
            add_scaled(row, directions.lengths[item].recip(), graph.item(item as u32));
            row[graph.dim()..].fill((bias(item) - mean) / PRIORS[0]);
        });
        let trained: Vec<u32> = among.iter().copied().filter(|&item| degrees[item as usize] > 0).collect();
        Ok(Self {
            index: FlatIndex::new(device, &rows, width, if trained.is_empty() { among } else { &trained })?,
            cosines,
        })
    }

    /// The embeddings, and a column for the bias if there is room.
    fn width(graph: &EmbeddedGraph) -> usize {
        (graph.dim() + 1).min(MAX_DIM)
    }

    /// `count` hits for each query, without the items in its row of `excluded`.
    pub fn find(&self, queries: &[Query], excluded: &Csr, count: usize) -> Result<Vec<Hit>> {
        let (graph, width) = (&self.cosines.graph, Self::width(&self.cosines.graph));
        ensure!(queries.iter().all(|query| in_range(&query.embedding)), NotFinite);
        let mut rows = vec![0.0; queries.len() * width];
        rows.par_chunks_mut(width).zip(queries).for_each(|(row, query)| {
            for (embedding, weight) in [&query.embedding, &query.of_history].into_iter().zip(PRIORS) {
                row.iter_mut()
                    .zip(embedding)
                    .zip(std::iter::repeat(length(embedding)))
                    .for_each(|((sum, value), length)| *sum += weight * (value / length));
            }
            if graph.past.is_ordered() {
                add_scaled(row, SEARCH[0], &self.cosines.in_view(query, RECENT));
            }
            row[graph.dim()..].fill(PRIORS[0]);
        });
        self.index.top_k(&rows, excluded, count)
    }
}
