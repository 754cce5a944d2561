//! Ranking by a blended score.

use std::ops::Range;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::Blend;
use super::filter::{self, Among, Filter, Items, Walk};
use crate::backend::{Device, Hit};
use crate::data::Csr;
use crate::error::NotFinite;
use crate::score::resident::in_range;
use crate::score::{EmbeddedGraph, Who, length, normalize};

/// The graph's terms are divided by the mean of this many of the highest neighbours' terms outside the history.
const TOP: usize = 20;

/// A blend, ready to rank on a device.
pub struct Blender {
    pub blend: Blend,
    pub filter: Box<dyn Filter>,
    /// Each item's number of training pairs, and at least one.
    pub degrees: Vec<f32>,
    /// The length of each item's embedding.
    pub lengths: Vec<f32>,
    /// Whether the eligible items differ from the trained ones.
    restricted: bool,
}

/// A block of queries whose histories have been through the graph.
pub struct Scored<'a> {
    /// Which of the queries it has.
    pub queries: Range<usize>,
    pub histories: &'a Csr,
    pub scales: &'a [f32],
    pub walk: &'a mut dyn Walk,
    blender: &'a Blender,
    vectors: &'a [f32],
    /// The items whose scores the walk holds.
    mixed: Option<Among>,
}

impl Scored<'_> {
    /// The block's rows of a matrix that has one for every query.
    pub fn rows(&self, matrix: &Csr) -> Csr {
        rows(matrix, self.queries.clone())
    }

    /// `k` hits for each query of the block, without the items in its row of `excluded`.
    pub fn best(&mut self, among: Among, excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        let among = if self.blender.restricted { among } else { Among::Trained };
        if self.mixed.replace(among) != Some(among) {
            self.walk.mix(&self.blender.blend.graph_weights(), self.scales, Some((self.vectors, among)))?;
        }
        self.walk.best(excluded, k)
    }
}

impl Blender {
    /// Prepares to rank the `eligible` items.
    pub fn new(device: &Device, graph: &EmbeddedGraph, blend: &Blend, eligible: &[u32]) -> Result<Self> {
        ensure!(blend.is_sound(), "the blend's weights cannot be used: {blend}");
        ensure!(in_range(&graph.embeddings.items), NotFinite);
        let degrees: Vec<f32> = graph.pairs.column_counts().into_iter().map(|count| count.max(1) as f32).collect();
        let (dim, mut directions) = (graph.dim(), graph.embeddings.items.to_vec());
        let lengths: Vec<f32> = match dim {
            0 => vec![1.0; degrees.len()],
            _ => directions.par_chunks_mut(dim).map(normalize).collect(),
        };
        let trained = graph.pairs.occupied_columns();
        let biases = [&trained, eligible].map(|ranked| {
            let mut biases = vec![f32::NAN; degrees.len()];
            for item in ranked.iter().map(|&item| item as usize) {
                biases[item] = blend.length * lengths[item].ln() + blend.degree * degrees[item].ln();
            }
            biases
        });
        let items = Items { dim, directions, biases };
        let filter = filter::load(device, blend, &graph.pairs, &items, graph.config.precision)?;
        Ok(Self { blend: blend.clone(), filter, degrees, lengths, restricted: trained != eligible })
    }

    /// `k` hits for each of `who`, without the items in their row of `excluded`.
    pub fn top_k(&self, graph: &EmbeddedGraph, who: Who<'_>, excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        let mut hits = Vec::with_capacity(excluded.rows() * k);
        self.rank(graph, who, |mut block| {
            hits.extend(block.best(Among::Eligible, &block.rows(excluded), k)?);
            Ok(())
        })?;
        Ok(hits)
    }

    /// Shows `each` one block of `who` at a time.
    pub fn rank(
        &self,
        graph: &EmbeddedGraph,
        who: Who<'_>,
        mut each: impl FnMut(Scored<'_>) -> Result<()>,
    ) -> Result<()> {
        let (dim, histories) = (graph.dim(), graph.histories(who));
        let vectors = self.queries(graph, who, &histories)?;
        self.spread(&histories, |walk, queries, scales| {
            let (vectors, histories) =
                (&vectors[queries.start * dim..queries.end * dim], &rows(&histories, queries.clone()));
            each(Scored { queries, histories, scales, walk, blender: self, vectors, mixed: None })
        })
    }

    /// Takes the histories through the graph, and shows `each` every block with its range and its scales.
    pub fn spread(
        &self,
        histories: &Csr,
        mut each: impl FnMut(&mut dyn Walk, Range<usize>, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let mut walk = self.filter.walk(histories.rows())?;
        for first in (0..histories.rows()).step_by(walk.width()) {
            let queries = first..histories.rows().min(first + walk.width());
            let (histories, mut scales) = (rows(histories, queries.clone()), vec![1.0; queries.len()]);
            walk.spread(&histories)?;
            if self.blend.neighbours.is_some() {
                walk.mix(&[1.0], &scales, None)?;
                for (scale, best) in scales.iter_mut().zip(walk.best(&histories, TOP)?.chunks(TOP)) {
                    let mean = best.iter().map(|hit| hit.score().max(0.0)).sum::<f32>() / TOP as f32;
                    // A history that leads to no other item leaves the graph nothing to say.
                    *scale = if mean > 0.0 { mean.recip() } else { 0.0 };
                }
            }
            each(&mut *walk, queries, &scales)?;
        }
        Ok(())
    }

    /// The embeddings whose products with the items' directions are the two cosines' share of the score.
    fn queries(&self, graph: &EmbeddedGraph, who: Who<'_>, histories: &Csr) -> Result<Vec<f32>> {
        let (mut queries, from_history) = (graph.query_embeddings(who)?, graph.history_embeddings(histories));
        ensure!(in_range(&queries) && in_range(&from_history), NotFinite);
        let dim = graph.dim().max(1);
        queries.par_chunks_mut(dim).zip(from_history.par_chunks(dim)).for_each(|(query, history)| {
            let (own, other) = (length(query), length(history));
            for (value, history) in query.iter_mut().zip(history) {
                *value = self.blend.user * (*value / own) + self.blend.history * (history / other);
            }
        });
        Ok(queries)
    }
}

fn rows(matrix: &Csr, range: Range<usize>) -> Csr {
    Csr::united_rows(&[matrix], &range.map(|row| row as u32).collect::<Vec<_>>())
}
