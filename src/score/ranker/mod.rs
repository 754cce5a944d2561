//! The second stage, which `docs/second-stage.md` defines. Sources of evidence propose a few hundred candidates and
//! describe them, a [`Blend`] weighs the terms, and a reranker may reorder the shortlist.
//!
//! The usual candidates depend on the query alone, so no score depends on which items were asked for, or how many.

mod blend;
mod desk;
pub mod migrate;
pub mod sources;
mod sums;
pub mod table;
mod tables;

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
pub use blend::Blend;
use desk::Desk;
pub use desk::Shortlist;
use rayon::prelude::*;
use sources::embeddings::{PROPOSED, Search};
use sources::{Source, Term};
pub use tables::Tables;

use super::explain::Reasons;
use super::graph::Query;
use super::rerank::Reranking;
use super::{CANDIDATES, EmbeddedGraph, Hit, Who};
use crate::backend::Device;
use crate::backend::cpu::directions::Directions;
use crate::data::Csr;

/// If no more items than this may be listed, all of them are scored where the shortlist does not fill a list.
const FEW: usize = 1024;

/// A blend, ready to rank.
pub struct Ranker {
    pub graph: EmbeddedGraph,
    /// Of the items; empty unless something reads them.
    pub(super) directions: Arc<Directions>,
    sources: Vec<Box<dyn Source>>,
    /// The terms of all sources, each with its source's index.
    terms: Vec<(Term, usize)>,
    pub weights: Vec<f32>,
    /// Among the items that can be listed, and among the eligible ones if those differ.
    searches: Vec<Search>,
    listable: Vec<bool>,
    eligible: Vec<u32>,
    is_eligible: Vec<bool>,
    reranking: Option<Reranking>,
    /// Those that no thread is at.
    desks: Mutex<Vec<Desk>>,
}

impl Ranker {
    /// Prepares to rank the `eligible` items, which rise.
    pub fn new(device: &Device, graph: EmbeddedGraph, blend: &Blend, eligible: &[u32]) -> Result<Self> {
        ensure!(blend.is_sound(), "the blend's weights cannot be used: {blend}");
        let mut ranker = Self::with_sources(device, Some(blend), graph, eligible)?;
        let weight = |name: &str| blend.terms().find(|term| term.0 == name).map_or(0.0, |term| term.1);
        ranker.weights = ranker.names().map(weight).collect();
        ranker.reranking =
            blend.reranker.as_ref().map(|reranker| Reranking::new(&ranker, reranker.clone())).transpose()?;
        Ok(ranker)
    }

    /// A ranker with every source that has evidence, and the priors for weights.
    pub fn with_priors(device: &Device, graph: &EmbeddedGraph) -> Result<Self> {
        Self::with_sources(device, None, graph.clone(), &graph.listable())
    }

    fn with_sources(device: &Device, blend: Option<&Blend>, graph: EmbeddedGraph, eligible: &[u32]) -> Result<Self> {
        let (learned, reranks) =
            (sources::use_embeddings(&graph, blend), blend.is_some_and(|it| it.reranker.is_some()));
        let directions =
            Arc::new(if learned || reranks && graph.dim() > 0 { graph.directions()? } else { Directions::default() });
        let sources = sources::available(&graph, &directions, blend)?;
        let terms: Vec<_> =
            (0..sources.len()).flat_map(|at| sources[at].terms().into_iter().map(move |term| (term, at))).collect();
        let all = graph.listable();
        let [listable, is_eligible] = [&all, eligible].map(|items| {
            let mut marks = vec![false; graph.pairs.columns()];
            items.iter().for_each(|&item| marks[item as usize] = true);
            marks
        });
        let sets = std::iter::once(&all[..]).chain((all != eligible && eligible.len() > FEW).then_some(eligible));
        let searches = sets.filter(|_| learned).map(|among| Search::new(device, &graph, &directions, among));
        Ok(Self {
            searches: searches.collect::<Result<_>>()?,
            weights: terms.iter().map(|(term, _)| term.prior).collect(),
            eligible: eligible.to_vec(),
            reranking: None,
            desks: Mutex::default(),
            graph,
            directions,
            sources,
            terms,
            listable,
            is_eligible,
        })
    }

