//! The arguments of the larger operations.

use super::{Batch, Clock, Graph, Groups, Hit, Layers, Layout, Lists, Memory, Parameter, Rows, SampleGradients, Units};

/// The arguments of [`Backend::sample`](super::Backend::sample).
pub struct Sample<'a, M: Memory> {
    /// Candidates are drawn from the items that are not beside the user here.
    pub graph: &'a Graph<M>,
    /// The `[user, item]` pairs that an epoch shuffles. None of these users may have every item.
    pub pairs: &'a M::Buffer<[u32; 2]>,
    /// Whether each sample instead draws the user of a random one of `pairs`, and then any of that user's items.
    pub by_user: bool,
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
/// `z[v] = (sum over neighbours n of value × input[n]) / roots[v]² + addend[v] / roots[v]`.
///
/// On the bipartite graph the first part is a mean.
pub struct Propagate<'a, M: Memory> {
    /// Whose neighbours.
    pub graph: &'a Graph<M>,
    /// The form of all rows.
    pub layout: Layout,
    /// Without it, `z` is the addend alone.
    pub input: Option<&'a Rows<M>>,
    /// A factor for each entry of `graph.neighbours.indices`; 1 if absent.
    pub values: Option<&'a M::Buffer<f32>>,
    /// Whether the first part of `z[v]` is averaged with `input[v]`.
    pub lazy: bool,
    /// Users to leave out.
    pub skip: Skip<'a, M>,
    /// In a backward pass, the rest of the gradient on this layer.
    pub addend: Addend<'a, M>,
    /// What becomes of `z`.
    pub output: Output<'a, M>,
}

impl<'a, M: Memory> Propagate<'a, M> {
    /// The plain product.
    pub fn of(graph: &'a Graph<M>, input: &'a Rows<M>, output: Output<'a, M>) -> Self {
        Self { input: Some(input), ..Self::sum(graph, input.layout, Addend::NONE, output) }
    }

    /// The addend alone.
    pub fn sum(graph: &'a Graph<M>, layout: Layout, addend: Addend<'a, M>, output: Output<'a, M>) -> Self {
        Self { graph, layout, input: None, values: None, lazy: false, skip: Skip::None, addend, output }
    }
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

/// A row for each node, as a sum of parts. None is divided by the roots.
pub struct Addend<'a, M: Memory> {
    /// A short weighted sum for each node.
    pub listed: Option<Listed<'a, M>>,
    /// Whole matrices. One with fewer rows than there are nodes is for the last nodes.
    pub dense: [Option<&'a Rows<M>>; 2],
}

impl<'a, M: Memory> Addend<'a, M> {
    /// Zero.
    pub const NONE: Self = Self { listed: None, dense: [None; 2] };

    /// With one more whole matrix.
    pub fn plus(mut self, rows: &'a Rows<M>) -> Self {
        *self.dense.iter_mut().find(|place| place.is_none()).expect("at most two dense parts") = Some(rows);
        self
    }
}

impl<'a, M: Memory> From<Listed<'a, M>> for Addend<'a, M> {
    fn from(listed: Listed<'a, M>) -> Self {
        Self { listed: Some(listed), ..Self::NONE }
    }
}

/// A weighted sum of `rows` for each node.
pub struct Listed<'a, M: Memory> {
    /// Node `v` sums the terms of key `first_key + v`.
    pub groups: &'a Groups<M>,
    /// The key of node 0.
    pub first_key: usize,
    /// The rows that the terms refer to.
    pub rows: &'a Rows<M>,
}

/// The epilogue of a product.
pub enum Output<'a, M: Memory> {
    /// Store `z`.
    Layer(&'a mut Rows<M>),
    /// Store `roots × z`.
    Unscaled(&'a mut Rows<M>),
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

/// The arguments of [`Backend::contrast`](super::Backend::contrast).
///
/// The batch is cut into groups of `group` samples. With l and r the directions of a sample's two sides, its loss is
/// `log Σ exp(⟨l, r'⟩ / τ) − ⟨l, r⟩ / τ`, where r' runs over the distinct right-hand nodes of its group.
pub struct Contrast<'a, M: Memory> {
    /// The samples.
    pub batch: &'a Batch<M>,
    /// The left and the right side.
    pub sides: [Side<'a, M>; 2],
    /// The samples in a group; the last may have fewer.
    pub group: usize,
    /// The term's factor in the loss.
    pub weight: f32,
    /// τ, at least [`MIN_TEMPERATURE`](super::MIN_TEMPERATURE).
    pub temperature: f32,
    /// RINCE's q and λ, which take the place of InfoNCE's logarithm.
    pub rince: Option<[f32; 2]>,
    /// The unweighted loss is added to each sample's third.
    pub losses: &'a mut M::Buffer<[f32; 3]>,
    /// Receives the mean loss's gradients on the directions: B rows for the left side and then B for the right.
    pub pulls: &'a mut Rows<M>,
    /// Receives the key of each of those rows.
    pub targets: &'a mut M::Buffer<u32>,
    /// Where in `pulls` and `targets` they start.
    pub first: usize,
    /// Room for 2 B floats.
    pub scratch: &'a mut M::Buffer<f32>,
}

/// One node of each sample.
pub struct Side<'a, M: Memory> {
    /// The direction of every node.
    pub directions: &'a Rows<M>,
    /// Which of the sample's pair: 0 for the user, 1 for the positive item.
    pub member: usize,
    /// The node of user 0, or of item 0.
    pub first_node: usize,
    /// The key of node 0.
    pub first_key: usize,
}

/// The arguments of [`Backend::clip`](super::Backend::clip).
///
/// On the edge from `v` to `n`, `z ← clamp(z + (Yʲ[v] − Yʲ[n]) / 2, ±limit)` runs from zero over the stored rows Yʲ
/// of `layers`. Without the clamp, GTN would be a lazy product; the result is what the clamp adds to that.
pub struct Clip<'a, M: Memory> {
    /// Forward, the layers below the one being made. Backward, all layers but the last.
    pub layers: Layers<'a, M>,
    /// λ.
    pub limit: f32,
    /// Backward: the stored gradients on the layers above the one being made, each with all that lies above it.
    pub gradients: Option<Layers<'a, M>>,
    /// Half the sum over layers of each node's largest magnitude. An edge whose two add up to less than `limit` is
    /// never clamped, and is skipped. A forward call adds its last layer.
    pub reach: &'a mut M::Buffer<f32>,
    /// Receives the addend. Forward that is `Σₙ (what the last clamp cut off) / roots[v]`. Backward it is
    /// `Σₙ (T[v] − T[n]) / (2 roots[v])`, with T the first of `gradients` whose layer's clamp was active.
    pub out: &'a mut Rows<M>,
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
