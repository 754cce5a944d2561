//! Top-K lists, and how good they are.

mod metrics;
mod ranker;
mod task;

pub use crate::backend::Hit;
pub use metrics::UserScores;
pub use ranker::{Ranker, catalogue, gather};
pub use task::{Popular, Task};
