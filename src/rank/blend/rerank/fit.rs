//! Fitting a reranker on validation, and deciding whether to keep it.
//!
//! The users are dealt into folds, and each network learns from all folds but one. It is judged on that one, so the
//! validation score, and the decision to keep the reranker, rest on users that were not learned from.

use anyhow::Result;
use rayon::prelude::*;

use super::learner::{EPOCHS, Example, Learner};
use super::signals::{SIGNALS, Shortlists, SignalGroup, Signals};
use super::traits::Traits;
use super::{INPUTS, Reranker, SHORTLIST, reorder};
use crate::backend::cpu::network::Pass;
use crate::backend::{Device, Hit};
use crate::random;
use crate::rank::blend::choose::{is_clear_gain, merits};
use crate::rank::blend::{Blend, Blender, Choice};
use crate::rank::{Basis, Task, Who};
use crate::summary::Metrics;

const FOLDS: usize = 4;
/// The signals are standardised on about this many users.
const SAMPLE: usize = 1024;
/// Fewer users than this cannot teach so many weights.
const FEWEST_USERS: usize = 200;
/// The main memory that fitting takes for a user.
pub const USER_BYTES: usize = (INPUTS + 2 * size_of::<Hit>()) * SHORTLIST;

/// Fits a reranker to the blend that [`choose`](crate::rank::blend::choose) chose on the same `task`, and adds it if
/// lists of `k` items are clearly better with it. It does not see the `dropped` signals. Without a blend of learned
/// vectors, with too few users, or with lists longer than a shortlist, the choice stays as it is.
///
/// `proceed` is told now and then how much of how much work is done, and can stop it with an error.
pub fn rerank(
    device: &Device,
    basis: &Basis<'_>,
    (choice, k): (Choice, usize),
    task: &Task<'_>,
    dropped: &[SignalGroup],
    mut proceed: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Choice> {
    let users = task.users();
    let Some(blend) =
        choice.blend.as_ref().filter(|_| basis.dim() > 0 && users.len() >= FEWEST_USERS && k <= SHORTLIST)
    else {
        return Ok(choice);
    };
    // Listing, measuring and learning take about as long as each other.
    let mut report = |stage: usize, done: usize| proceed(stage * users.len() + done, 3 * users.len());
    let (blender, mut shortlists) =
        (Blender::new(device, basis, blend, &basis.trained.occupied_columns())?, Shortlists::default());
    blender.rank(basis, Who::Users(users), |mut block| {
        report(0, block.queries.start)?;
        shortlists.add(&mut block).map(|_| ())
    })?;
    let traits = Traits::new(basis, &blender)?;
    drop(blender);

    let signals = Signals::new(basis, &traits, Who::Users(users), &shortlists)?;
    // A user without a training pair gets no list, and so has nothing to teach.
    let list =
        |query: usize| if basis.trained.row(users[query] as usize).is_empty() { &[] } else { shortlists.list(query) };
    let mut reranker = standardise(users.len(), |query| (signals.of(query), list(query).len()));
    dropped.iter().for_each(|group| reranker.factors[group.rows()].fill(0.0));
    let mut examples = Vec::with_capacity(users.len());
    for first in (0..users.len()).step_by(Task::block(SHORTLIST)) {
        report(1, first)?;
        let queries = first..users.len().min(first + Task::block(SHORTLIST));
        examples.par_extend(queries.into_par_iter().map(|query| {
            Example::new(list(query), &reranker.inputs(signals.of(query)), task.held_out().row(users[query] as usize))
        }));
    }

    let key = random::derive(basis.config.seed, 9);
    let learner = |fold: usize| {
        let others = examples.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
        Learner::new(traits.cpu, random::derive(key, fold as u64), others.map(|(_, example)| example))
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
    let lists: Vec<_> = examples.par_iter().enumerate().map_init(|| Pass::new(traits.cpu), unseen).collect();
    let (_, before) = judge(task, k, examples.iter().map(|example| example.hits))?;
    let (valid, after) = judge(task, k, lists.iter().map(Vec::as_slice))?;
    let blend = Some(Blend { reranker: Some(reranker), ..blend.clone() });
    Ok(if is_clear_gain(&before, &after) { Choice { blend, valid } } else { choice })
}

/// The [`merits`] of a list for each user of `task`.
fn judge<'a>(
    task: &Task<'_>,
    k: usize,
    mut lists: impl Iterator<Item = &'a [Hit]>,
) -> Result<(Option<Metrics>, Vec<f64>)> {
    merits(task, k, |users, _, k| {
        let padded = |list: &'a [Hit]| list.iter().copied().chain(std::iter::repeat(Hit::default())).take(k);
        Ok(lists.by_ref().take(users.len()).flat_map(padded).collect())
    })
}

/// A reranker without networks, whose inputs have mean zero and deviation one on a sample of the users. `signals`
/// gives those of a user, and the length of their list. A signal that never varies gets no weight.
fn standardise(users: usize, signals: impl Fn(usize) -> (Vec<f32>, usize) + Send + Sync) -> Reranker {
    let sample: Vec<_> = (0..users).into_par_iter().step_by(users.div_ceil(SAMPLE)).map(signals).collect();
    let measure = |signal: usize| {
        let values = sample.iter().flat_map(|(signals, places)| &signals[signal * SHORTLIST..][..*places]);
        let (values, count) = (values.clone().map(|&value| f64::from(value)), values.count().max(1) as f64);
        let mean = values.clone().sum::<f64>() / count;
        let deviation = (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        (mean as f32, if deviation > 1e-4 { deviation.recip() as f32 } else { 0.0 })
    };
    let (means, factors) = (0..SIGNALS).map(measure).unzip();
    Reranker { means, factors, networks: Vec::new() }
}
