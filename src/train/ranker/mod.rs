//! Fitting the second stage on validation: the weights of a blend, and then the networks of a reranker.

mod baselines;
mod choose;
mod learner;
mod linear;
mod rerank;

pub use baselines::Baseline;
pub(super) use baselines::of as baseline;
pub use choose::{Choice, choose};

use crate::config::SecondStage;

/// The main memory that fitting takes, at most, with this many terms.
pub(super) fn bytes(stage: SecondStage, users: usize, terms: usize) -> usize {
    linear::bytes(users, terms).max(if stage.rerank { rerank::bytes(users, terms) } else { 0 })
}
