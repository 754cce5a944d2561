//! LightGCN: Eˡ = Â Eˡ⁻¹, with the table E⁰ as the only parameter.

use anyhow::Result;

use crate::backend::{
    Addend, Backend, Clock, Graph, Layers, Layout, Memory, Output, Parameter, Propagate, Rows, SampleGradients, Skip,
};

/// The encoder.
pub struct LightGcn<M: Memory> {
    /// The training pairs.
    pub graph: Graph<M>,
    /// E⁰: nodes × stride. Call [`reload`](Self::reload) after writing to it.
    pub table: Parameter<M>,
    layers: Vec<Rows<M>>,
}

/// The loss's gradient on each layer.
pub struct LayerGradients<'a, M: Memory> {
    /// The part that comes from the samples' users, positives and winners, grouped.
    pub samples: &'a SampleGradients<M>,
    /// A part on every item that is the same in all layers.
    pub items: Option<&'a Rows<M>>,
}

/// What the backward pass does with the table's gradient.
pub enum Update<'a, M: Memory> {
    /// Take an Adam step.
    Adam(&'a M::Buffer<Clock>),
    /// Store it, as nodes × stride floats.
    Store(&'a mut M::Buffer<f32>),
}

impl<M: Memory> LightGcn<M> {
    /// An encoder with `layers` layers above a table of zeros.
    pub fn new(memory: &M, graph: Graph<M>, layers: usize, layout: Layout) -> Result<Self> {
        let table = Parameter::new(memory, graph.nodes() * layout.stride())?;
        let layers = (0..=layers).map(|_| Rows::new(memory, graph.nodes(), layout)).collect::<Result<_>>()?;
        Ok(Self { graph, table, layers })
    }

    /// Layers 0 to L, as [`forward`](Self::forward) left them.
    pub fn layers(&self) -> Layers<'_, M> {
        Layers { graph: &self.graph, rows: &self.layers }
    }
}

impl<B: Backend> LightGcn<B> {
    /// Makes layer 0 from the table.
    pub fn reload(&mut self, backend: &B) -> Result<()> {
        backend.scale(&self.graph, &self.table.values, &mut self.layers[0])
    }

    /// Computes layers 1 to L. Nothing is built on the last, so it can be limited to the `active` users.
    pub fn forward(&mut self, backend: &B, active: Option<&B::Buffer<u8>>) -> Result<()> {
        let last = self.layers.len() - 1;
        for layer in 1..=last {
            let [below, output] = self.layers.get_disjoint_mut([layer - 1, layer])?;
            backend.propagate(Propagate {
                graph: &self.graph,
                layout: output.layout,
                input: Some(below),
                values: None,
                skip: active.filter(|_| layer == last).map_or(Skip::None, Skip::Outputs),
                addend: None,
                output: Output::Layer(output),
            })?;
        }
        Ok(())
    }

    /// The mean of the first `depth` layers of each of `nodes`, as rows of `dim` floats.
    pub fn pool(&self, backend: &B, nodes: &[u32], depth: usize) -> Result<B::Buffer<f32>> {
        let layers = Layers { graph: &self.graph, rows: &self.layers[..depth] };
        let mut pooled = backend.zeros(nodes.len() * layers.layout().dim)?;
        backend.pool(layers, &backend.upload(nodes)?, &mut pooled)?;
        Ok(pooled)
    }

    /// Computes the table's gradient G⁰ + Â(G¹ + Â(G² + …)) from the inside out. Â is symmetric and the layers
    /// are linear, so this is the forward product again, and it may overwrite layers 1 to L.
    /// Only `active` users may have a gradient of their own.
    pub fn backward(
        &mut self,
        backend: &B,
        gradients: LayerGradients<'_, B>,
        active: &B::Buffer<u8>,
        mut update: Update<'_, B>,
    ) -> Result<()> {
        let (last, LayerGradients { samples, items }) = (self.layers.len() - 1, gradients);
        for layer in (0..=last).rev() {
            let (below, above) = self.layers.split_at_mut(layer + 1);
            let own = &mut below[layer];
            backend.propagate(Propagate {
                graph: &self.graph,
                layout: own.layout,
                input: above.first(),
                values: None,
                skip: match last - layer {
                    0 if layer > 0 => Skip::Outputs(active),
                    1 => Skip::Inputs(active),
                    _ => Skip::None,
                },
                addend: Some(Addend {
                    groups: &samples.groups,
                    first_key: layer * self.graph.nodes(),
                    rows: if layer == 0 { &samples.ego } else { &samples.deep },
                    items,
                }),
                output: match &mut update {
                    _ if layer > 0 => Output::Layer(own),
                    Update::Adam(clock) => Output::Adam { table: &mut self.table, clock, layer: own },
                    Update::Store(gradient) => Output::Gradient(*gradient),
                },
            })?;
        }
        Ok(())
    }
}
