//! Top-K lists, and how good they are.

mod basis;
pub mod blend;
mod metrics;
mod ranker;
pub mod resident;
mod scorer;
mod task;

pub use crate::backend::Hit;
pub(crate) use basis::normalize;
pub use basis::{Basis, Who};
pub use metrics::UserScores;
pub use ranker::{Ranker, gather};
pub use scorer::Scorer;
pub use task::{Popular, Task};
