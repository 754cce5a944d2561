//! Training: the step, the epoch loop with early stopping, and runs that live in a folder.
//!
//! A [`Trainer`] turns a data set in memory into a model. A [`Run`] does that from files to files, with checkpoints.

mod blending;
mod checkpoint;
mod conclude;
mod engine;
mod event;
mod order;
mod plan;
mod run;
mod session;
mod start;
mod step;
mod trainer;

pub use event::{Event, Interrupted, Observer};
pub use order::Order;
pub use run::{Request, Run};
pub use step::Step;
pub use trainer::{Hardware, Trained, Trainer};
