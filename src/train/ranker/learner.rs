//! Training one network: a softmax over each shortlist should favour the user's held-out items.

use anyhow::Result;
use rayon::prelude::*;

use crate::backend::cpu::Cpu;
use crate::backend::cpu::network::{Pass, UNITS};
use crate::backend::{Backend, Clock, Hit, Memory, Parameter};
use crate::random;
use crate::score::rerank::{CANDIDATES, REACH};

pub const EPOCHS: usize = 12;
/// The users in a step. Their gradients are summed in chunks of a fixed size, whatever the threads.
const BATCH: usize = 128;
const CHUNK: usize = 32;
/// Adam's first rate, which falls in a line to zero.
const RATE: f32 = 0.01;
/// A step shrinks the weights by this times its rate.
const SHRINK: f32 = 0.1;
/// Inputs wait as bytes, in steps of this size.
const STEP: f32 = REACH / i8::MAX as f32;

/// One user's shortlist.
pub struct Example {
    pub hits: Vec<Hit>,
    /// Empty unless it teaches.
    inputs: Vec<i8>,
    /// The places of the held-out items.
    wanted: Vec<usize>,
    /// The weight of each of those: between what it adds to the user's recall, and one.
    worth: f32,
}

impl Example {
    pub fn new(hits: Vec<Hit>, held_out: &[u32], inputs: impl FnOnce() -> Vec<f32>) -> Self {
        let wanted: Vec<_> =
            (0..hits.len()).filter(|&place| held_out.binary_search(&hits[place].item()).is_ok()).collect();
        let inputs = if wanted.is_empty() { Vec::new() } else { inputs() };
        let inputs = inputs.iter().map(|input| (input / STEP + 0.5f32.copysign(*input)) as i8).collect();
        Self { hits, inputs, wanted, worth: (held_out.len() as f32).sqrt().recip() }
    }

    /// Whether a held-out item is on it.
    pub fn teaches(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// This user's loss, with a network's output times each of the `factors`.
    pub fn losses<const N: usize>(&self, pass: &mut Pass, weights: &[f32], factors: [f32; N]) -> [f32; N] {
        let Some(outputs) = self.teaches().then(|| pass.forward(weights, &self.inputs())) else { return [0.0; N] };
        factors.map(|factor| {
            let scores: Vec<f32> =
                self.hits.iter().zip(outputs).map(|(hit, output)| hit.score() + factor * output).collect();
            let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let total = top + scores.iter().map(|score| (score - top).exp()).sum::<f32>().ln();
            self.worth * self.wanted.iter().map(|&place| total - scores[place]).sum::<f32>()
        })
    }

    pub fn inputs(&self) -> Vec<f32> {
        self.inputs.iter().map(|&input| f32::from(input) * STEP).collect()
    }

    /// Adds the gradient of this user's loss.
    fn learn(&self, pass: &mut Pass, weights: &[f32], gradient: &mut [f32]) {
        let (inputs, mut on_outputs) = (self.inputs(), [0.0; CANDIDATES]);
        let odds = &mut on_outputs[..self.hits.len()];
        for ((odds, hit), output) in odds.iter_mut().zip(&self.hits).zip(pass.forward(weights, &inputs)) {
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
pub struct Learner<'a> {
    cpu: Cpu,
    key: u64,
    examples: Vec<&'a Example>,
    pub weights: Parameter<Cpu>,
    clock: Clock,
}

impl<'a> Learner<'a> {
    /// It starts with an output of zero, which is the blend's own order.
    pub fn new(cpu: Cpu, key: u64, inputs: usize, examples: impl Iterator<Item = &'a Example>) -> Result<Self> {
        let mut weights = Parameter::new(&cpu, (inputs + 1) * UNITS)?;
        for (weight, at) in weights.values[..inputs * UNITS].iter_mut().zip(0..) {
            *weight = (2.0 * random::unit(key, at) - 1.0) / (inputs as f32).sqrt();
        }
        let examples = examples.filter(|example| example.teaches()).collect();
        Ok(Self { cpu, key, examples, weights, clock: Clock::start(RATE, 1e-8) })
    }

    pub fn epoch(&mut self, epoch: usize) -> Result<()> {
        let (cpu, key, count) = (self.cpu, random::derive(self.key, epoch as u64), self.examples.len() as u32);
        let order: Vec<_> = (0..count).map(|at| self.examples[random::shuffled(key, at, count) as usize]).collect();
        let (steps, mut gradient, mut clock) =
            (order.len().div_ceil(BATCH), cpu.zeros::<f32>(self.weights.len)?, cpu.zeros(1)?);
        for (step, batch) in order.chunks(BATCH).enumerate() {
            let of_chunk = |examples: &[&Example]| {
                let (mut pass, mut sum) = (Pass::new(cpu), vec![0.0; self.weights.len]);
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
