//! All that fits: a [`Trainer`] turns a data set in memory into a model. `phases.rs` has the course of a run.

mod engine;
mod epochs;
mod event;
mod hardware;
mod init;
mod order;
mod phases;
mod plan;
mod progress;
mod ranker;
mod snapshot;
mod summary;
mod trainer;
mod update;

pub use event::{Event, Observer};
pub use hardware::Hardware;
#[doc(hidden)]
pub use order::Order;
pub(crate) use progress::{Checkpoints, Phase, Progress};
pub use ranker::{Baseline, Choice};
pub use summary::{Epoch, Summary};
pub use trainer::{Trained, Trainer};
