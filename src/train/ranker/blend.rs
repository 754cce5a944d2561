//! Fitting a blend's weights: a softmax over each user's best candidates should favour their held-out items.
//! That loss is convex in the weights, and far smoother than recall, so a few Newton steps settle it.

use anyhow::{Context, Result};
use nalgebra::{SMatrix, SVector};
use rayon::prelude::*;

use crate::backend::Device;
use crate::backend::Hit;
use crate::config::MAX_HOPS;
use crate::data::Csr;
use crate::metrics::EvalSet;
use crate::score::blend::{Among, Blend, Blender, NAMES};
use crate::score::{EmbeddedGraph, Who, dot, length};

/// The items of each user that the softmax is over.
const CANDIDATES: usize = 128;
/// The pull towards the starting weights, in users' worth of evidence.
const PULL: f64 = 0.1;
const STEPS: usize = 30;
/// Sums are taken over this many users at a time, whatever the threads.
const CHUNK: usize = 64;
const TERMS: usize = NAMES.len() + MAX_HOPS;
/// The main memory that fitting takes for a user.
pub const USER_BYTES: usize = CANDIDATES * TERMS * size_of::<f32>();

type Vector = SVector<f64, TERMS>;
type Matrix = SMatrix<f64, TERMS, TERMS>;

/// One user who has a held-out item among their candidates.
struct Example {
    /// The terms of each candidate.
    terms: Vec<SVector<f32, TERMS>>,
    /// The places of the held-out items.
    wanted: Vec<usize>,
    /// What each of those adds to the user's recall.
    worth: f64,
}

/// Candidates with their terms, from which weights are fitted.
pub struct Examples {
    start: Blend,
    users: Vec<Example>,
}

impl Examples {
    /// Ranks the users of `eval_set` by the fixed weights, and keeps the terms of a blend with `hops` hops for each
    /// one's best items. `proceed` is told the number of users in each block before it is ranked.
    pub fn gather(
        device: &Device,
        graph: &EmbeddedGraph,
        hops: usize,
        eval_set: &EvalSet<'_>,
        proceed: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let mut start = Blend { hops: vec![0.0; hops], ..Blend::fixed() };
        if graph.embeddings.history.is_empty() {
            start.user += std::mem::take(&mut start.history);
        }
        if graph.dim() == 0 {
            (start.user, start.length) = (0.0, 0.0);
        }
        let blender = Blender::new(device, graph, &start, &graph.pairs.occupied_columns())?;
        let (mut examples, mut users) = (Self { start, users: Vec::new() }, eval_set.users().to_vec());
        users.retain(|&user| !graph.pairs.row(user as usize).is_empty());
        for users in users.chunks(EvalSet::block(CANDIDATES)) {
            proceed(users.len())?;
            examples.add(graph, &blender, users, eval_set.held_out())?;
        }
        Ok(examples)
    }

    fn add(&mut self, graph: &EmbeddedGraph, blender: &Blender, users: &[u32], held_out: &Csr) -> Result<()> {
        let (who, dim) = (Who::Users(users), graph.dim());
        let histories = graph.histories(who);
        let vectors = [graph.query_embeddings(who)?, graph.history_embeddings(&histories)];
        blender.rank(graph, who, |mut block| {
            let hits = block.best(Among::Trained, block.histories, CANDIDATES)?;
            let learned = |(query, hits): (usize, &[Hit])| {
                let items: Vec<usize> =
                    hits.iter().filter(|hit| !hit.is_empty()).map(|hit| hit.item() as usize).collect();
                let held_out = held_out.row(users[query] as usize);
                let is_wanted = |&place: &usize| held_out.binary_search(&(items[place] as u32)).is_ok();
                let wanted: Vec<usize> = (0..items.len()).filter(is_wanted).collect();
                let vectors = vectors.each_ref().map(|all| &all[query * dim..][..dim]).map(|own| (own, length(own)));
                let terms = |&item: &usize| {
                    let (vector, norm) = (&graph.embeddings.items[item * dim..][..dim], blender.lengths[item]);
                    let [user, history] = vectors.map(|(own, length)| dot(own, vector) / length / norm);
                    let known = [user, history, norm.ln(), blender.degrees[item].ln()];
                    SVector::from_fn(|term, _| known.get(term).copied().unwrap_or(0.0))
                };
                let worth = 1.0 / held_out.len() as f64;
                let example =
                    (!wanted.is_empty()).then(|| Example { terms: items.iter().map(terms).collect(), wanted, worth });
                example.map(|example| (query - block.queries.start, items, example))
            };
            let lists = block.queries.clone().into_par_iter().zip(hits.par_chunks(CANDIDATES));
            let mut found: Vec<_> = lists.filter_map(learned).collect();
            for term in 0..=self.start.hops.len() {
                let alone: Vec<f32> = (0..=term).map(|other| f32::from(other == term)).collect();
                block.walk.mix(&alone, block.scales, None)?;
                let (scores, width) = (block.walk.scores()?, block.walk.width());
                for (column, items, example) in &mut found {
                    for (terms, item) in example.terms.iter_mut().zip(items) {
                        terms[NAMES.len() - 1 + term] = scores[*item * width + *column];
                    }
                }
            }
            self.users.extend(found.into_iter().map(|(_, _, example)| example));
            Ok(())
        })
    }

