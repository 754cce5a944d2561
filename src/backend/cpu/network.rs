//! A network with one hidden layer of rectified units, on each column of a matrix, on one thread.
//!
//! Its weights are a row of [`UNITS`] for each row of the input, and then the row that sums the units.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::Cpu;
use super::matrix::{Floats, Left, Shape, multiply};
use super::simd::Block;
use super::similarity::COLUMNS;
use crate::backend::BLOCK;

/// The hidden units.
pub const UNITS: usize = BLOCK;

/// The state between a forward pass and its backward pass.
pub struct Pass {
    cpu: Cpu,
    /// A row of units for each column.
    hidden: Floats,
}

impl Pass {
    pub fn new(cpu: Cpu) -> Self {
        Self { cpu, hidden: Floats::zeros(COLUMNS * UNITS) }
    }

    /// The output for each column of `inputs`, whose rows number a multiple of 4.
    pub fn forward(&mut self, weights: &[f32], inputs: &[f32]) -> [f32; COLUMNS] {
        let (Self { cpu, hidden }, depth, mut outputs) = (self, inputs.len() / COLUMNS, [0.0; COLUMNS]);
        hidden.fill(0.0);
        let shape = Shape { rows: COLUMNS, depth, columns: UNITS };
        multiply(cpu, shape, Left::Transposed(inputs, COLUMNS), (weights, UNITS), (hidden, UNITS));
        dispatch!(cpu.level, simd => for (column, output) in outputs.iter_mut().enumerate() {
            let (units, zero) = (rectified(Block::load(simd, hidden, column)), Block::zero(simd).0);
            *output = units.dot_into(Block::load(simd, weights, depth), zero).reduce_sum();
        });
        outputs
    }

    /// Adds to `gradient` that on the weights, given that on the outputs of the last forward pass.
    pub fn backward(&mut self, weights: &[f32], inputs: &[f32], on_outputs: &[f32; COLUMNS], gradient: &mut [f32]) {
        let (Self { cpu, hidden }, rows) = (self, inputs.len() / COLUMNS);
        dispatch!(cpu.level, simd => {
            let (last, zero) = (Block::load(simd, weights, rows), Block::zero(simd).0);
            let mut on_last = Block::load(simd, gradient, rows);
            for (column, &on_output) in on_outputs.iter().enumerate() {
                let (units, on_units) = (Block::load(simd, hidden, column), last * on_output);
                on_last = on_last.plus(on_output, rectified(units));
                Block(units.0.simd_gt(zero).select(on_units.0, zero), units.1.simd_gt(zero).select(on_units.1, zero))
                    .store(hidden, column);
            }
            on_last.store(gradient, rows);
        });
        let shape = Shape { rows, depth: COLUMNS, columns: UNITS };
        multiply(cpu, shape, Left::Plain(inputs, COLUMNS), (hidden, UNITS), (gradient, UNITS));
    }
}

#[inline(always)]
fn rectified<S: Simd>(units: Block<S>) -> Block<S> {
    Block(units.0.max(0.0), units.1.max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random;

    #[test]
    fn outputs_match_plain_sums_and_the_gradient_their_differences() {
        let drawn = |key, count: usize| (0..count as u32).map(|at| random::unit(key, at) - 0.5).collect::<Vec<_>>();
        let (weights, inputs, on_outputs) = (drawn(1, 9 * UNITS), drawn(2, 8 * COLUMNS), drawn(3, COLUMNS));
        let output = |column: usize, moved: usize, step: f64| -> f64 {
            let weight = |at: usize| f64::from(weights[at]) + if at == moved { step } else { 0.0 };
            let term = |row, unit| weight(row * UNITS + unit) * f64::from(inputs[row * COLUMNS + column]);
            let unit = |unit| (0..8).map(|row| term(row, unit)).sum::<f64>().max(0.0);
            (0..UNITS).map(|at| weight(8 * UNITS + at) * unit(at)).sum()
        };
        let loss =
            |moved, step| (0..COLUMNS).map(|at| f64::from(on_outputs[at]) * output(at, moved, step)).sum::<f64>();
        for cpu in Cpu::all() {
            let (mut pass, mut gradient) = (Pass::new(cpu), vec![1.0; weights.len()]);
            let outputs = pass.forward(&weights, &inputs);
            assert!((0..COLUMNS).all(|column| (f64::from(outputs[column]) - output(column, 0, 0.0)).abs() < 1e-6));
            pass.backward(&weights, &inputs, &std::array::from_fn(|at| on_outputs[at]), &mut gradient);
            for (at, found) in gradient.into_iter().enumerate() {
                let expected = 1.0 + (loss(at, 1e-7) - loss(at, -1e-7)) / 2e-7;
                assert!((f64::from(found) - expected).abs() < 1e-5, "weight {at}: {found} is not {expected}");
            }
        }
    }
}
