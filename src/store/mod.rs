//! What is kept on disk: model files, run folders and reports.

pub mod folder;
mod model;
pub mod report;
pub(crate) mod stash;
pub(crate) mod tensors;

pub use model::Model;
