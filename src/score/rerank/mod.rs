//! The second stage of a blend: small networks that reorder each user's best items. `docs/best.md` defines it.
//!
//! It runs on the CPU whatever the device, as it sees only [`CANDIDATES`] items of each user.

pub mod features;
pub mod item_stats;
mod ranking;

use features::FEATURES;
pub(crate) use ranking::Reranking;
use serde::{Deserialize, Serialize};

use crate::backend::Hit;
use crate::backend::cpu::network::{Pass, UNITS};
use crate::backend::cpu::similarity::COLUMNS;

/// The items of a user that are reordered.
pub const CANDIDATES: usize = COLUMNS;
/// The features, and a constant one.
pub const INPUTS: usize = FEATURES + 1;
pub const WEIGHTS: usize = (INPUTS + 1) * UNITS;
/// An input is at most this many deviations from its mean, so that an odd history cannot throw a network far.
pub const REACH: f32 = 4.0;
/// No stored number is larger, which rules out overflow.
const LARGEST: f32 = 1e9;

/// Fitted networks, whose mean output is added to the score of each item on a list of candidates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reranker {
    /// What is taken from each feature.
    pub means: Vec<f32>,
    /// What the rest is multiplied by.
    pub factors: Vec<f32>,
    /// The weights of each network: 32 for each feature, 32 for the constant one, and the 32 that sum the units.
    pub networks: Vec<Vec<f32>>,
}

impl Reranker {
    pub(crate) fn is_sound(&self) -> bool {
        let sound = |values: &Vec<f32>, len| values.len() == len && values.iter().all(|value| value.abs() < LARGEST);
        let networks = !self.networks.is_empty() && self.networks.iter().all(|weights| sound(weights, WEIGHTS));
        sound(&self.means, FEATURES) && sound(&self.factors, FEATURES) && networks
    }

    /// Turns a list of candidates's features into the networks' inputs.
    pub(crate) fn inputs(&self, mut features: Vec<f32>) -> Vec<f32> {
        for ((row, mean), factor) in features.chunks_mut(CANDIDATES).zip(&self.means).zip(&self.factors) {
            row.iter_mut().for_each(|value| *value = ((*value - mean) * factor).clamp(-REACH, REACH));
        }
        features.resize(INPUTS * CANDIDATES, 1.0);
        features
    }
}

/// A list of candidates with the mean output of `networks` added to its scores, best first. All are then shifted so that the
/// lowest score stays what it was, which keeps them above the items that missed the list of candidates.
pub(crate) fn reorder(pass: &mut Pass, networks: &[Vec<f32>], inputs: &[f32], listed: &[Hit]) -> Vec<Hit> {
    let mut scores: Vec<f32> = listed.iter().map(|hit| hit.score()).collect();
    let lowest = |scores: &[f32]| scores.iter().copied().fold(f32::INFINITY, f32::min);
    let before = lowest(&scores);
    for weights in networks {
        let outputs = pass.forward(weights, inputs);
        scores.iter_mut().zip(outputs).for_each(|(score, output)| *score += output / networks.len() as f32);
    }
    let after = lowest(&scores);
    let mut hits: Vec<Hit> =
        listed.iter().zip(scores).map(|(hit, score)| Hit::new(hit.item(), score - after + before)).collect();
    hits.sort_unstable_by(|a, b| b.cmp(a));
    hits
}