    /// The name of each term.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().map(|(term, _)| term.name.as_str())
    }

    /// The name of each term's source.
    pub fn sources(&self) -> Vec<&'static str> {
        self.terms.iter().map(|&(_, source)| self.sources[source].name()).collect()
    }

    /// Its present weights.
    pub fn blend(&self) -> Blend {
        Blend::of(self.names().zip(self.weights.iter().copied()))
    }

    /// What `each` makes of the position, query and shortlist of each of `who`.
    pub fn shortlists<T: Send>(
        &self,
        who: Who<'_>,
        each: impl Fn(usize, &Query, Shortlist) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.work_on(self.graph.queries(who), |at, query, _, shortlist| each(at, query, shortlist))
    }

    /// `k` hits for each of `who`, without the items in their row of `excluded`.
    pub fn top_k(&self, who: Who<'_>, excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        Ok(self.explained(who, excluded, k, 0)?.0)
    }

    /// As [`Scorer::explained`](super::Scorer::explained).
    pub fn explained(
        &self,
        who: Who<'_>,
        excluded: &Csr,
        k: usize,
        reasons: usize,
    ) -> Result<(Vec<Hit>, Vec<Reasons>)> {
        let queries = self.graph.queries(who);
        let falls_short =
            self.searches.len() > 1 || k > CANDIDATES / 2 || self.graph.past.repeats && !excluded.is_empty();
        let (search, count) = (self.searches.last().filter(|_| falls_short && self.eligible.len() > FEW), k + PROPOSED);
        let further = search.map(|search| search.find(&queries, excluded, count)).transpose()?.unwrap_or_default();
        let lists = self.work_on(queries, |at, query, desk, shortlist| {
            let left_out = excluded.row(at);
            let is_wanted = |item: u32| {
                self.is_eligible.get(item as usize) == Some(&true) && left_out.binary_search(&item).is_err()
            };
            let mut list = match &self.reranking {
                Some(reranking) => reranking.reorder(query, &shortlist),
                None => shortlist.hits.clone(),
            };
            list.retain(|hit| is_wanted(hit.item()));
            let is_short = list.len() < k;
            // A user's own items are no candidates unless repeats count, but a caller may ask for them.
            let is_own = |item: &u32| !self.graph.past.repeats && query.history.items.binary_search(item).is_ok();
            let mut rest: Vec<u32> = query.history.items.iter().copied().filter(|_| !self.graph.past.repeats).collect();
            if is_short && self.eligible.len() <= FEW {
                rest.clone_from(&self.eligible);
            } else if is_short {
                let found = further.chunks(count).nth(at).map_or(&[][..], Hit::filled);
                rest.extend(
                    desk.propose_more(self, query, left_out, count)
                        .into_iter()
                        .chain(found.iter().map(|hit| hit.item())),
                );
            }
            rest.retain(|&item| is_wanted(item) && !shortlist.hits.iter().any(|hit| hit.item() == item));
            rest.sort_unstable();
            rest.dedup();
            let scores = Self::weigh(&self.weights, &desk.describe(self, query, &rest), rest.len());
            let placed =
                |(item, score): (&u32, f32)| Hit::new(*item, if is_own(item) { score } else { shortlist.below(score) });
            list.extend(rest.iter().zip(scores).map(placed));
            list.sort_unstable_by(|a, b| b.cmp(a));
            list.resize(k, Hit::default());
            (list.to_vec(), self.reasons(query, desk, if reasons > 0 { Hit::filled(&list) } else { &[] }, reasons))
        })?;
        let (lists, reasons): (Vec<_>, _) = lists.into_iter().unzip();
        Ok((lists.concat(), reasons))
    }

    /// At most `count` for each item of a list, whose query lies on the desk.
    fn reasons(&self, query: &Query, desk: &mut Desk, list: &[Hit], count: usize) -> Reasons {
        let (items, entries): (Vec<u32>, _) = (list.iter().map(|hit| hit.item()).collect(), &query.history.entries);
        let (values, history) = (desk.describe(self, query, &items), Vec::from_iter(entries.iter().map(|it| it.item)));
        let reasons = |(place, &item): (usize, &u32)| {
            let (mut shares, mut parts) = (vec![0.0; entries.len()], vec![[0.0; 4]; self.sources.len()]);
            for (n, (term, source)) in self.terms.iter().enumerate() {
                term.view
                    .into_iter()
                    .for_each(|view| parts[*source][view] += self.weights[n] * values[n * items.len() + place]);
            }
            for (source, parts) in self.sources.iter().zip(parts).filter(|(_, parts)| *parts != [0.0; 4]) {
                let affinities = source.affinities(&history, item);
                for (view, part) in parts.into_iter().enumerate().filter(|it| it.1 != 0.0) {
                    let pulls = entries.iter().zip(&affinities).map(|(entry, affinity)| entry.views[view] * affinity);
                    let total = pulls.clone().sum::<f32>().max(1e-20);
                    shares.iter_mut().zip(pulls).for_each(|(share, pull)| *share += part * (pull / total));
                }
            }
            super::explain::largest(history.iter().copied().zip(shares), count)
        };
        items.iter().enumerate().map(reasons).collect()
    }

    /// The scores of `count` items, from a row of values for each term.
    pub fn weigh(weights: &[f32], values: &[f32], count: usize) -> Vec<f32> {
        let mut scores = vec![0.0; count];
        values
            .chunks(count.max(1))
            .zip(weights)
            .for_each(|(row, &weight)| super::graph::add_scaled(&mut scores, weight, row));
        scores
    }

    /// Shows `each` every query with its position, its shortlist and the desk that it lies on.
    fn work_on<T: Send>(
        &self,
        queries: Vec<Query>,
        each: impl Fn(usize, &Query, &mut Desk, Shortlist) -> T + Sync,
    ) -> Result<Vec<T>> {
        let find = |search: &Search| {
            let (mut offsets, mut barred) = (vec![0], Vec::new());
            for query in &queries {
                barred.extend_from_slice(if self.graph.past.repeats { &[] } else { &query.history.items });
                offsets.push(u32::try_from(barred.len())?);
            }
            search.find(&queries, &Csr::from_parts(self.listable.len(), offsets, barred)?, PROPOSED)
        };
        let found = self.searches.first().map(find).transpose()?.unwrap_or_default();
        let desks = || self.desks.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let run = |(n, queries): (usize, Vec<Query>)| {
            let free = desks().pop();
            let mut desk = free.unwrap_or_else(|| Desk::new(self));
            let one = |(at, query)| {
                let shortlist = desk.shortlist(self, query, found.chunks(PROPOSED).nth(at).map_or(&[], Hit::filled));
                each(at, query, &mut desk, shortlist)
            };
            let results: Vec<T> = (n * 16..).zip(&queries).map(one).collect();
            desks().push(desk);
            results
        };
        Ok(queries.into_par_iter().chunks(16).enumerate().flat_map_iter(run).collect())
    }
}
