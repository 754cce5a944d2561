//! Encoders and objectives: forward passes and their hand-written gradients, for any back end.

mod light_gcn;
mod objective;

pub use light_gcn::{LayerGradients, LightGcn, Update};
pub use objective::Objective;
