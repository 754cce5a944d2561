//! SGL: LightGCN, plus InfoNCE between each node's vectors in two views that keep a random share of the pairs.

use anyhow::Result;

use super::in_batch::InBatch;
use super::in_batch::Member::{Item, User};
use super::state::last_output;
use super::{Encode, LayerGradients, LightGcn, Size, State};
use crate::backend::{Addend, Backend, Batch, Graph, Layers, Memory, Output, Pooling};
use crate::config::{Config, InfoNce};
use crate::data::Csr;
use crate::random;

/// The encoder.
pub struct Sgl<M: Memory> {
    /// The two views' graphs, each normalised by its own degrees.
    pub graphs: [Graph<M>; 2],
    whole: LightGcn<M>,
    views: [LightGcn<M>; 2],
    terms: InBatch<M>,
    pairs: Csr,
    dropout: f64,
    key: u64,
}

impl<M: Memory> Sgl<M> {
    /// Room for views of any size.
    pub fn new(memory: &M, config: &Config, size: Size, dropout: f64, contrast: InfoNce) -> Result<Self> {
        let graph = || Graph::new(memory, size.users, size.items, size.pairs);
        let encoder = || LightGcn::new(memory, config, size);
        Ok(Self {
            graphs: [graph()?, graph()?],
            whole: encoder()?,
            views: [encoder()?, encoder()?],
            terms: InBatch::new(memory, config, size, contrast, 2, &[[User(0), User(1)], [Item(0), Item(1)]])?,
            pairs: Csr::empty(0, 0),
            dropout,
            key: random::derive(config.seed, 2),
        })
    }

    /// The pairs that a view has in an epoch.
    pub fn view(&self, epoch: u64, view: usize) -> Csr {
        let (key, count) = (random::derive(random::derive(self.key, epoch), view as u64), self.pairs.len() as u32);
        let mut places = (0..count).map(|pair| random::shuffled(key, pair, count));
        let dropped = (self.dropout * f64::from(count)) as u32;
        self.pairs.filtered(|_, _| places.next().is_some_and(|place| place >= dropped))
    }
}

impl<B: Backend> Encode<B> for Sgl<B> {
    fn connect(&mut self, backend: &B, pairs: &Csr) -> Result<()> {
        self.pairs = pairs.clone();
        self.terms.link(backend)
    }

    fn begin_epoch(&mut self, backend: &B, epoch: u64) -> Result<()> {
        let (views, layout) =
            (rayon::join(|| self.view(epoch, 0), || self.view(epoch, 1)), self.whole.layers[0].layout);
        self.graphs
            .iter_mut()
            .zip([views.0, views.1])
            .try_for_each(|(graph, pairs)| graph.fill(backend, &pairs, layout))
    }

    fn reload(&mut self, backend: &B, state: &State<B>) -> Result<()> {
        self.whole.reload(backend, state)
    }

    fn forward(&mut self, backend: &B, state: &State<B>, training: bool) -> Result<()> {
        self.whole.forward(backend, state, training)
    }

    fn layers<'a>(&'a self, state: &'a State<B>) -> Layers<'a, B> {
        self.whole.layers(state)
    }

    /// Leaves each view's gradient on the ego embeddings in that view's layer 0.
    fn own_term(
        &mut self,
        backend: &B,
        state: &State<B>,
        batch: &Batch<B>,
        losses: &mut B::Buffer<[f32; 3]>,
    ) -> Result<()> {
        let Self { graphs, views, terms, .. } = self;
        for (view, graph) in views.iter_mut().zip(&*graphs) {
            backend.scale(graph, &state.embeddings.values, &mut view.layers[0])?;
            view.propagate(backend, graph, Some(&state.active))?;
        }
        terms.take(
            backend,
            &[0, 1].map(|n| Layers::new(&graphs[n], Pooling::Mean, &views[n].layers)),
            batch,
            losses,
        )?;
        for ((view, graph), gradient) in views.iter_mut().zip(&*graphs).zip(&terms.gradients) {
            view.propagate_back(backend, (graph, &state.active), |_| Addend::NONE.plus(gradient), Output::Unscaled)?;
        }
        Ok(())
    }

    fn backward(
        &mut self,
        backend: &B,
        State { graph, embeddings, clock, active, .. }: &mut State<B>,
        on: LayerGradients<'_, B>,
        gradient: Option<&mut B::Buffer<f32>>,
    ) -> Result<()> {
        let [first, second] = self.views.each_ref().map(|view| &view.layers[0]);
        let on_layer = |layer| if layer == 0 { on.layer(0).plus(first).plus(second) } else { on.layer(layer) };
        self.whole
            .propagate_back(backend, (graph, active), on_layer, |ego| last_output(embeddings, clock, ego, gradient))
    }

    fn history<'a>(&'a self, state: &'a State<B>) -> Vec<(f32, Layers<'a, B>)> {
        self.whole.history(state)
    }
}
