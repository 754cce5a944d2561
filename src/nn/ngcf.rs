//! NGCF: with S = Â E, the next layer is LeakyReLU(S W₁ + b₁ + (E ⊙ S) W₂ + b₂). A node's vector is E⁰ and the
//! directions of its other layers, end to end.

use anyhow::Result;

use super::state::last_output;
use super::{Encode, LayerGradients, Size, State};
use crate::backend::{
    Addend, Backend, Dense, DenseGradients, Form, Graph, Layers, Memory, Output, Partials, Pooling, Propagate, Rows,
    Units,
};
use crate::config::Config;
use crate::data::Csr;

/// The encoder.
pub struct Ngcf<M: Memory> {
    /// E⁰ to Eᴸ.
    layers: Vec<Rows<M>>,
    /// S for each layer but the last.
    smoothed: Vec<Rows<M>>,
    /// The parts of a vector are stored as they are, so they go with a graph whose roots are 1.
    flat: Graph<M>,
    ego: Rows<M>,
    units: Vec<Units<M>>,
    /// The gradients on a layer: all of it, the part through its direction, the part through E ⊙ S, and that on S.
    gradients: [Rows<M>; 4],
    partials: Partials<M>,
}

impl<M: Memory> Ngcf<M> {
    /// Layers of zeros.
    pub fn new(memory: &M, config: &Config, size: Size) -> Result<Self> {
        let (nodes, layout) = (size.nodes(), config.layout());
        let rows = || Rows::new(memory, nodes, layout);
        Ok(Self {
            layers: Rows::several(memory, config.layers() + 1, nodes, layout)?,
            smoothed: Rows::several(memory, config.layers(), nodes, layout)?,
            flat: Graph::new(memory, size.users, size.items, 0)?,
            ego: rows()?,
            units: (0..config.layers()).map(|_| Units::new(memory, nodes, layout)).collect::<Result<_>>()?,
            gradients: [rows()?, rows()?, rows()?, rows()?],
            partials: Partials::new(memory, nodes, layout)?,
        })
    }
}

/// The dense layer that is built on `layer`, from its S and E.
fn dense<'a, M: Memory>(
    graph: &'a Graph<M>,
    weights: &'a M::Buffer<f32>,
    layer: usize,
    inputs: [&'a Rows<M>; 2],
) -> Dense<'a, M> {
    let first_weight = layer * Form::Gated.len(inputs[0].layout);
    Dense { form: Form::Gated, roots: &graph.roots, inputs, weights, first_weight, leak: 0.2 }
}

impl<B: Backend> Encode<B> for Ngcf<B> {
    fn connect(&mut self, backend: &B, _: &Csr) -> Result<()> {
        self.flat.unscale(backend)
    }

    fn reload(&mut self, backend: &B, state: &State<B>) -> Result<()> {
        backend.scale(&state.graph, &state.embeddings.values, &mut self.layers[0])
    }

    fn forward(&mut self, backend: &B, State { graph, embeddings, weights, .. }: &State<B>, _: bool) -> Result<()> {
        backend.scale(&self.flat, &embeddings.values, &mut self.ego)?;
        for (layer, (smoothed, units)) in self.smoothed.iter_mut().zip(&mut self.units).enumerate() {
            let [own, next] = self.layers.get_disjoint_mut([layer, layer + 1])?;
            backend.propagate(Propagate::of(graph, own, Output::Layer(smoothed)))?;
            backend.dense(dense(graph, &weights.values, layer, [smoothed, own]), next)?;
            backend.normalize(Layers::single(graph, next), units)?;
        }
        Ok(())
    }

    fn layers<'a>(&'a self, _: &'a State<B>) -> Layers<'a, B> {
        let directions = self.units.iter().map(|units| &units.directions);
        Layers::new(&self.flat, Pooling::Joined, [&self.ego].into_iter().chain(directions))
    }

    fn backward(
        &mut self,
        backend: &B,
        State { graph, embeddings, weights, on_weights, clock, .. }: &mut State<B>,
        on: LayerGradients<'_, B>,
        gradient: Option<&mut B::Buffer<f32>>,
    ) -> Result<()> {
        let Self { layers, smoothed, units, gradients: [whole, turned, gated, on_smoothed], partials, .. } = self;
        for layer in (1..layers.len()).rev() {
            if layer == layers.len() - 1 {
                backend.normalize_backward(&units[layer - 1], on.layer(layer), 1.0, whole)?;
            } else {
                backend.normalize_backward(&units[layer - 1], on.layer(layer), 1.0, turned)?;
                let addend = Addend::NONE.plus(turned).plus(gated);
                backend
                    .propagate(Propagate { addend, ..Propagate::of(graph, on_smoothed, Output::Unscaled(whole)) })?;
            }
            let (output, on_second) = (&layers[layer], Some(&mut *gated));
            backend.dense_backward(
                dense(graph, &weights.values, layer - 1, [&smoothed[layer - 1], &layers[layer - 1]]),
                DenseGradients { output, on_output: whole, on_first: on_smoothed, on_second, on_weights, partials },
            )?;
        }
        let output = last_output(embeddings, clock, &mut layers[0], gradient);
        backend.propagate(Propagate { addend: on.layer(0).plus(gated), ..Propagate::of(graph, on_smoothed, output) })
    }
}
