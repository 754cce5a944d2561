//! The data that training works on. `kernels/common.cuh` mirrors the plain structs.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::{Backend, Layout, Listed, Memory, Pooling};
use crate::data::Csr;

/// A matrix at the layers' precision.
pub struct Rows<M: Memory> {
    /// The number of rows.
    pub count: usize,
    /// The form of each.
    pub layout: Layout,
    /// `count × layout.words()`.
    pub words: M::Buffer<u32>,
}

impl<M: Memory> Rows<M> {
    /// Rows of zeros.
    pub fn new(memory: &M, count: usize, layout: Layout) -> Result<Self> {
        Ok(Self { count, layout, words: memory.zeros(count * layout.words())? })
    }

    /// That, `matrices` times.
    pub fn several(memory: &M, matrices: usize, count: usize, layout: Layout) -> Result<Vec<Self>> {
        (0..matrices).map(|_| Self::new(memory, count, layout)).collect()
    }
}

/// A rising list of indices for each row.
pub struct Lists<M: Memory> {
    /// The number of rows.
    pub rows: usize,
    /// Row `r` is `indices[offsets[r]..offsets[r + 1]]`.
    pub offsets: M::Buffer<u32>,
    /// All rows, end to end.
    pub indices: M::Buffer<u32>,
}

impl<B: Backend> Lists<B> {
    /// A copy of a matrix on the device.
    pub fn upload(backend: &B, matrix: &Csr) -> Result<Self> {
        let (offsets, indices) = (backend.upload(matrix.offsets())?, backend.upload(matrix.indices())?);
        Ok(Self { rows: matrix.rows(), offsets, indices })
    }

    /// The same, for lists that are used once. See [`Backend::upload_padded`].
    pub fn upload_padded(backend: &B, matrix: &Csr) -> Result<Self> {
        let (offsets, indices) = (backend.upload_padded(matrix.offsets())?, backend.upload_padded(matrix.indices())?);
        Ok(Self { rows: matrix.rows(), offsets, indices })
    }
}

/// A graph, usually the bipartite one. Nodes are the users and then the items, so item `i` is node `users + i`.
pub struct Graph<M: Memory> {
    /// The number of users.
    pub users: usize,
    /// The number of items.
    pub items: usize,
    /// The nodes beside each node.
    pub neighbours: Lists<M>,
    /// √max(degree, 1) of each node. A layer stores E / root, which makes propagation a plain mean.
    pub roots: M::Buffer<f32>,
    /// The device's plan for the rows.
    pub schedule: M::Schedule,
}

impl<M: Memory> Graph<M> {
    /// A graph with room for `pairs` pairs, to be [`fill`](Self::fill)ed.
    pub fn new(memory: &M, users: usize, items: usize, pairs: usize) -> Result<Self> {
        Self::with_edges(memory, users, items, 2 * pairs)
    }

    /// A graph with room for `edges` directed edges, to be [`link`](Self::link)ed.
    pub fn with_edges(memory: &M, users: usize, items: usize, edges: usize) -> Result<Self> {
        let nodes = users + items;
        let neighbours = Lists { rows: nodes, offsets: memory.zeros(nodes + 1)?, indices: memory.zeros(edges)? };
        Ok(Self { users, items, neighbours, roots: memory.zeros(nodes)?, schedule: M::Schedule::default() })
    }

    /// Users plus items.
    pub fn nodes(&self) -> usize {
        self.users + self.items
    }
}

impl<B: Backend> Graph<B> {
    /// Replaces the edges, in place, by a users × items matrix and its transpose.
    pub fn fill(&mut self, backend: &B, pairs: &Csr, layout: Layout) -> Result<()> {
        assert_eq!((pairs.rows(), pairs.columns()), (self.users, self.items));
        backend.fill(&mut self.neighbours.indices, pairs.indices().iter().map(|item| item + self.users as u32))?;
        let by_item = pairs.transposed();
        backend.write(&mut self.neighbours.indices, pairs.len(), by_item.indices())?;

        let item_ends = by_item.offsets()[1..].iter().map(|end| end + pairs.len() as u32);
        let offsets: Vec<u32> = pairs.offsets().iter().copied().chain(item_ends).collect();
        self.set_offsets(backend, &offsets, layout)
    }

