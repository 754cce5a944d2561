//! Fitting a blend's weights: a softmax over each user's shortlist should favour their held-out items.
//! That loss is convex in the weights, and far smoother than recall, so a few Newton steps settle it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::matrix::{Floats, Left, Shape, multiply};
use crate::metrics::EvalSet;
use crate::random;
use crate::score::ranker::{Ranker, Shortlist};
use crate::score::{CANDIDATES, Who, dot};

/// The users with a held-out item on their shortlist that each round takes. The first round's weights draw up the
/// shortlists of the second.
pub const ROUNDS: [usize; 2] = [1000, 6000];
/// The pull towards the priors, in users' worth of evidence.
const PULL: f64 = 50.0;
const STEPS: usize = 30;
/// Sums are taken over this many users at a time, whatever the threads.
const CHUNK: usize = 32;
/// Users are ranked this many at a time.
const BLOCK: usize = 1024;

type Vector = DVector<f64>;
type Matrix = DMatrix<f64>;

pub fn bytes(users: usize, terms: usize) -> usize {
    users.min(ROUNDS[1] + BLOCK) * CANDIDATES * terms * size_of::<f32>()
}

/// One user who has a held-out item on their shortlist.
struct Example {
    /// A row for each term.
    values: Vec<f32>,
    places: usize,
    /// The places of the held-out items.
    wanted: Vec<usize>,
    /// What each of those adds to the user's recall.
    worth: f32,
}

/// Shortlists with their terms, from which weights are fitted.
pub struct Examples {
    cpu: Cpu,
    users: Vec<Example>,
    /// The users who were ranked to find those.
    ranked: usize,
}

/// The best weights, and the loss's curvature there.
pub struct Fit(Vector, Matrix);

impl Fit {
    pub fn weights(&self) -> Vec<f32> {
        single(&self.0)
    }
}

fn single(weights: &Vector) -> Vec<f32> {
    weights.iter().map(|&weight| weight as f32).collect()
}

impl Examples {
    /// Ranks users of `eval_set` until there are `most` examples. `proceed` is told the number in each block.
    pub fn gather(
        ranker: &Ranker,
        eval_set: &EvalSet<'_>,
        most: usize,
        proceed: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let (mut examples, mut users) =
            (Self { cpu: Cpu::new()?, users: Vec::new(), ranked: 0 }, eval_set.users().to_vec());
        users.retain(|&user| !ranker.graph.past.pairs.row(user as usize).is_empty());
        users.sort_by_key(|&user| random::bits(1, user));
        for users in users.chunks(BLOCK) {
            if examples.users.len() >= most {
                break;
            }
            proceed(users.len())?;
            let found = ranker.shortlists(Who::Users(users), |at, _, Shortlist { hits, values, .. }| {
                let held_out = eval_set.held_out().row(users[at] as usize);
                let wanted: Vec<usize> =
                    (0..hits.len()).filter(|&place| held_out.binary_search(&hits[place].item()).is_ok()).collect();
                (!wanted.is_empty()).then(|| Example {
                    values,
                    places: hits.len(),
                    wanted,
                    worth: (held_out.len() as f32).recip(),
                })
            })?;
            examples.users.extend(found.into_iter().flatten());
            examples.ranked += users.len();
        }
        Ok(examples)
    }

    /// The best weights near the `priors`, sought from `start`.
    pub fn fit(&self, priors: &[f32], start: &[f32]) -> Result<Fit> {
        let [priors, mut weights] = [priors, start].map(|weights| DVector::from_column_slice(weights).cast::<f64>());
        // A term's pull follows its variance, so that its unit does not matter. One that never varies keeps its prior.
        let variances = self.loss(&Vector::zeros(priors.len())).curvature.diagonal() / self.users.len().max(1) as f64;
        let pull = variances.map(|variance| if variance > 1e-9 { PULL * variance + 0.01 } else { 1.0 });
        let pulled = |weights: &Vector| {
            let away = weights - &priors;
            let slope = pull.component_mul(&away);
            self.loss(weights).plus(Loss {
                value: 0.5 * away.dot(&slope),
                slope,
                curvature: Matrix::from_diagonal(&pull),
            })
        };
        let mut loss = pulled(&weights);
        for _ in 0..STEPS {
            let step =
                loss.curvature.clone().cholesky().context("the blend's terms are not finite")?.solve(&loss.slope);
            if step.dot(&loss.slope) < 1e-3 {
                break;
            }
            let tries = (0..20).map(|halvings| &weights - &step * 0.5f64.powi(halvings));
            let Some(better) = tries.map(|next| (pulled(&next), next)).find(|(next, _)| next.value < loss.value) else {
                break;
            };
            (loss, weights) = better;
        }
        Ok(Fit(weights, loss.curvature))
    }

