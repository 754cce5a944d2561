//! A layer with weights, applied to every node.

use anyhow::Result;

use super::{Layout, Memory, Rows};

/// What a dense layer multiplies by its weights, from its inputs a and b.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `[a, 1]`.
    Single,
    /// `[a, b, 1]`.
    Pair,
    /// `[a, a ⊙ b, 1, 1]`: two products, each with its own bias.
    Gated,
}

impl Form {
    /// The square blocks of weights.
    pub fn inputs(self) -> usize {
        if self == Self::Single { 1 } else { 2 }
    }

    /// The rows of biases, which follow the blocks.
    pub fn biases(self) -> usize {
        if self == Self::Gated { 2 } else { 1 }
    }

    /// The floats in the weights on a device, where the rows and columns of a block are padded.
    pub fn len(self, layout: Layout) -> usize {
        (self.inputs() * layout.stride() + self.biases()) * layout.stride()
    }
}

/// `LeakyReLU(features × weights)` for each node. Inputs and output are stored divided by `roots`.
pub struct Dense<'a, M: Memory> {
    /// How the features come from the inputs.
    pub form: Form,
    /// Each node's root.
    pub roots: &'a M::Buffer<f32>,
    /// a and b. [`Form::Single`] does not read b.
    pub inputs: [&'a Rows<M>; 2],
    /// All of a model's weights.
    pub weights: &'a M::Buffer<f32>,
    /// Where this layer's start.
    pub first_weight: usize,
    /// The slope below zero.
    pub leak: f32,
}

/// The other arguments of [`Backend::dense_backward`](super::Backend::dense_backward).
pub struct DenseGradients<'a, M: Memory> {
    /// What the forward pass gave.
    pub output: &'a Rows<M>,
    /// The gradient on it, not divided by the roots.
    pub on_output: &'a Rows<M>,
    /// Receives the gradient on a, divided by the roots: a product's input.
    pub on_first: &'a mut Rows<M>,
    /// Receives the gradient on b, not divided: an addend. `None` exactly for [`Form::Single`].
    pub on_second: Option<&'a mut Rows<M>>,
    /// Receives the gradient on the weights, in their places.
    pub on_weights: &'a mut M::Buffer<f32>,
    /// Room for sums over runs of nodes.
    pub partials: &'a mut Partials<M>,
}

/// The weights' gradient is summed over fixed runs of nodes and then over the runs, so its order is fixed.
pub struct Partials<M: Memory> {
    /// The nodes in a run: a multiple of 64.
    pub(super) run: usize,
    pub(super) sums: M::Buffer<f32>,
}

impl<M: Memory> Partials<M> {
    /// Room for any form of layer on this many nodes.
    pub fn new(memory: &M, nodes: usize, layout: Layout) -> Result<Self> {
        let len = Form::Gated.len(layout);
        let run = nodes.div_ceil(((1 << 20) / len).clamp(32, 128)).next_multiple_of(64);
        Ok(Self { run, sums: memory.zeros(nodes.div_ceil(run) * len)? })
    }
}
