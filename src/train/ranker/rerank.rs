//! Fitting a reranker on validation.
//!
//! The users are dealt into folds, and each network learns from all folds but one. It is judged on that one, so the
//! validation score, and how far the networks are trusted, rest on users that were not learned from.

use anyhow::Result;
use rayon::prelude::*;

use super::learner::{EPOCHS, Example, Learner};
use crate::backend::Hit;
use crate::backend::cpu::network::{Pass, UNITS};
use crate::metrics::{EvalSet, Groups, Metrics};
use crate::random;
use crate::score::ranker::Ranker;
use crate::score::rerank::features::{FEATURES, Features};
use crate::score::rerank::{CANDIDATES, Reranker, reorder};
use crate::score::{EmbeddedGraph, Who};

const FOLDS: usize = 4;
/// The features are standardised on about this many users.
const SAMPLE: usize = 1024;
/// Fewer users than this cannot teach so many weights.
const FEWEST_USERS: usize = 200;
/// The factors of the networks' output that are tried.
const TRUSTS: [f32; 6] = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0];

type Scores = (Metrics, Groups);

pub fn bytes(users: usize, terms: usize) -> usize {
    users * (FEATURES + terms + 4 + size_of::<Hit>()) * CANDIDATES
}

pub fn can_fit(graph: &EmbeddedGraph, users: usize) -> bool {
    graph.dim() > 0 && users >= FEWEST_USERS && graph.config.k <= CANDIDATES
}

/// Networks to follow `ranker`, unless they are no help, and the validation scores with them.
pub fn fit(
    ranker: &Ranker,
    eval_set: &EvalSet<'_>,
    count: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<(Option<Reranker>, Option<Scores>)> {
    let (users, terms) = (eval_set.users(), Vec::from_iter(ranker.names().map(String::from)));
    let features = Features::new(ranker, &terms)?;
    let sample = ranker.shortlists(Who::Users(eval_set.part(SAMPLE).users()), |_, query, shortlist| {
        (features.of(query, &shortlist), if query.history.entries.is_empty() { 0 } else { shortlist.hits.len() })
    })?;
    let (mut reranker, mut examples) = (standardise(sample, terms), Vec::with_capacity(users.len()));
    for users in users.chunks(EvalSet::block(2 * CANDIDATES)) {
        count(2 * users.len())?;
        examples.extend(ranker.shortlists(Who::Users(users), |at, query, shortlist| {
            // A user without a history gets the fallback, and so has nothing to teach.
            let held_out =
                if query.history.entries.is_empty() { &[] } else { eval_set.held_out().row(users[at] as usize) };
            Example::new(shortlist.hits.clone(), held_out, || reranker.inputs(features.of(query, &shortlist)))
        })?);
    }

    let key = random::derive(ranker.graph.config.seed, 9);
    let learner = |fold: usize| {
        let others = examples.iter().enumerate().filter(|(at, _)| at % FOLDS != fold).map(|(_, example)| example);
        Learner::new(features.cpu, random::derive(key, fold as u64), reranker.width(), others)
    };
    let mut learners = (0..FOLDS).map(learner).collect::<Result<Vec<_>>>()?;
    for epoch in 0..EPOCHS {
        count(users.len() / EPOCHS)?;
        learners.par_iter_mut().try_for_each(|learner| learner.epoch(epoch))?;
    }
    reranker.networks = learners.iter().map(|learner| learner.weights.values.to_vec()).collect();

    let pass = || Pass::new(features.cpu);
    let unseen = |pass: &mut Pass, (at, example): (usize, &Example)| {
        example.losses(pass, &reranker.networks[at % FOLDS], TRUSTS)
    };
    let losses: Vec<_> = examples.par_iter().enumerate().map_init(pass, unseen).collect();
    let total = |n: usize| losses.iter().map(|losses| f64::from(losses[n])).sum::<f64>();
    let best = (0..TRUSTS.len()).min_by(|&a, &b| total(a).total_cmp(&total(b))).filter(|_| reranker.is_sound());
    let trust = best.map_or(0.0, |best| TRUSTS[best]);
    reranker
        .networks
        .iter_mut()
        .flat_map(|weights| weights.iter_mut().rev().take(UNITS))
        .for_each(|weight| *weight *= trust);

    let unseen = |pass: &mut Pass, (at, example): (usize, &Example)| match example.teaches() && trust > 0.0 {
        true => reorder(pass, &reranker.networks[at % FOLDS..][..1], &example.inputs(), &example.hits),
        false => example.hits.clone(),
    };
    let mut lists = examples.par_iter().enumerate().map_init(pass, unseen).collect::<Vec<_>>().into_iter();
    let rank = |users: &[u32], _: &_, k| {
        let padded = |list: Vec<Hit>| list.into_iter().chain(std::iter::repeat(Hit::default())).take(k);
        Ok(lists.by_ref().take(users.len()).flat_map(padded).collect())
    };
    let scores = eval_set.score_each(&[ranker.graph.config.k], rank, |_, _, _| Ok(()))?;
    Ok(((trust > 0.0).then_some(reranker), scores))
}

/// A reranker without networks, whose inputs have mean zero and deviation one on a `sample` of features, each with
/// the length of its shortlist. A feature that never varies gets no weight.
fn standardise(sample: Vec<(Vec<f32>, usize)>, terms: Vec<String>) -> Reranker {
    let measure = |feature: usize| {
        let values = sample.iter().flat_map(|(features, places)| &features[feature * CANDIDATES..][..*places]);
        let (values, count) = (values.clone().map(|&value| f64::from(value)), values.count().max(1) as f64);
        let mean = values.clone().sum::<f64>() / count;
        let deviation = (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        (mean as f32, if deviation > 1e-4 { deviation.recip() as f32 } else { 0.0 })
    };
    let (means, factors) = (0..FEATURES + terms.len()).map(measure).unzip();
    Reranker { terms, means, factors, networks: Vec::new() }
}