    /// The recall at `k` that is lost without the terms of each of the `sources`, when the others take one Newton
    /// step to make up for them.
    pub fn losses(&self, Fit(weights, curvature): &Fit, sources: &[&str], k: usize) -> BTreeMap<String, f64> {
        let recall = |weights: &Vector| {
            let weights = single(weights);
            let recalls: Vec<f64> = self.users.par_iter().map(|user| user.recall(&weights, k).into()).collect();
            recalls.iter().sum::<f64>() / self.ranked.max(1) as f64
        };
        let whole = recall(weights);
        let without = |source: &str| {
            let (gone, kept): (Vec<usize>, Vec<usize>) = (0..sources.len()).partition(|&term| sources[term] == source);
            let rows = curvature.select_rows(&kept);
            let step = rows
                .select_columns(&kept)
                .cholesky()?
                .solve(&(rows.select_columns(&gone) * weights.select_rows(&gone)));
            let mut others = Vector::zeros(sources.len());
            kept.iter().zip(&step).for_each(|(&term, step)| others[term] = weights[term] + step);
            Some((source.to_owned(), whole - recall(&others)))
        };
        sources.chunk_by(|a, b| a == b).filter_map(|terms| without(terms[0])).collect()
    }

    fn loss(&self, weights: &Vector) -> Loss {
        let (terms, weights, width) = (weights.len(), single(weights), weights.len().next_multiple_of(32));
        let chunk = |users: &[Example]| {
            let (mut loss, mut spread, mut curvature) =
                (Loss::zero(terms), Floats::zeros(CANDIDATES * width), Floats::zeros(width * width));
            for user in users {
                user.add_loss(&weights, &mut loss, &mut spread, width);
                let shape = Shape { rows: terms.next_multiple_of(4), depth: user.places, columns: width };
                multiply(&self.cpu, shape, Left::Transposed(&spread, width), (&spread, width), (&mut curvature, width));
            }
            Loss {
                curvature: Matrix::from_fn(terms, terms, |row, column| curvature[row * width + column].into()),
                ..loss
            }
        };
        self.users.par_chunks(CHUNK).map(chunk).collect::<Vec<_>>().into_iter().fold(Loss::zero(terms), Loss::plus)
    }
}

/// A loss, with its first and second derivatives by the weights.
struct Loss {
    value: f64,
    slope: Vector,
    curvature: Matrix,
}

impl Loss {
    fn zero(terms: usize) -> Self {
        Self { value: 0.0, slope: Vector::zeros(terms), curvature: Matrix::zeros(terms, terms) }
    }

    fn plus(self, Self { value, slope, curvature }: Self) -> Self {
        Self { value: self.value + value, slope: self.slope + slope, curvature: self.curvature + curvature }
    }
}

impl Example {
    fn scores(&self, weights: &[f32]) -> Vec<f32> {
        Ranker::weigh(weights, &self.values, self.places)
    }

    fn recall(&self, weights: &[f32], k: usize) -> f32 {
        let scores = self.scores(weights);
        let is_listed = |&&place: &&usize| scores.iter().filter(|&&other| other >= scores[place]).count() <= k;
        self.worth * self.wanted.iter().filter(is_listed).count() as f32
    }

    /// Adds to the value and the slope, and writes the rows of `width` whose product with themselves is the curvature.
    fn add_loss(&self, weights: &[f32], loss: &mut Loss, spread: &mut [f32], width: usize) {
        let (scores, mass) = (self.scores(weights), self.worth * self.wanted.len() as f32);
        let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let odds: Vec<f32> = scores.iter().map(|score| (score - top).max(-30.0).exp()).collect();
        let total: f32 = odds.iter().sum();
        let roots: Vec<f32> = odds.iter().map(|odds| (mass * odds / total).sqrt()).collect();
        loss.value +=
            self.wanted.iter().map(|&place| f64::from(self.worth * (top - scores[place] + total.ln()))).sum::<f64>();
        for (term, values) in self.values.chunks(self.places).enumerate() {
            let mean = dot(values, &odds) / total;
            loss.slope[term] +=
                self.wanted.iter().map(|&place| f64::from(self.worth * (mean - values[place]))).sum::<f64>();
            let column = spread[term..].iter_mut().step_by(width);
            column.zip(values).zip(&roots).for_each(|((out, value), root)| *out = root * (value - mean));
        }
    }
}
