//! Fitting the second stage on validation: the weights of a blend, and then the networks of a reranker.

mod blend;
mod choose;
mod learner;
mod rerank;

pub use blend::Examples;
pub use choose::{Choice, choose};
pub use rerank::rerank;

use crate::config::SecondStage;

/// The main memory that fitting takes for each validation user, at most.
pub(super) fn user_bytes(stage: SecondStage, width: usize) -> usize {
    blend::USER_BYTES.max(if stage.rerank { rerank::USER_BYTES + 12 * width } else { 0 })
}
