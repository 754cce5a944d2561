//! What every encoder works on: the graph, the trained values and the clock.

use anyhow::Result;

use crate::backend::{Clock, Form, Graph, Memory, Output, Parameter, Rows};
use crate::config::Config;

/// The counts that decide the size of every buffer.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// Users in the graph.
    pub users: usize,
    /// Items in the graph.
    pub items: usize,
    /// Pairs in the graph.
    pub pairs: usize,
    /// The pairs that can be sampled: those of users who lack some item.
    pub samples: usize,
}

impl Size {
    /// Users plus items.
    pub fn nodes(self) -> usize {
        self.users + self.items
    }
}

/// The part of a step that does not depend on the kind of encoder.
pub struct State<M: Memory> {
    /// The training pairs.
    pub graph: Graph<M>,
    /// E⁰: nodes × stride. Call [`Encode::reload`](super::Encode::reload) after writing to it.
    pub embeddings: Parameter<M>,
    /// The dense layers' weights, end to end; see [`weight_rows`].
    pub weights: Parameter<M>,
    /// Their gradient, as the last backward pass left it.
    pub on_weights: M::Buffer<f32>,
    /// The step count, the learning rate and the sums of the losses.
    pub clock: M::Buffer<Clock>,
    /// 1 for the batch's users.
    pub active: M::Buffer<u8>,
}

impl<M: Memory> State<M> {
    /// All zeros.
    pub fn new(memory: &M, config: &Config, size: Size) -> Result<Self> {
        let weights = config.dense_layers().map(|form| form.len(config.layout())).sum();
        Ok(Self {
            graph: Graph::new(memory, size.users, size.items, size.pairs)?,
            embeddings: Parameter::new(memory, size.nodes() * config.layout().stride())?,
            weights: Parameter::new(memory, weights)?,
            on_weights: memory.zeros(weights)?,
            clock: memory.zeros(1)?,
            active: memory.zeros(size.users)?,
        })
    }
}

/// The epilogue of a backward pass: it stores the ego embeddings' gradient if there is a place for it, and otherwise takes an
/// Adam step and makes the new `layer` 0.
pub(super) fn last_output<'a, M: Memory>(
    table: &'a mut Parameter<M>,
    clock: &'a M::Buffer<Clock>,
    layer: &'a mut Rows<M>,
    gradient: Option<&'a mut M::Buffer<f32>>,
) -> Output<'a, M> {
    gradient.map_or(Output::Adam { table, clock, layer }, Output::Gradient)
}

/// A row of `dim` weights.
#[derive(Clone, Copy, Debug)]
pub struct WeightRow {
    /// Where it starts in [`State::weights`].
    pub at: usize,
    /// Its layer's form.
    pub form: Form,
    /// Whether it is a bias.
    pub bias: bool,
}

/// The rows of a model's weights, without padding: for each layer, one for each feature and then its biases.
pub fn weight_rows(config: &Config) -> Vec<WeightRow> {
    let (stride, mut rows, mut start) = (config.layout().stride(), Vec::new(), 0);
    for form in config.dense_layers() {
        let features = form.inputs() * stride;
        let used = (0..features + form.biases()).filter(|row| *row >= features || row % stride < config.dim());
        rows.extend(used.map(|row| WeightRow { at: start + row * stride, form, bias: row >= features }));
        start += form.len(config.layout());
    }
    rows
}
