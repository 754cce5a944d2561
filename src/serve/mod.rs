//! Putting a trained [`Model`](crate::model::Model) to use.
//!
//! A [`Recommender`] lists items for users and histories, and [`Similar`] lists the neighbours of items. Both give
//! one [`List`], or a stream of them that [`write_lists`] turns into text. An [`Evaluator`] scores the model, and
//! [`export`] hands its embeddings to NumPy.

mod arrow;
mod device;
mod evaluate;
mod export;
mod find;
mod format;
mod lists;
mod recommender;
mod similar;
mod write;

pub use crate::backend::Device;
pub use arrow::record_batch;
pub use device::device_for;
pub use evaluate::{Evaluation, Evaluator, HeldOut};
pub use export::export;
pub use find::{Filter, Found, named};
pub use format::Format;
pub use lists::{List, Subject};
pub use recommender::{Exclude, Recommender};
pub use similar::Similar;
pub use write::write_lists;
