//! LightGCN: Eˡ = Â Eˡ⁻¹, with the ego embeddings E⁰ as the only parameter. A node's vector is the mean of its layers.

use anyhow::Result;

use super::state::last_output;
use super::{Encode, LayerGradients, Size, State};
use crate::backend::{Addend, Backend, Graph, Layers, Memory, Output, Pooling, Propagate, Rows, Skip};
use crate::config::Config;

/// The encoder.
pub struct LightGcn<M: Memory> {
    /// Layers 0 to L.
    pub(super) layers: Vec<Rows<M>>,
}

impl<M: Memory> LightGcn<M> {
    /// Layers of zeros.
    pub fn new(memory: &M, config: &Config, size: Size) -> Result<Self> {
        Ok(Self { layers: Rows::several(memory, config.layers() + 1, size.nodes(), config.layout())? })
    }
}

impl<B: Backend> LightGcn<B> {
    /// Computes layers 1 to L. Nothing is built on the last, so it can be limited to the `active` users.
    pub(super) fn propagate(&mut self, backend: &B, graph: &Graph<B>, active: Option<&B::Buffer<u8>>) -> Result<()> {
        let last = self.layers.len() - 1;
        for layer in 1..=last {
            let [below, output] = self.layers.get_disjoint_mut([layer - 1, layer])?;
            let skip = active.filter(|_| layer == last).map_or(Skip::None, Skip::Outputs);
            backend.propagate(Propagate { skip, ..Propagate::of(graph, below, Output::Layer(output)) })?;
        }
        Ok(())
    }

    /// Computes the ego embeddings' gradient G⁰ + Â(G¹ + Â(G² + …)) from the inside out, and gives it to the epilogue that
    /// `end` makes of layer 0. Â is symmetric and the layers are linear, so this is the forward product again, and it
    /// overwrites layers 1 to L.
    pub(super) fn propagate_back<'a>(
        &'a mut self,
        backend: &B,
        (graph, active): (&'a Graph<B>, &'a B::Buffer<u8>),
        gradient: impl Fn(usize) -> Addend<'a, B>,
        end: impl FnOnce(&'a mut Rows<B>) -> Output<'a, B>,
    ) -> Result<()> {
        let (last, layout) = (self.layers.len() - 1, self.layers[0].layout);
        let skip = |layer| match last - layer {
            0 if layer > 0 => Skip::Outputs(active),
            1 => Skip::Inputs(active),
            _ => Skip::None,
        };
        for layer in (1..=last).rev() {
            let (below, above) = self.layers.split_at_mut(layer + 1);
            let sum = Propagate::sum(graph, layout, gradient(layer), Output::Layer(&mut below[layer]));
            backend.propagate(Propagate { input: above.first(), skip: skip(layer), ..sum })?;
        }
        let (ego, above) = self.layers.split_at_mut(1);
        let sum = Propagate::sum(graph, layout, gradient(0), end(&mut ego[0]));
        backend.propagate(Propagate { input: above.first(), skip: skip(0), ..sum })
    }
}

impl<B: Backend> Encode<B> for LightGcn<B> {
    fn reload(&mut self, backend: &B, state: &State<B>) -> Result<()> {
        backend.scale(&state.graph, &state.embeddings.values, &mut self.layers[0])
    }

    fn forward(&mut self, backend: &B, state: &State<B>, training: bool) -> Result<()> {
        self.propagate(backend, &state.graph, training.then_some(&state.active))
    }

    fn layers<'a>(&'a self, state: &'a State<B>) -> Layers<'a, B> {
        Layers::new(&state.graph, Pooling::Mean, &self.layers)
    }

    fn backward(
        &mut self,
        backend: &B,
        State { graph, embeddings, clock, active, .. }: &mut State<B>,
        on: LayerGradients<'_, B>,
        gradient: Option<&mut B::Buffer<f32>>,
    ) -> Result<()> {
        self.propagate_back(
            backend,
            (graph, active),
            |layer| on.layer(layer),
            |ego| last_output(embeddings, clock, ego, gradient),
        )
    }

    /// A user's layer l is the sum of their items' layers l − 1, each over the roots of the two degrees.
    fn history<'a>(&'a self, state: &'a State<B>) -> Vec<(f32, Layers<'a, B>)> {
        let below = &self.layers[..(self.layers.len() - 1).max(1)];
        below.iter().map(|layer| (1.0 / self.layers.len() as f32, Layers::single(&state.graph, layer))).collect()
    }
}
