//! What the step asks of an encoder.

use anyhow::{Context, Result};

use super::{Gtn, LightGcn, Ngcf, PinSage, Sgl, Size, State};
use crate::backend::{Addend, Backend, Batch, Layers, Memory, Pooling, Rows, SampleGradients};
use crate::config::{self, Config};
use crate::data::Csr;

/// Turns the trained values into layers, and the gradient on those into an update.
pub trait Encode<B: Backend> {
    /// Builds what depends on the training pairs, once.
    fn connect(&mut self, _backend: &B, _pairs: &Csr) -> Result<()> {
        Ok(())
    }

    /// Builds what depends on the epoch, which counts from 0.
    fn begin_epoch(&mut self, _backend: &B, _epoch: u64) -> Result<()> {
        Ok(())
    }

    /// Makes layer 0 from the ego embeddings.
    fn reload(&mut self, backend: &B, state: &State<B>) -> Result<()>;

    /// Computes the other layers. In `training`, it may leave out users who are not active, and may drop values.
    fn forward(&mut self, backend: &B, state: &State<B>, training: bool) -> Result<()>;

    /// The layers that make the vectors, as [`forward`](Self::forward) left them.
    fn layers<'a>(&'a self, state: &'a State<B>) -> Layers<'a, B>;

    /// Takes a loss of the encoder's own, and adds it to each sample's third.
    fn own_term(&mut self, _: &B, _: &State<B>, _: &Batch<B>, _losses: &mut B::Buffer<[f32; 3]>) -> Result<()> {
        Ok(())
    }

    /// Writes the weights' gradient into the state, and updates the ego embeddings and layer 0. Given `gradient`, it stores
    /// the ego embeddings' gradient there instead. It may overwrite the other layers.
    fn backward(
        &mut self,
        backend: &B,
        state: &mut State<B>,
        on: LayerGradients<'_, B>,
        gradient: Option<&mut B::Buffer<f32>>,
    ) -> Result<()>;

    /// Single layers, each with a factor. Their weighted sum over the root, summed over someone's n items and divided
    /// by √n, is what that user's vector gets from the graph. There are none if the encoder is not linear.
    fn history<'a>(&'a self, _state: &'a State<B>) -> Vec<(f32, Layers<'a, B>)> {
        Vec::new()
    }
}

/// The loss's gradient on each layer. Only active users have one.
pub struct LayerGradients<'a, M: Memory> {
    /// The part that comes from the samples' users, positives and winners, grouped.
    pub samples: &'a SampleGradients<M>,
    /// A contrastive term's part, which is the same in all layers. Only LightGCN's layers get one.
    pub dense: Option<&'a Rows<M>>,
}

impl<'a, M: Memory> LayerGradients<'a, M> {
    /// The whole gradient on one layer.
    pub fn layer(&self, layer: usize) -> Addend<'a, M> {
        Addend { listed: Some(self.samples.on(layer)), dense: [self.dense, None] }
    }
}

/// Any encoder. Unlike a trait object, it can be built on a [`Tally`](crate::backend::Tally).
#[expect(missing_docs, reason = "each variant is its type")]
pub enum Encoder<M: Memory> {
    LightGcn(LightGcn<M>),
    Ngcf(Box<Ngcf<M>>),
    PinSage(Box<PinSage<M>>),
    Sgl(Box<Sgl<M>>),
    Gtn(Box<Gtn<M>>),
}

impl<M: Memory> Encoder<M> {
    /// The encoder of a model.
    pub fn new(memory: &M, config: &Config, size: Size) -> Result<Self> {
        Ok(match config.encoder().context("the model has no embeddings to train")? {
            config::Encoder::LightGcn => Self::LightGcn(LightGcn::new(memory, config, size)?),
            config::Encoder::Ngcf => Self::Ngcf(Ngcf::new(memory, config, size)?.into()),
            config::Encoder::PinSage { neighbours } => {
                Self::PinSage(PinSage::new(memory, config, size, neighbours)?.into())
            }
            config::Encoder::Sgl { dropout, contrast } => {
                Self::Sgl(Sgl::new(memory, config, size, dropout, contrast)?.into())
            }
            config::Encoder::Gtn { dropout, clip } => Self::Gtn(Gtn::new(memory, config, size, dropout, clip)?.into()),
        })
    }

    /// The number and the pooling of the layers that [`Encode::layers`] gives.
    pub fn shape(&self, config: &Config) -> (usize, Pooling) {
        match self {
            Self::LightGcn(_) | Self::Sgl(_) => (config.layers() + 1, Pooling::Mean),
            Self::Ngcf(_) => (config.layers() + 1, Pooling::Joined),
            Self::PinSage(_) => (2, Pooling::Sum),
            Self::Gtn(_) => (2, Pooling::Upper),
        }
    }
}

impl<B: Backend> std::ops::Deref for Encoder<B> {
    type Target = dyn Encode<B>;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::LightGcn(encoder) => encoder,
            Self::Ngcf(encoder) => &**encoder,
            Self::PinSage(encoder) => &**encoder,
            Self::Sgl(encoder) => &**encoder,
            Self::Gtn(encoder) => &**encoder,
        }
    }
}

impl<B: Backend> std::ops::DerefMut for Encoder<B> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::LightGcn(encoder) => encoder,
            Self::Ngcf(encoder) => &mut **encoder,
            Self::PinSage(encoder) => &mut **encoder,
            Self::Sgl(encoder) => &mut **encoder,
            Self::Gtn(encoder) => &mut **encoder,
        }
    }
}
