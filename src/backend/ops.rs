//! The arguments of the larger operations.

use super::{Batch, Clock, Graph, Groups, Hit, Layout, Lists, Memory, Parameter, Rows, SampleGradients, Units};

/// An encoder's output: layer `l` of node `v` is `graph.roots[v] × rows[l][v]`.
pub struct Layers<'a, M: Memory> {
    /// The graph that they were propagated on.
    pub graph: &'a Graph<M>,
    /// Layers 0 to L.
    pub rows: &'a [Rows<M>],
}

impl<M: Memory> Layers<'_, M> {
    /// The form of every layer's rows.
    pub fn layout(self) -> Layout {
        self.rows[0].layout
    }
}

impl<M: Memory> Clone for Layers<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Memory> Copy for Layers<'_, M> {}

/// The arguments of [`Backend::sample`](super::Backend::sample).
pub struct Sample<'a, M: Memory> {
    /// Candidates are drawn from the items that are not beside the user here.
    pub graph: &'a Graph<M>,
    /// The `[user, item]` pairs that an epoch shuffles. None of these users may have every item.
    pub pairs: &'a M::Buffer<[u32; 2]>,
    /// The key of all draws.
    pub key: u64,
    /// Three in four samples draw from only this many of those items, around the positive in the order of the
    /// nodes. With `u32::MAX`, all are uniform.
    pub window: u32,
    /// Whether to draw mixing weights, or leave them at zero.
    pub mixup: bool,
    /// Gives the step.
    pub clock: &'a M::Buffer<Clock>,
    /// Receives the samples.
    pub batch: &'a mut Batch<M>,
}

/// The arguments of [`Backend::propagate`](super::Backend::propagate), which computes for each node `v`
///
/// `z[v] = mean over neighbours n of (value × input[n]) + addend[v] / roots[v]`.
pub struct Propagate<'a, M: Memory> {
    /// Whose neighbours.
    pub graph: &'a Graph<M>,
    /// The form of all rows.
    pub layout: Layout,
    /// Without it, `z` is the addend alone.
    pub input: Option<&'a Rows<M>>,
    /// A factor for each entry of `graph.neighbours.indices`; 1 if absent.
    pub values: Option<&'a M::Buffer<f32>>,
    /// Users to leave out.
    pub skip: Skip<'a, M>,
    /// The loss's own gradient on this layer.
    pub addend: Option<Addend<'a, M>>,
    /// What becomes of `z`.
    pub output: Output<'a, M>,
}

/// Users whose rows a product can do without. The mask holds 0 for them and 1 for the others.
pub enum Skip<'a, M: Memory> {
    /// Nobody.
    None,
    /// Their output is left as it is.
    Outputs(&'a M::Buffer<u8>),
    /// Their input counts as zero, and is not read.
    Inputs(&'a M::Buffer<u8>),
}

/// A gradient for each node: a short weighted sum of `rows`, and for an item perhaps a row of its own.
pub struct Addend<'a, M: Memory> {
    /// Node `v` sums the terms of key `first_key + v`.
    pub groups: &'a Groups<M>,
    /// The key of node 0.
    pub first_key: usize,
    /// The rows that the terms refer to.
    pub rows: &'a Rows<M>,
    /// One more row for each item.
    pub items: Option<&'a Rows<M>>,
}

/// The epilogue of a product.
pub enum Output<'a, M: Memory> {
    /// Store `z`.
    Layer(&'a mut Rows<M>),
    /// Store `roots × z`, the table's gradient, as nodes × stride floats.
    Gradient(&'a mut M::Buffer<f32>),
    /// Update the table with that gradient, and store its new layer 0.
    Adam {
        /// nodes × stride.
        table: &'a mut Parameter<M>,
        /// Gives the rate and the bias corrections.
        clock: &'a M::Buffer<Clock>,
        /// Layer 0.
        layer: &'a mut Rows<M>,
    },
}

/// The arguments of [`Backend::loss`](super::Backend::loss).
pub struct Loss<'a, M: Memory> {
    /// The encoder's output.
    pub layers: Layers<'a, M>,
    /// The samples.
    pub batch: &'a Batch<M>,
    /// B × depth items.
    pub winners: &'a M::Buffer<u32>,
    /// The factor of the L2 term.
    pub l2: f32,
    /// The contrastive term, if it is in use.
    pub rince: Option<Rince<'a, M>>,
    /// Receives each sample's BPR, L2 and unweighted RINCE.
    pub losses: &'a mut M::Buffer<[f32; 3]>,
    /// Receives the gradients of the mean loss, not yet grouped.
    pub gradients: &'a mut SampleGradients<M>,
}

/// Equation 4. The gradient on a candidate's direction is its weight times the sample's anchor.
pub struct Rince<'a, M: Memory> {
    /// The term's factor in the loss, w.
    pub weight: f32,
    /// τ.
    pub temperature: f32,
    /// q.
    pub q: f32,
    /// λ.
    pub lambda: f32,
    /// The items' directions.
    pub units: &'a Units<M>,
    /// Receives the direction of each sample's hard negative.
    pub anchors: &'a mut Rows<M>,
    /// Receives B × M weights.
    pub weights: &'a mut M::Buffer<f32>,
}

/// What both kinds of top-K share.
pub struct TopK<'a, M: Memory> {
    /// The items to leave out, with one row for each query.
    pub excluded: &'a Lists<M>,
    /// The length of a list; at least 1.
    pub k: usize,
    /// Receives queries × k hits, best first. A list with too few eligible items ends in empty places.
    pub hits: &'a mut M::Buffer<Hit>,
}