    /// The best weights. The terms that `dropped` names, as [`Blend::terms`] does, get none.
    pub fn fit(&self, dropped: &[&str]) -> Result<Blend> {
        let (mut start, mut free) = (Vector::zeros(), Vector::zeros());
        for (term, (_, weight)) in self.start.terms().enumerate().filter(|(_, (name, _))| !dropped.contains(&&**name)) {
            (start[term], free[term]) = (weight.into(), 1.0);
        }
        // A term's pull follows its variance, so that its unit does not matter. One that never varies stays as it is.
        let variances = self.loss(&Vector::zeros()).curvature.diagonal() / self.users.len().max(1) as f64;
        free.zip_apply(&variances, |free, variance| *free *= f64::from(variance > 1e-12));
        let pull = variances.zip_map(&free, |variance, free| if free > 0.0 { PULL * variance } else { 1.0 });
        let pulled = |weights: &Vector| {
            let (Loss { value, slope, curvature }, away) = (self.loss(weights), weights - start);
            Loss {
                value: value + 0.5 * away.dot(&pull.component_mul(&away)),
                slope: slope.component_mul(&free) + pull.component_mul(&away),
                curvature: curvature.component_mul(&(free * free.transpose())) + Matrix::from_diagonal(&pull),
            }
        };
        let (mut weights, mut loss) = (start, pulled(&start));
        for _ in 0..STEPS {
            let step = loss.curvature.cholesky().context("the blend's terms are not finite")?.solve(&loss.slope);
            if step.dot(&loss.slope) < 1e-4 {
                break;
            }
            let tries = (0..20).map(|halvings| weights - step * 0.5f64.powi(halvings));
            let Some(better) = tries.map(|next| (next, pulled(&next))).find(|(_, next)| next.value < loss.value) else {
                break;
            };
            (weights, loss) = better;
        }
        let [user, history, length, degree, neighbours, hops @ ..]: [f32; TERMS] = weights.cast().into();
        let hops = hops[..self.start.hops.len()].to_vec();
        Ok(Blend { user, history, length, degree, neighbours: Some(neighbours), hops, reranker: None })
    }

    fn loss(&self, weights: &Vector) -> Loss {
        let chunk = |users: &[Example]| users.iter().map(|user| user.loss(weights)).fold(Loss::default(), Loss::plus);
        self.users.par_chunks(CHUNK).map(chunk).collect::<Vec<_>>().into_iter().fold(Loss::default(), Loss::plus)
    }
}

/// A loss, with its first and second derivatives by the weights.
struct Loss {
    value: f64,
    slope: Vector,
    curvature: Matrix,
}

impl Default for Loss {
    fn default() -> Self {
        Self { value: 0.0, slope: Vector::zeros(), curvature: Matrix::zeros() }
    }
}

impl Loss {
    fn plus(self, other: Self) -> Self {
        let Self { value, slope, curvature } = other;
        Self { value: self.value + value, slope: self.slope + slope, curvature: self.curvature + curvature }
    }
}

impl Example {
    fn loss(&self, weights: &Vector) -> Loss {
        let terms: Vec<Vector> = self.terms.iter().map(|terms| terms.cast()).collect();
        let top = terms.iter().map(|terms| terms.dot(weights)).fold(f64::NEG_INFINITY, f64::max);
        let odds: Vec<f64> = terms.iter().map(|terms| (terms.dot(weights) - top).exp()).collect();
        let total: f64 = odds.iter().sum();
        let mean = terms.iter().zip(&odds).map(|(terms, &odds)| terms * odds).sum::<Vector>() / total;
        let spread = |(terms, &odds): (&Vector, &f64)| (terms - mean) * odds * (terms - mean).transpose();
        let covariance = terms.iter().zip(&odds).map(spread).sum::<Matrix>() / total;
        let (wanted, count) = (self.wanted.iter().map(|&place| terms[place]).sum::<Vector>(), self.wanted.len() as f64);
        Loss {
            value: self.worth * (count * (top + total.ln()) - wanted.dot(weights)),
            slope: self.worth * (count * mean - wanted),
            curvature: self.worth * count * covariance,
        }
    }
}
