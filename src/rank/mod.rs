//! Top-K lists, and how good they are.

mod metrics;
mod ranker;
pub mod resident;
mod task;

pub use crate::backend::Hit;
pub use metrics::UserScores;
pub use ranker::{Ranker, gather};
pub use task::{Popular, Task};
