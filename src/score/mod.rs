//! Inference: from embeddings and histories to top-K lists, and their explanations. Start at `Scorer`.

mod explain;
mod flat_index;
mod graph;
mod past;
pub(crate) mod ranker;
pub(crate) mod rerank;
#[doc(hidden)]
pub mod resident;
mod scorer;

pub use graph::Embeddings;
pub(crate) use graph::{dot, length, normalize};
pub use ranker::{Blend, Tables};
pub use rerank::Reranker;
#[doc(hidden)]
pub use {
    flat_index::{FlatIndex, gather},
    graph::{EmbeddedGraph, Who},
    past::Past,
    rerank::CANDIDATES,
    scorer::Scorer,
};

pub use crate::backend::Hit;