    /// Replaces the edges by those of any nodes × nodes matrix.
    pub fn link(&mut self, backend: &B, edges: &Csr, layout: Layout) -> Result<()> {
        assert_eq!((edges.rows(), edges.columns()), (self.nodes(), self.nodes()));
        backend.write(&mut self.neighbours.indices, 0, edges.indices())?;
        self.set_offsets(backend, edges.offsets(), layout)
    }

    /// Sets every root to 1, so that layers are stored as they are and a product is a plain sum.
    pub fn unscale(&mut self, backend: &B) -> Result<()> {
        backend.fill(&mut self.roots, std::iter::repeat_n(1.0, self.users + self.items))
    }

    fn set_offsets(&mut self, backend: &B, offsets: &[u32], layout: Layout) -> Result<()> {
        let roots: Vec<f32> = offsets.windows(2).map(|ends| ((ends[1] - ends[0]).max(1) as f32).sqrt()).collect();
        backend.write(&mut self.neighbours.offsets, 0, offsets)?;
        backend.write(&mut self.roots, 0, &roots)?;
        self.schedule = backend.schedule(offsets, layout)?;
        Ok(())
    }
}

/// One step's samples. Write to these buffers to inject a batch.
pub struct Batch<M: Memory> {
    /// The number of samples, B.
    pub size: usize,
    /// The candidates of each, M.
    pub width: usize,
    /// The layers, counting layer 0.
    pub depth: usize,
    /// `[user, positive item]` of each sample.
    pub pairs: M::Buffer<[u32; 2]>,
    /// B × M items.
    pub candidates: M::Buffer<u32>,
    /// B × depth mixing weights.
    pub alphas: M::Buffer<f32>,
}

impl<M: Memory> Batch<M> {
    /// A batch of zeros.
    pub fn new(memory: &M, size: usize, width: usize, depth: usize) -> Result<Self> {
        let (pairs, candidates) = (memory.zeros(size)?, memory.zeros(size * width)?);
        Ok(Self { size, width, depth, pairs, candidates, alphas: memory.zeros(size * depth)? })
    }
}

/// Trained values with Adam's moments.
pub struct Parameter<M: Memory> {
    /// The length of each buffer: a multiple of [`BLOCK`](super::BLOCK).
    pub len: usize,
    /// The values.
    pub values: M::Buffer<f32>,
    /// The running mean of the gradient.
    pub mean: M::Buffer<f32>,
    /// The running mean of its square.
    pub square: M::Buffer<f32>,
}

impl<M: Memory> Parameter<M> {
    /// All zeros.
    pub fn new(memory: &M, len: usize) -> Result<Self> {
        Ok(Self { len, values: memory.zeros(len)?, mean: memory.zeros(len)?, square: memory.zeros(len)? })
    }
}

/// The scalars that change between steps. They live on the device, so that a recorded step can be replayed.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Clock {
    /// The steps taken.
    pub step: u64,
    /// The sums of those steps' mean BPR, L2 and contrastive term since the host last cleared them.
    pub losses: [f64; 3],
    /// β₁ and β₂ to the power `step + 1`.
    pub decayed: [f64; 2],
    /// 1 / (1 − β₁ᵗ) and 1 / √(1 − β₂ᵗ) for the coming step.
    pub corrections: [f32; 2],
    /// Adam's learning rate.
    pub rate: f32,
    /// Adam's ε.
    pub epsilon: f32,
}

impl Clock {
    /// Adam's β₁ and β₂.
    pub const BETAS: [f64; 2] = [0.9, 0.999];

    /// The clock before the first step.
    pub fn start(rate: f32, epsilon: f32) -> Self {
        Self { decayed: [1.0; 2], rate, epsilon, ..Self::zeroed() }.decay()
    }

    /// Adam's corrections for the next step.
    pub(crate) fn decay(self) -> Self {
        let decayed = [self.decayed[0] * Self::BETAS[0], self.decayed[1] * Self::BETAS[1]];
        let corrections = [(1.0 / (1.0 - decayed[0])) as f32, (1.0 / (1.0 - decayed[1]).sqrt()) as f32];
        Self { decayed, corrections, ..self }
    }
}

/// A weighted reference to a row.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
pub struct Term {
    /// The row.
    pub source: u32,
    /// Its factor.
    pub weight: f32,
}

