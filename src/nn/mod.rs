//! Encoders and losses with their hand-written gradients, and the step that joins them, for any back end.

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
mod step;
mod walks;

pub use crate::backend::cpu::PairLoss;
pub use check::check_gradient;
use encoder::{Encode, LayerGradients};
#[doc(hidden)]
pub use {
    encoder::Encoder,
    state::{Size, WeightRow, weight_rows},
    step::Step,
    walks::{Neighbours, most_visited},
};
use {gtn::Gtn, light_gcn::LightGcn, ngcf::Ngcf, objective::Objective, pinsage::PinSage, sgl::Sgl, state::State};
