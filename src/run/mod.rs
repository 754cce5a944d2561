//! Runs that live in a folder, with checkpoints and a report, and studies of many runs.

mod checkpoint;
mod lifecycle;
mod places;
pub mod report;
mod store;
pub mod study;
mod update;

pub use lifecycle::{Request, Run};
pub use places::{default_folder, ensure_spares};
