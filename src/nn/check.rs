//! The gradient checker for a loss of one's own.

use anyhow::{Result, ensure};

use super::PairLoss;
use crate::random;

const NAMES: [&str; 3] = ["user", "positive", "negative"];
const DIM: usize = 7;
const STEP: f64 = 1e-6;

/// Compares a loss's gradient with central differences, on seeded random vectors of three sizes. The error names the
/// first value that differs, or that is not finite.
pub fn check_gradient(loss: &dyn PairLoss) -> Result<()> {
    let evaluate = |vectors: &[[f64; DIM]; 3]| {
        let mut gradients = [[0.0; DIM]; 3];
        (loss.loss(vectors.each_ref().map(|row| &row[..]), gradients.each_mut().map(|row| &mut row[..])), gradients)
    };
    for (trial, size) in (0..).zip([0.02, 0.3, 1.0].repeat(8)) {
        let value = |at: usize| size * (2.0 * f64::from(random::unit(random::derive(0, trial), at as u32)) - 1.0);
        let vectors = std::array::from_fn(|vector| std::array::from_fn(|column| value(vector * DIM + column)));
        let (value, gradients) = evaluate(&vectors);
        ensure!(value.is_finite(), "the loss is {value} at {vectors:?}");
        for (vector, column) in (0..3 * DIM).map(|at| (at / DIM, at % DIM)) {
            let [above, below] = [STEP, -STEP].map(|change| {
                let mut moved = vectors;
                moved[vector][column] += change;
                evaluate(&moved).0
            });
            let (given, measured) = (gradients[vector][column], (above - below) / (2.0 * STEP));
            // Rounding in the loss, over the step, limits what differences can show.
            let allowed = 1e-5 * measured.abs() + 1e-8 * value.abs().max(1.0);
            ensure!(
                measured.is_finite() && (given - measured).abs() <= allowed,
                "the gradient on column {column} of the {} is {given:e}, but the loss changes at {measured:e}",
                NAMES[vector]
            );
        }
    }
    Ok(())
}
