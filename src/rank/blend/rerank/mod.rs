//! The second stage of a blend: small networks that reorder each user's best items. `docs/reranker.md` defines it.
//!
//! It runs on the CPU whatever the device, as it sees only [`SHORTLIST`] items of each user.

mod fit;
mod learner;
mod ranking;
mod signals;
mod traits;

use serde::{Deserialize, Serialize};

pub(crate) use fit::USER_BYTES;
pub use fit::rerank;
pub(in crate::rank) use ranking::Reranking;
use signals::SIGNALS;
pub use signals::SignalGroup;

use crate::backend::Hit;
use crate::backend::cpu::likeness::COLUMNS;
use crate::backend::cpu::network::{Pass, UNITS};

/// The items of a user that are reordered.
pub const SHORTLIST: usize = COLUMNS;
/// The signals, and a constant one.
const INPUTS: usize = SIGNALS + 1;
const WEIGHTS: usize = (INPUTS + 1) * UNITS;
/// An input is at most this many deviations from its mean, so that an odd history cannot throw a network far.
const REACH: f32 = 4.0;
/// No stored number is larger, which rules out overflow.
const LARGEST: f32 = 1e9;

/// Fitted networks, whose mean output is added to the score of each item on a shortlist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reranker {
    /// What is taken from each signal.
    pub means: Vec<f32>,
    /// What the rest is multiplied by.
    pub factors: Vec<f32>,
    /// The weights of each network: 32 for each signal, 32 for the constant one, and the 32 that sum the units.
    pub networks: Vec<Vec<f32>>,
}

impl Reranker {
    pub(super) fn is_sound(&self) -> bool {
        let sound = |values: &Vec<f32>, len| values.len() == len && values.iter().all(|value| value.abs() < LARGEST);
        let networks = !self.networks.is_empty() && self.networks.iter().all(|weights| sound(weights, WEIGHTS));
        sound(&self.means, SIGNALS) && sound(&self.factors, SIGNALS) && networks
    }

    /// Turns a shortlist's signals into the networks' inputs.
    fn inputs(&self, mut signals: Vec<f32>) -> Vec<f32> {
        for ((row, mean), factor) in signals.chunks_mut(SHORTLIST).zip(&self.means).zip(&self.factors) {
            row.iter_mut().for_each(|value| *value = ((*value - mean) * factor).clamp(-REACH, REACH));
        }
        signals.resize(INPUTS * SHORTLIST, 1.0);
        signals
    }
}

/// A shortlist with the mean output of `networks` added to its scores, best first. All are then shifted so that the
/// lowest score stays what it was, which keeps them above the items that missed the shortlist.
fn reorder(pass: &mut Pass, networks: &[Vec<f32>], inputs: &[f32], shortlist: &[Hit]) -> Vec<Hit> {
    let mut scores: Vec<f32> = shortlist.iter().map(|hit| hit.score()).collect();
    let lowest = |scores: &[f32]| scores.iter().copied().fold(f32::INFINITY, f32::min);
    let before = lowest(&scores);
    for weights in networks {
        let outputs = pass.forward(weights, inputs);
        scores.iter_mut().zip(outputs).for_each(|(score, output)| *score += output / networks.len() as f32);
    }
    let after = lowest(&scores);
    let mut hits: Vec<Hit> =
        shortlist.iter().zip(scores).map(|(hit, score)| Hit::new(hit.item(), score - after + before)).collect();
    hits.sort_unstable_by(|a, b| b.cmp(a));
    hits
}
