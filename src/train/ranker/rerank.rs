//! Fitting a reranker on validation, and deciding whether to keep it.
//!
//! The users are dealt into folds, and each network learns from all folds but one. It is judged on that one, so the
//! validation score, and the decision to keep the reranker, rest on users that were not learned from.

use anyhow::Result;
use rayon::prelude::*;

use super::choose::{Choice, merits};
use super::learner::{EPOCHS, Example, Learner};
use crate::backend::cpu::network::Pass;
use crate::backend::{Device, Hit};
use crate::metrics::EvalSet;
use crate::metrics::Metrics;
use crate::metrics::is_clear_gain;
use crate::random;
use crate::score::Blend;
use crate::score::blend::Blender;
use crate::score::rerank::features::{Candidates, FEATURES, FeatureGroup, Features};
use crate::score::rerank::item_stats::ItemStats;
use crate::score::rerank::{CANDIDATES, INPUTS, Reranker, reorder};
use crate::score::{EmbeddedGraph, Who};

const FOLDS: usize = 4;
/// The features are standardised on about this many users.
const SAMPLE: usize = 1024;
/// Fewer users than this cannot teach so many weights.
const FEWEST_USERS: usize = 200;
/// The main memory that fitting takes for a user.
pub const USER_BYTES: usize = (INPUTS + 2 * size_of::<Hit>()) * CANDIDATES;

/// Fits a reranker to the blend that [`choose`](super::choose) chose on the same `eval_set`, and adds it if
/// lists of `k` items are clearly better with it. It does not see the `dropped` features. Without a blend of learned
/// vectors, with too few users, or with lists longer than a list of candidates, the choice stays as it is.
///
/// `proceed` is told now and then how much of how much work is done, and can stop it with an error.
pub fn rerank(
    device: &Device,
    graph: &EmbeddedGraph,
    (choice, k): (Choice, usize),
    eval_set: &EvalSet<'_>,
    dropped: &[FeatureGroup],
    mut proceed: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Choice> {
    let users = eval_set.users();
    let Some(blend) =
        choice.blend.as_ref().filter(|_| graph.dim() > 0 && users.len() >= FEWEST_USERS && k <= CANDIDATES)
    else {
        return Ok(choice);
    };
    // Listing, measuring and learning take about as long as each other.
    let mut report = |stage: usize, done: usize| proceed(stage * users.len() + done, 3 * users.len());
    let (blender, mut candidates) =
        (Blender::new(device, graph, blend, &graph.pairs.occupied_columns())?, Candidates::default());
    blender.rank(graph, Who::Users(users), |mut block| {
        report(0, block.queries.start)?;
        candidates.add(&mut block).map(|_| ())
    })?;
    let stats = ItemStats::new(graph, &blender)?;
    drop(blender);

    let features = Features::new(graph, &stats, Who::Users(users), &candidates)?;
    // A user without a training pair gets no list, and so has nothing to teach.
    let list =
        |query: usize| if graph.pairs.row(users[query] as usize).is_empty() { &[] } else { candidates.list(query) };
    let mut reranker = standardise(users.len(), |query| (features.of(query), list(query).len()));
    dropped.iter().for_each(|group| reranker.factors[group.rows()].fill(0.0));
    let mut examples = Vec::with_capacity(users.len());
    for first in (0..users.len()).step_by(EvalSet::block(CANDIDATES)) {
        report(1, first)?;
        let queries = first..users.len().min(first + EvalSet::block(CANDIDATES));
        examples.par_extend(queries.into_par_iter().map(|query| {
            Example::new(
                list(query),
                &reranker.inputs(features.of(query)),
                eval_set.held_out().row(users[query] as usize),
            )
        }));
    }

    let key = random::derive(graph.config.seed, 9);
    let learner = |fold: usize| {
        let others = examples.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
        Learner::new(stats.cpu, random::derive(key, fold as u64), others.map(|(_, example)| example))
    };
    let mut learners = (0..FOLDS).map(learner).collect::<Result<Vec<_>>>()?;
    for epoch in 0..EPOCHS {
        report(2, epoch * users.len() / EPOCHS)?;
        learners.par_iter_mut().try_for_each(|learner| learner.epoch(epoch))?;
    }
    reranker.networks = learners.iter().map(|learner| learner.weights.values.to_vec()).collect();
    if !reranker.is_sound() {
        return Ok(choice);
    }

    let unseen = |pass: &mut Pass, (at, example): (usize, &Example<'_>)| {
        reorder(pass, &reranker.networks[at % FOLDS..][..1], &example.inputs(), example.hits)
    };
    let lists: Vec<_> = examples.par_iter().enumerate().map_init(|| Pass::new(stats.cpu), unseen).collect();
    let (_, before) = judge(eval_set, k, examples.iter().map(|example| example.hits))?;
    let (valid, after) = judge(eval_set, k, lists.iter().map(Vec::as_slice))?;
    let blend = Some(Blend { reranker: Some(reranker), ..blend.clone() });
    Ok(if is_clear_gain(&before, &after) { Choice { blend, valid } } else { choice })
}

/// The [`merits`] of a list for each user of `eval_set`.
fn judge<'a>(
    eval_set: &EvalSet<'_>,
    k: usize,
    mut lists: impl Iterator<Item = &'a [Hit]>,
) -> Result<(Option<Metrics>, Vec<f64>)> {
    merits(eval_set, k, |users, _, k| {
        let padded = |list: &'a [Hit]| list.iter().copied().chain(std::iter::repeat(Hit::default())).take(k);
        Ok(lists.by_ref().take(users.len()).flat_map(padded).collect())
    })
}

/// A reranker without networks, whose inputs have mean zero and deviation one on a sample of the users. `features`
/// gives those of a user, and the length of their list. A feature that never varies gets no weight.
fn standardise(users: usize, features: impl Fn(usize) -> (Vec<f32>, usize) + Send + Sync) -> Reranker {
    let sample: Vec<_> = (0..users).into_par_iter().step_by(users.div_ceil(SAMPLE)).map(features).collect();
    let measure = |feature: usize| {
        let values = sample.iter().flat_map(|(features, places)| &features[feature * CANDIDATES..][..*places]);
        let (values, count) = (values.clone().map(|&value| f64::from(value)), values.count().max(1) as f64);
        let mean = values.clone().sum::<f64>() / count;
        let deviation = (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        (mean as f32, if deviation > 1e-4 { deviation.recip() as f32 } else { 0.0 })
    };
    let (means, factors) = (0..FEATURES).map(measure).unzip();
    Reranker { means, factors, networks: Vec::new() }
}
