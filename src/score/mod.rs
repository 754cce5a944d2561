//! Inference: from embeddings and histories to top-K lists, and their explanations. Start at `Scorer`.

pub(crate) mod blend;
mod explain;
mod flat_index;
mod graph;
pub(crate) mod rerank;
#[doc(hidden)]
pub mod resident;
mod scorer;

pub use blend::Blend;
pub use graph::Embeddings;
pub(crate) use graph::{dot, length, normalize};
pub use rerank::Reranker;
#[doc(hidden)]
pub use {
    flat_index::{FlatIndex, gather},
    graph::{EmbeddedGraph, Who},
    rerank::{CANDIDATES, features::FeatureGroup},
    scorer::Scorer,
};

pub use crate::backend::Hit;
