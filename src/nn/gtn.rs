//! GTN: from Z = 0, K times Z ← clip(Z + ½ G (E⁰ − Gᵀ Z), ±λ), with G the incidence matrix. A node's vector is its row
//! of E⁰ − Gᵀ Z, with dropout.
//!
//! Z has a row for every pair, and is never stored. With Xᵏ = E⁰ − Gᵀ Z after k rounds and Ã the normalised adjacency
//! with self-loops, Xᵏ = ½ (I + Ã) Xᵏ⁻¹ plus what the clip cut off in round k, which is nearly always nothing.

use anyhow::Result;

use super::state::last_output;
use super::{Encode, LayerGradients, Size, State};
use crate::backend::{Addend, Backend, Clip, Graph, Layers, Memory, Output, Pooling, Propagate, Rows};
use crate::config::Config;
use crate::data::Csr;
use crate::random;

/// The encoder.
pub struct Gtn<M: Memory> {
    /// The pairs, and a loop at each node.
    graph: Graph<M>,
    /// X⁰ to Xᴷ.
    layers: Vec<Rows<M>>,
    /// The gradients on X¹ to Xᴷ.
    gradients: Vec<Rows<M>>,
    reach: M::Buffer<f32>,
    clipped: Rows<M>,
    limit: f32,
    dropout: f32,
    key: u64,
}

impl<M: Memory> Gtn<M> {
    /// Layers of zeros.
    pub fn new(memory: &M, config: &Config, size: Size, dropout: f64, clip: f64) -> Result<Self> {
        let (nodes, layout) = (size.nodes(), config.layout());
        Ok(Self {
            graph: Graph::with_edges(memory, size.users, size.items, 2 * size.pairs + nodes)?,
            layers: Rows::several(memory, config.layers() + 1, nodes, layout)?,
            gradients: Rows::several(memory, config.layers(), nodes, layout)?,
            reach: memory.zeros(nodes)?,
            clipped: Rows::new(memory, nodes, layout)?,
            limit: clip as f32,
            dropout: dropout as f32,
            key: random::derive(config.seed, 2),
        })
    }
}

impl<B: Backend> Encode<B> for Gtn<B> {
    fn connect(&mut self, backend: &B, pairs: &Csr) -> Result<()> {
        let (users, nodes) = (pairs.rows() as u32, self.graph.nodes());
        let edges = pairs.pairs().flat_map(|(user, item)| [(user, users + item), (users + item, user)]);
        let edges = Csr::from_pairs(nodes, nodes, edges.chain((0..nodes as u32).map(|node| (node, node))));
        self.graph.link(backend, &edges, self.clipped.layout)
    }

    fn reload(&mut self, backend: &B, state: &State<B>) -> Result<()> {
        backend.scale(&self.graph, &state.embeddings.values, &mut self.layers[0])
    }

    fn forward(&mut self, backend: &B, state: &State<B>, training: bool) -> Result<()> {
        let Self { graph, layers, reach, clipped, limit, dropout, key, .. } = self;
        let last = layers.len() - 1;
        for round in 1..=last {
            let (below, own) = layers.split_at_mut(round);
            let layers = Layers::new(graph, Pooling::Sum, &*below);
            backend.clip(Clip { layers, limit: *limit, gradients: None, reach, out: clipped })?;
            let product = Propagate::of(graph, &below[round - 1], Output::Layer(&mut own[0]));
            backend.propagate(Propagate { lazy: true, addend: Addend::NONE.plus(clipped), ..product })?;
        }
        if training { backend.dropout(*dropout, *key, &state.clock, &mut layers[last]) } else { Ok(()) }
    }

    fn layers<'a>(&'a self, _: &'a State<B>) -> Layers<'a, B> {
        Layers::new(&self.graph, Pooling::Upper, [&self.layers[0], &self.layers[self.layers.len() - 1]])
    }

    fn backward(
        &mut self,
        backend: &B,
        State { embeddings, clock, .. }: &mut State<B>,
        on: LayerGradients<'_, B>,
        mut gradient: Option<&mut B::Buffer<f32>>,
    ) -> Result<()> {
        let Self { graph, layers, gradients, reach, clipped, limit, dropout, key } = self;
        let rounds = gradients.len();
        backend.propagate(Propagate::sum(
            graph,
            clipped.layout,
            on.layer(1),
            Output::Layer(&mut gradients[rounds - 1]),
        ))?;
        backend.dropout(*dropout, *key, clock, &mut gradients[rounds - 1])?;
        for round in (0..rounds).rev() {
            let (below, above) = gradients.split_at_mut(round);
            let [forward, backward] = [&layers[..rounds], above].map(|rows| Layers::new(graph, Pooling::Sum, rows));
            backend.clip(Clip { layers: forward, limit: *limit, gradients: Some(backward), reach, out: clipped })?;
            let (addend, output) = match below.last_mut() {
                Some(own) => (Addend::NONE, Output::Layer(own)),
                None => (on.layer(0), last_output(embeddings, clock, &mut layers[0], gradient.take())),
            };
            let product = Propagate::of(graph, &above[0], output);
            backend.propagate(Propagate { lazy: true, addend: addend.plus(clipped), ..product })?;
        }
        Ok(())
    }

    /// Each round keeps half of what a user has, and adds half of what their items had.
    fn history<'a>(&'a self, _: &'a State<B>) -> Vec<(f32, Layers<'a, B>)> {
        let below = self.layers.iter().rev().zip(0..).skip(1);
        below.map(|(layer, rounds)| (0.5f32.powi(rounds), Layers::single(&self.graph, layer))).collect()
    }
}
