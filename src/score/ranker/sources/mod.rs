//! The sources of evidence. Each proposes candidates, and gives every candidate a value for each of its terms.

pub mod audience;
pub mod ease;
pub mod embeddings;
pub mod graph;
pub mod order;
mod popularity;
mod repeats;
pub mod tags;
mod walk;

use std::sync::Arc;

use anyhow::Result;

use super::Blend;
use super::sums::{Sums, highest};
use crate::backend::cpu::directions::Directions;
use crate::score::EmbeddedGraph;
use crate::score::graph::Query;
use crate::score::past::VIEWS;

/// A scale is the mean of this many of the highest values among the candidates.
const TOP: usize = 20;

/// One term of the score.
#[derive(Clone)]
pub struct Term {
    pub name: String,
    /// Its weight until validation says otherwise.
    pub prior: f32,
    /// The view of the history that it is made from, if any.
    pub view: Option<usize>,
}

impl Term {
    fn new(name: &str, prior: f32, view: Option<usize>) -> Self {
        Self { name: name.into(), prior, view }
    }

    /// A term for each of these views.
    fn in_views(name: &str, priors: [f32; 4], views: std::ops::Range<usize>) -> Vec<Self> {
        views.map(|view| Self::new(&format!("{name} {}", VIEWS[view]), priors[view], Some(view))).collect()
    }
}

/// What a source keeps while it works on one query.
#[derive(Default)]
pub struct Work {
    views: Sums<4>,
    singles: [Sums<1>; 4],
    queries: Directions,
    /// They are set by the first items that are described, which are the usual candidates.
    pub scales: [Option<f32>; 4],
}

impl Work {
    /// One over the mean of the highest `values`, or zero if none is above zero.
    fn scale(&mut self, slot: usize, values: &[f32]) -> f32 {
        *self.scales[slot].get_or_insert_with(|| {
            let mut best = highest((0..).zip(values.iter().copied()), TOP);
            best.sort_unstable();
            let mean = best.iter().map(|hit| hit.score()).sum::<f32>() / TOP as f32;
            if mean > 1e-20 { mean.recip() } else { 0.0 }
        })
    }
}

/// The candidates that are asked for.
pub struct Wanted<'a> {
    /// Whether each item may be one.
    pub open: &'a [bool],
    /// Each source proposes at least this many, if it can.
    pub least: usize,
}

/// One kind of evidence.
pub trait Source: Send + Sync {
    /// What the report calls it.
    fn name(&self) -> &'static str;

    fn terms(&self) -> Vec<Term>;

    /// Begins on a query.
    fn prepare(&self, _query: &Query, _work: &mut Work) {}

    /// Adds its best items to the `candidates`.
    fn propose(&self, _query: &Query, _work: &Work, _wanted: &Wanted<'_>, _candidates: &mut Vec<u32>) {}

    /// Appends a row for each term, with a value for each of `items`.
    fn describe(&self, query: &Query, work: &mut Work, items: &[u32], values: &mut Vec<f32>);

    /// How strongly it links each item of a history to another. Explanations share out its terms by that.
    fn affinities(&self, history: &[u32], _item: u32) -> Vec<f32> {
        vec![0.0; history.len()]
    }
}

/// Whether `graph` has embeddings, and `blend` a use for them.
pub fn use_embeddings(graph: &EmbeddedGraph, blend: Option<&Blend>) -> bool {
    graph.dim() > 0 && blend.is_none_or(|blend| blend.uses(&["user", "history", "length"]))
}

/// The sources that `graph` has evidence for, and that `blend` has a use for. Popularity always fills up a list.
pub fn available(
    graph: &EmbeddedGraph,
    directions: &Arc<Directions>,
    blend: Option<&Blend>,
) -> Result<Vec<Box<dyn Source>>> {
    let wants = |words: &[&str]| blend.is_none_or(|blend| blend.uses(words));
    let table = |name: &'static str| (graph.tables.get(name).is_some() && wants(&[name])).then_some(name);
    let mut sources: Vec<Box<dyn Source>> = Vec::new();
    let walks = graph.tables.get("near").is_some() && wants(&["neighbours", "hop", "near"]);
    let (audience, (popularity, walks)) = rayon::join(
        || use_embeddings(graph, blend).then(|| audience::Audience::new(graph)),
        || rayon::join(|| popularity::Popularity::new(graph, blend), || walks.then(|| graph::Graph::new(graph, blend))),
    );
    if let Some(audience) = audience {
        sources.extend([Box::new(embeddings::Cosines::new(graph, directions)?) as Box<dyn Source>, Box::new(audience)]);
    }
    sources.push(Box::new(popularity));
    sources.extend(walks.map(|walks| Box::new(walks) as _));
    sources.extend(
        ["ease", "lately"].into_iter().filter_map(table).map(|name| Box::new(ease::Ease::new(graph, name)) as _),
    );
    sources.extend(
        ["after", "before"].into_iter().filter_map(table).map(|name| Box::new(order::Order::new(graph, name)) as _),
    );
    if table("tags").is_some() {
        sources.push(Box::new(tags::Tags::new(graph)?));
    }
    if graph.past.repeats {
        sources.push(Box::new(repeats::Repeats::new(graph)));
    }
    Ok(sources)
}
