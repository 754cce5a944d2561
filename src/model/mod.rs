//! Encoders and objectives: forward passes and their hand-written gradients, for any back end.

mod check;
mod encoder;
mod gtn;
mod in_batch;
mod light_gcn;
mod ngcf;
mod objective;
mod pinsage;
mod sgl;
mod state;
mod walks;

pub use crate::backend::cpu::PairLoss;
pub use check::check_gradient;
pub use encoder::{Encode, Encoder, LayerGradients};
pub use gtn::Gtn;
pub use light_gcn::LightGcn;
pub use ngcf::Ngcf;
pub use objective::{Objective, OwnLoss};
pub use pinsage::PinSage;
pub use sgl::Sgl;
pub use state::{Size, State, WeightRow, weight_rows};
pub use walks::{Neighbours, most_visited};
