//! An encoder's output, and how its layers make a node's vector.

use anyhow::Result;

use super::{Backend, Graph, Layout, MAX_LAYERS, Memory, Rows};

/// How layers make a node's vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// Their sum.
    Sum,
    /// The sum of those above layer 0, which then serves the L2 term alone.
    Upper,
    /// End to end.
    Joined,
}

/// Layer `l` of node `v` is `graph.roots[v] × rows()[l][v]`.
pub struct Layers<'a, M: Memory> {
    /// Gives the roots, and the counts of users and items.
    pub graph: &'a Graph<M>,
    /// How they make a vector.
    pub pooling: Pooling,
    depth: usize,
    rows: [&'a Rows<M>; MAX_LAYERS + 1],
}

impl<'a, M: Memory> Layers<'a, M> {
    /// Takes from 1 to [`MAX_LAYERS`] + 1 layers of one layout.
    pub fn new(graph: &'a Graph<M>, pooling: Pooling, layers: impl IntoIterator<Item = &'a Rows<M>>) -> Self {
        let mut layers = layers.into_iter();
        let (mut rows, mut depth) = ([layers.next().expect("there is a layer 0"); MAX_LAYERS + 1], 1);
        for layer in layers {
            rows[depth] = layer;
            depth += 1;
        }
        Self { graph, pooling, depth, rows }
    }

    /// One layer, which is its own pooled vector.
    pub fn single(graph: &'a Graph<M>, layer: &'a Rows<M>) -> Self {
        Self::new(graph, Pooling::Sum, [layer])
    }

    /// Layers 0 to L.
    pub fn rows(&self) -> &[&'a Rows<M>] {
        &self.rows[..self.depth]
    }

    /// The form of every layer's rows.
    pub fn layout(self) -> Layout {
        self.rows[0].layout
    }

    /// The first layer in a vector.
    pub fn first(self) -> usize {
        usize::from(self.pooling == Pooling::Upper)
    }

    /// What the sum of the layers is divided by.
    pub fn divisor(self) -> f32 {
        if self.pooling == Pooling::Mean { self.depth as f32 } else { 1.0 }
    }

    /// The stretches of a node's vector, each of `dim` values: one for each layer if they are joined, or else one.
    pub fn parts(self) -> impl ExactSizeIterator<Item = Self> {
        let joined = self.pooling == Pooling::Joined;
        (0..if joined { self.depth } else { 1 })
            .map(move |layer| if joined { Self::single(self.graph, self.rows[layer]) } else { self })
    }

    /// The length of a node's vector.
    pub fn width(self) -> usize {
        self.parts().len() * self.layout().dim
    }
}

impl<B: Backend> Layers<'_, B> {
    /// The vector of each of `nodes`, in a new buffer.
    pub fn pool(self, backend: &B, nodes: &[u32]) -> Result<B::Buffer<f32>> {
        let mut pooled = backend.zeros(nodes.len() * self.width())?;
        backend.pool(self, &backend.upload(nodes)?, &mut pooled)?;
        Ok(pooled)
    }
}

impl<M: Memory> Clone for Layers<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Memory> Copy for Layers<'_, M> {}
