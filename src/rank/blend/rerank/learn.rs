//! Fitting a reranker on validation: a softmax over each shortlist should favour the user's held-out items.
//!
//! The users are dealt into folds, and each network learns from all folds but one. It is judged on that one, so the
//! validation score, and the decision to keep the reranker, rest on users that were not learned from.

use anyhow::Result;
use rayon::prelude::*;

use super::signals::{SIGNALS, Shortlists, SignalGroup, Signals};
use super::traits::Traits;
use super::{INPUTS, REACH, Reranker, SHORTLIST, WEIGHTS, reorder};
use crate::backend::cpu::Cpu;
use crate::backend::cpu::network::{Pass, UNITS};
use crate::backend::{Backend, Clock, Device, Hit, Memory, Parameter};
use crate::random;
use crate::rank::blend::choose::{is_clear_gain, merits};
use crate::rank::blend::{Blend, Blender, Choice};
use crate::rank::{Basis, Task, Who};

const FOLDS: usize = 4;
const EPOCHS: usize = 12;
/// The users in a step. Their gradients are summed in chunks of a fixed size, whatever the threads.
const BATCH: usize = 128;
const CHUNK: usize = 32;
/// Adam's first rate, which falls in a line to zero.
const RATE: f32 = 0.01;
/// A step shrinks the weights by this times its rate.
const SHRINK: f32 = 0.1;
/// The signals are standardised on about this many users.
const SAMPLE: usize = 1024;
/// Inputs wait as bytes, in steps of this size.
const STEP: f32 = REACH / i8::MAX as f32;
/// Fewer users than this cannot teach so many weights.
const FEWEST_USERS: usize = 200;
/// The main memory that fitting takes for a user.
pub const USER_BYTES: usize = (INPUTS + 2 * size_of::<Hit>()) * SHORTLIST;

/// One user's shortlist.
struct Example<'a> {
    hits: &'a [Hit],
    inputs: Vec<i8>,
    /// The places of the held-out items.
    wanted: Vec<usize>,
    /// The weight of each of those: between what it adds to the user's recall, and one.
    worth: f32,
}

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
    drop(blender);

    let traits = Traits::new(basis)?;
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
    let learner = |fold| Learner::new(traits.cpu, random::derive(key, fold as u64), &examples, fold);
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
    let judge = |mut lists: std::vec::IntoIter<&[Hit]>| {
        merits(task, k, |users, _, k| {
            let padded =
                lists.by_ref().take(users.len()).map(|list| list.iter().copied().chain([Hit::default(); SHORTLIST]));
            Ok(padded.flat_map(|list| list.take(k)).collect())
        })
    };
    let (_, before) = judge(examples.iter().map(|example| example.hits).collect::<Vec<_>>().into_iter())?;
    let (valid, after) = judge(lists.iter().map(Vec::as_slice).collect::<Vec<_>>().into_iter())?;
    let blend = Some(Blend { reranker: Some(reranker), ..blend.clone() });
    Ok(if is_clear_gain(&before, &after) { Choice { blend, valid } } else { choice })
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

impl<'a> Example<'a> {
    fn new(hits: &'a [Hit], inputs: &[f32], held_out: &[u32]) -> Self {
        Self {
            hits,
            inputs: inputs.iter().map(|input| (input / STEP + 0.5f32.copysign(*input)) as i8).collect(),
            wanted: (0..hits.len()).filter(|&place| held_out.binary_search(&hits[place].item()).is_ok()).collect(),
            worth: (held_out.len() as f32).sqrt().recip(),
        }
    }

    fn inputs(&self) -> Vec<f32> {
        self.inputs.iter().map(|&input| f32::from(input) * STEP).collect()
    }

    /// Adds the gradient of this user's loss.
    fn learn(&self, pass: &mut Pass, weights: &[f32], gradient: &mut [f32]) {
        let (inputs, mut on_outputs) = (self.inputs(), [0.0; SHORTLIST]);
        let odds = &mut on_outputs[..self.hits.len()];
        for ((odds, hit), output) in odds.iter_mut().zip(self.hits).zip(pass.forward(weights, &inputs)) {
            *odds = hit.score() + output;
        }
        let top = odds.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        odds.iter_mut().for_each(|odds| *odds = (*odds - top).exp());
        let factor = self.worth * self.wanted.len() as f32 / odds.iter().sum::<f32>();
        odds.iter_mut().for_each(|odds| *odds *= factor);
        self.wanted.iter().for_each(|&place| on_outputs[place] -= self.worth);
        pass.backward(weights, &inputs, &on_outputs, gradient);
    }
}

/// One network in training.
struct Learner<'a> {
    cpu: Cpu,
    key: u64,
    examples: Vec<&'a Example<'a>>,
    weights: Parameter<Cpu>,
    clock: Clock,
}

impl<'a> Learner<'a> {
    /// It starts with an output of zero, which is the blend's own order.
    fn new(cpu: Cpu, key: u64, examples: &'a [Example<'a>], fold: usize) -> Result<Self> {
        let teaching =
            examples.iter().enumerate().filter(|(at, example)| at % FOLDS != fold && !example.wanted.is_empty());
        let mut weights = Parameter::new(&cpu, WEIGHTS)?;
        for (weight, at) in weights.values[..INPUTS * UNITS].iter_mut().zip(0..) {
            *weight = (2.0 * random::unit(key, at) - 1.0) / (INPUTS as f32).sqrt();
        }
        let examples = teaching.map(|(_, example)| example).collect();
        Ok(Self { cpu, key, examples, weights, clock: Clock::start(RATE, 1e-8) })
    }

    fn epoch(&mut self, epoch: usize) -> Result<()> {
        let (cpu, key, count) = (self.cpu, random::derive(self.key, epoch as u64), self.examples.len() as u32);
        let order: Vec<_> = (0..count).map(|at| self.examples[random::shuffled(key, at, count) as usize]).collect();
        let (steps, mut gradient, mut clock) = (order.len().div_ceil(BATCH), cpu.zeros::<f32>(WEIGHTS)?, cpu.zeros(1)?);
        for (step, batch) in order.chunks(BATCH).enumerate() {
            let of_chunk = |examples: &[&Example<'_>]| {
                let (mut pass, mut sum) = (Pass::new(cpu), vec![0.0; WEIGHTS]);
                examples.iter().for_each(|example| example.learn(&mut pass, &self.weights.values, &mut sum));
                sum
            };
            gradient.fill(0.0);
            for sum in batch.par_chunks(CHUNK).map(of_chunk).collect::<Vec<_>>() {
                gradient.iter_mut().zip(sum).for_each(|(total, part)| *total += part);
            }
            let rate = RATE * (1.0 - (epoch * steps + step) as f32 / (EPOCHS * steps) as f32);
            self.weights.values.iter_mut().for_each(|weight| *weight *= 1.0 - SHRINK * rate);
            clock[0] = Clock { rate, ..self.clock };
            cpu.adam(&clock, &mut [(&mut self.weights, &gradient)])?;
            self.clock = self.clock.decay();
        }
        Ok(())
    }
}
