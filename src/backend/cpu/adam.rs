//! Adam, and the clock that it runs on.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use rayon::prelude::*;

use super::simd::Block;
use super::{CHUNK, Cpu};
use crate::backend::{BLOCK, Clock, Parameter};

/// Moments below this become zero, since subnormal numbers are very slow on some processors.
const NEGLIGIBLE: f32 = 1e-36;

/// A stretch of a [`Parameter`].
#[derive(Default)]
pub struct State<'a> {
    pub values: &'a mut [f32],
    pub mean: &'a mut [f32],
    pub square: &'a mut [f32],
}

impl<'a> State<'a> {
    pub fn of(parameter: &'a mut Parameter<Cpu>) -> Self {
        Self { values: &mut parameter.values, mean: &mut parameter.mean, square: &mut parameter.square }
    }

    /// Starts to fetch some blocks, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, blocks: std::ops::Range<usize>) {
        for line in 2 * blocks.start..2 * blocks.end {
            for array in [&*self.values, self.mean, self.square] {
                super::simd::prefetch(array.as_ptr().wrapping_add(16 * line));
            }
        }
    }

    /// Updates one block, and returns its new values.
    #[inline(always)]
    pub fn update<S: Simd>(&mut self, clock: &Clock, block: usize, gradient: Block<S>) -> Block<S> {
        Block(self.lanes(clock, block * BLOCK, gradient.0), self.lanes(clock, block * BLOCK + 16, gradient.1))
    }

    #[inline(always)]
    fn lanes<S: Simd>(&mut self, clock: &Clock, at: usize, gradient: f32x16<S>) -> f32x16<S> {
        let simd = gradient.token();
        let [beta1, beta2] = Clock::BETAS;
        let mean = f32x16::from_slice(simd, &self.mean[at..at + 16]);
        let mean = mean.mul_add(beta1 as f32, gradient * (1.0 - beta1) as f32);
        let square = f32x16::from_slice(simd, &self.square[at..at + 16]);
        let square = square.mul_add(beta2 as f32, gradient * gradient * (1.0 - beta2) as f32);
        let change = mean / square.sqrt().mul_add(clock.corrections[1], clock.epsilon);
        let values = f32x16::from_slice(simd, &self.values[at..at + 16]);
        let values = change.mul_add(-clock.rate * clock.corrections[0], values);

        let zero = f32x16::splat(simd, 0.0);
        mean.abs().simd_lt(NEGLIGIBLE).select(zero, mean).store_slice(&mut self.mean[at..at + 16]);
        square.simd_lt(NEGLIGIBLE).select(zero, square).store_slice(&mut self.square[at..at + 16]);
        values.store_slice(&mut self.values[at..at + 16]);
        values
    }
}

pub fn adam(cpu: &Cpu, clock: &Clock, parameter: &mut Parameter<Cpu>, gradient: &[f32]) {
    let (State { values, mean, square }, size) = (State::of(parameter), CHUNK * BLOCK);
    (values.par_chunks_mut(size), mean.par_chunks_mut(size), square.par_chunks_mut(size), gradient.par_chunks(size))
        .into_par_iter()
        .for_each(|(values, mean, square, gradient)| {
            let mut state = State { values, mean, square };
            dispatch!(cpu.level, simd => for block in 0..gradient.len() / BLOCK {
                state.update(clock, block, Block::load(simd, gradient, block));
            })
        });
}

pub fn tick(losses: &[[f32; 3]], clock: &mut Clock) {
    let sums = losses.iter().fold([0.0; 3], |sums, sample| std::array::from_fn(|n| sums[n] + f64::from(sample[n])));
    for (total, sum) in clock.losses.iter_mut().zip(sums) {
        *total += sum / losses.len() as f64;
    }
    clock.step += 1;
    *clock = clock.decay();
}