/// A scatter turned into a gather: entries sorted by target, so that each target sums its own in a fixed order.
pub struct Groups<M: Memory> {
    /// The number of targets.
    pub keys: usize,
    /// The number of entries.
    pub entries: usize,
    /// In: each entry's row.
    pub sources: M::Buffer<u32>,
    /// In: each entry's factor.
    pub weights: M::Buffer<f32>,
    /// Out: target `t` has `terms[offsets[t]..offsets[t + 1]]`.
    pub offsets: M::Buffer<u32>,
    /// Out: the sorted entries.
    pub terms: M::Buffer<Term>,
    pub(super) scratch: M::Buffer<u32>,
}

impl<M: Memory> Groups<M> {
    /// Room for `entries` entries among `keys` targets.
    pub fn new(memory: &M, keys: usize, entries: usize) -> Result<Self> {
        let scratch = super::cpu::group_scratch(entries).max(super::cuda::group_scratch(keys, entries));
        Ok(Self {
            keys,
            entries,
            sources: memory.zeros(entries)?,
            weights: memory.zeros(entries)?,
            offsets: memory.zeros(keys + 1)?,
            terms: memory.zeros(entries)?,
            scratch: memory.zeros(scratch)?,
        })
    }
}

impl<B: Backend> Groups<B> {
    /// Sets each entry's row.
    pub fn link(&mut self, backend: &B, source: impl Fn(usize) -> usize) -> Result<()> {
        backend.fill(&mut self.sources, (0..self.entries).map(|entry| source(entry) as u32))
    }
}

/// The loss's gradient on each layer, as lists the size of the batch.
///
/// A sample has three rows: the gradients on its user, its positive and its hard negative. In each layer it has
/// four entries: user × 1 and positive × 1 to their nodes, hard × α to the positive and hard × (1 − α) to the winner.
pub struct SampleGradients<M: Memory> {
    /// The rows for layer 0, which include the L2 term.
    pub ego: Rows<M>,
    /// The rows for every other layer. Joined layers each have their own, which lie together by sample.
    pub deep: Rows<M>,
    /// `layer × nodes + node` of each entry: B × depth × 4.
    pub targets: M::Buffer<u32>,
    /// The entries by target.
    pub groups: Groups<M>,
    nodes: usize,
}

impl<M: Memory> SampleGradients<M> {
    /// Room for the gradients of `batch`. Call [`link`](Self::link) before use.
    pub fn new(memory: &M, batch: &Batch<M>, nodes: usize, layout: Layout, pooling: Pooling) -> Result<Self> {
        let entries = batch.size * batch.depth * 4;
        let sets = if pooling == Pooling::Joined { batch.depth - 1 } else { 1 };
        Ok(Self {
            ego: Rows::new(memory, 3 * batch.size, layout)?,
            deep: Rows::new(memory, 3 * sets * batch.size, layout)?,
            targets: memory.zeros(entries)?,
            groups: Groups::new(memory, batch.depth * nodes, entries)?,
            nodes,
        })
    }

    /// The gradient on one layer, once the entries are grouped.
    pub fn on(&self, layer: usize) -> Listed<'_, M> {
        let rows = if layer == 0 { &self.ego } else { &self.deep };
        Listed { groups: &self.groups, first_key: layer * self.nodes, rows }
    }
}

impl<B: Backend> SampleGradients<B> {
    /// Points each entry at its row.
    pub fn link(&mut self, backend: &B, batch: &Batch<B>) -> Result<()> {
        let sets = self.deep.count / self.ego.count;
        self.groups.link(backend, |entry| {
            let (sample, layer) = (entry / 4 / batch.depth, entry / 4 % batch.depth);
            let set = if layer == 0 { sample } else { sample * sets + (layer - 1) % sets };
            3 * set + (entry % 4).min(2)
        })
    }
}

/// Pooled vectors as directions and lengths.
pub struct Units<M: Memory> {
    /// e / |e|.
    pub directions: Rows<M>,
    /// 1 / max(|e|, 1e-8).
    pub inverse_norms: M::Buffer<f32>,
}

impl<M: Memory> Units<M> {
    /// Room for `count` vectors.
    pub fn new(memory: &M, count: usize, layout: Layout) -> Result<Self> {
        Ok(Self { directions: Rows::new(memory, count, layout)?, inverse_norms: memory.zeros(count)? })
    }
}
