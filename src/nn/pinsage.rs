//! PinSage: with m the weighted mean of ReLU(h Q + b) over a node's most visited neighbours, the next h is the
//! direction of ReLU([m, h] W + b′). A node's vector is E⁰ plus its last h.

use anyhow::Result;

use super::state::last_output;
use super::{Encode, LayerGradients, Neighbours, Size, State, most_visited};
use crate::backend::{
    Addend, Backend, Dense, DenseGradients, Form, Graph, Layers, Memory, Output, Partials, Pooling, Propagate, Rows,
    Units,
};
use crate::config::Config;
use crate::data::Csr;
use crate::random;

/// The encoder. Its graphs have roots of 1, so all rows are stored as they are.
pub struct PinSage<M: Memory> {
    /// The neighbours with their weights, and the transpose of that.
    graphs: [(Graph<M>, M::Buffer<f32>); 2],
    ego: Rows<M>,
    layers: Vec<Layer<M>>,
    /// The gradients on an activation, on m, and on h through W and through Q.
    gradients: [Rows<M>; 4],
    partials: Partials<M>,
    neighbours: usize,
    key: u64,
}

struct Layer<M: Memory> {
    messages: Rows<M>,
    mean: Rows<M>,
    output: Rows<M>,
    units: Units<M>,
}

impl<M: Memory> PinSage<M> {
    /// Layers of zeros.
    pub fn new(memory: &M, config: &Config, size: Size, neighbours: usize) -> Result<Self> {
        let (nodes, layout, edges) = (size.nodes(), config.layout(), size.nodes() * neighbours);
        let rows = || Rows::new(memory, nodes, layout);
        let graph = || anyhow::Ok((Graph::with_edges(memory, size.users, size.items, edges)?, memory.zeros(edges)?));
        let layer = |_| {
            Ok(Layer { messages: rows()?, mean: rows()?, output: rows()?, units: Units::new(memory, nodes, layout)? })
        };
        Ok(Self {
            graphs: [graph()?, graph()?],
            ego: rows()?,
            layers: (0..config.layers()).map(layer).collect::<Result<_>>()?,
            gradients: [rows()?, rows()?, rows()?, rows()?],
            partials: Partials::new(memory, nodes, layout)?,
            neighbours,
            key: random::derive(config.seed, 2),
        })
    }
}

impl<B: Backend> PinSage<B> {
    /// Replaces the neighbours.
    pub fn link(&mut self, backend: &B, neighbours: &Neighbours) -> Result<()> {
        for ((graph, values), lists) in self.graphs.iter_mut().zip([neighbours, &neighbours.transposed()]) {
            graph.link(backend, &lists.edges, self.ego.layout)?;
            graph.unscale(backend)?;
            backend.write(values, 0, &lists.weights)?;
        }
        Ok(())
    }
}

/// A layer's Q, which has the form `Single`, or its W.
fn dense<'a, M: Memory>(
    graph: &'a Graph<M>,
    weights: &'a M::Buffer<f32>,
    (layer, form): (usize, Form),
    inputs: [&'a Rows<M>; 2],
) -> Dense<'a, M> {
    let [q, w] = [Form::Single, Form::Pair].map(|form| form.len(inputs[0].layout));
    let first_weight = layer * (q + w) + if form == Form::Pair { q } else { 0 };
    Dense { form, roots: &graph.roots, inputs, weights, first_weight, leak: 0.0 }
}

impl<B: Backend> Encode<B> for PinSage<B> {
    fn connect(&mut self, backend: &B, pairs: &Csr) -> Result<()> {
        self.link(backend, &most_visited(pairs, self.neighbours, self.key)?)
    }

    fn reload(&mut self, backend: &B, state: &State<B>) -> Result<()> {
        backend.scale(&self.graphs[0].0, &state.embeddings.values, &mut self.ego)
    }

    fn forward(&mut self, backend: &B, state: &State<B>, _: bool) -> Result<()> {
        let ((graph, values), weights, mut own) = (&self.graphs[0], &state.weights.values, &self.ego);
        for (layer, Layer { messages, mean, output, units }) in self.layers.iter_mut().enumerate() {
            backend.dense(dense(graph, weights, (layer, Form::Single), [own; 2]), messages)?;
            backend
                .propagate(Propagate { values: Some(values), ..Propagate::of(graph, messages, Output::Layer(mean)) })?;
            backend.dense(dense(graph, weights, (layer, Form::Pair), [mean, own]), output)?;
            backend.normalize(Layers::single(graph, output), units)?;
            own = &units.directions;
        }
        Ok(())
    }

    fn layers<'a>(&'a self, _: &'a State<B>) -> Layers<'a, B> {
        let last = self.layers.last().map(|layer| &layer.units.directions);
        Layers::new(&self.graphs[0].0, Pooling::Sum, [&self.ego].into_iter().chain(last))
    }

    fn backward(
        &mut self,
        backend: &B,
        State { embeddings, weights, on_weights, clock, .. }: &mut State<B>,
        on: LayerGradients<'_, B>,
        gradient: Option<&mut B::Buffer<f32>>,
    ) -> Result<()> {
        let Self { graphs: [(graph, _), (reverse, values)], ego, layers, gradients, partials, .. } = self;
        let ([on_output, on_mean, through_w, through_q], weights) = (gradients, &weights.values);
        for (layer, Layer { messages, mean, output, units }) in layers.iter().enumerate().rev() {
            let own = layer.checked_sub(1).map_or(&*ego, |below| &layers[below].units.directions);
            let on_next =
                if layer == layers.len() - 1 { on.layer(1) } else { Addend::NONE.plus(through_w).plus(through_q) };
            backend.normalize_backward(units, on_next, 1.0, on_output)?;
            backend.dense_backward(
                dense(graph, weights, (layer, Form::Pair), [mean, own]),
                DenseGradients {
                    output,
                    on_output,
                    on_first: on_mean,
                    on_second: Some(through_w),
                    on_weights,
                    partials,
                },
            )?;
            backend.propagate(Propagate {
                values: Some(values),
                ..Propagate::of(reverse, on_mean, Output::Layer(on_output))
            })?;
            backend.dense_backward(
                dense(graph, weights, (layer, Form::Single), [own; 2]),
                DenseGradients {
                    output: messages,
                    on_output,
                    on_first: through_q,
                    on_second: None,
                    on_weights,
                    partials,
                },
            )?;
        }
        let addend = on.layer(0).plus(through_w).plus(through_q);
        backend.propagate(Propagate::sum(graph, ego.layout, addend, last_output(embeddings, clock, ego, gradient)))
    }
}
