//! Small networks that reorder each user's shortlist. `docs/second-stage.md` defines them.
//!
//! They run on the CPU whatever the device, as they see only [`CANDIDATES`] items of each user.

pub mod features;
pub mod item_stats;

use anyhow::Result;
use features::{FEATURES, Features};
use serde::{Deserialize, Serialize};

use super::graph::Query;
use super::ranker::{Ranker, Shortlist};
use crate::backend::Hit;
use crate::backend::cpu::network::{Pass, UNITS};
use crate::backend::cpu::similarity::COLUMNS;

/// The items of a user that are reordered.
pub const CANDIDATES: usize = COLUMNS;
/// An input is at most this many deviations from its mean, so that an odd history cannot throw a network far.
pub const REACH: f32 = 4.0;
/// No stored number is larger, which rules out overflow.
const LARGEST: f32 = 1e9;

/// Fitted networks, whose mean output is added to the score of each item on a shortlist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reranker {
    /// The terms of the blend that follow the fixed features.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<String>,
    /// What is taken from each feature.
    pub means: Vec<f32>,
    /// What the rest is multiplied by.
    pub factors: Vec<f32>,
    /// The weights of each network: 32 for each feature, 32 for each constant one, and the 32 that sum the units.
    pub networks: Vec<Vec<f32>>,
}

impl Reranker {
    /// The features, and constant ones up to a multiple of four.
    pub(crate) fn width(&self) -> usize {
        (FEATURES + self.terms.len() + 1).next_multiple_of(4)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let sound = |values: &Vec<f32>, len| values.len() == len && values.iter().all(|value| value.abs() < LARGEST);
        let networks =
            !self.networks.is_empty() && self.networks.iter().all(|weights| sound(weights, (self.width() + 1) * UNITS));
        [&self.means, &self.factors].into_iter().all(|values| sound(values, FEATURES + self.terms.len())) && networks
    }

    /// Turns a shortlist's features into the networks' inputs.
    pub(crate) fn inputs(&self, mut features: Vec<f32>) -> Vec<f32> {
        for ((row, mean), factor) in features.chunks_mut(CANDIDATES).zip(&self.means).zip(&self.factors) {
            row.iter_mut().for_each(|value| *value = ((*value - mean) * factor).clamp(-REACH, REACH));
        }
        features.resize(self.width() * CANDIDATES, 1.0);
        features
    }
}

/// A reranker, ready to follow a ranker.
pub(crate) struct Reranking {
    reranker: Reranker,
    features: Features,
}

impl Reranking {
    pub fn new(ranker: &Ranker, reranker: Reranker) -> Result<Self> {
        Ok(Self { features: Features::new(ranker, &reranker.terms)?, reranker })
    }

    pub fn reorder(&self, query: &Query, shortlist: &Shortlist) -> Vec<Hit> {
        let inputs = self.reranker.inputs(self.features.of(query, shortlist));
        reorder(&mut Pass::new(self.features.cpu), &self.reranker.networks, &inputs, &shortlist.hits)
    }
}

/// A shortlist with the mean output of `networks` added to its scores, best first. All are then shifted so that the
/// lowest score stays what it was, which keeps them above the items that missed the shortlist.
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
