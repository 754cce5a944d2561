//! The graph filter on a device: the sparse product of training, with one history in each column.
//!
//! With R the training pairs, a hop takes x to y = Du^-1/2 R x, and y to Di^-1 Rᵀ y. The first x is Di^-1/2 times the
//! history, and a term is Di^1/2 times a hop's result. The neighbours' term squares the first y.

use std::borrow::Cow;

use anyhow::Result;

use super::Blend;
use crate::backend::{
    Addend, Affine, Backend, Device, Graph, Groups, Hit, Layout, Listed, Lists, MAX_DIM, Mix, Output, Precision,
    Propagate, Rows, Term, TopK,
};
use crate::data::Csr;

/// Blocks are a multiple of this many histories wide, so that a GPU adds in one order whatever the width.
const WIDTH: usize = 64;
/// A block is no wider than fills about this much memory, unless it is the narrowest.
const BLOCK_BYTES: usize = 256 << 20;

/// What a score takes from the item alone.
pub struct Items {
    /// The width of `directions`.
    pub dim: usize,
    /// The learned embeddings at length one.
    pub directions: Vec<f32>,
    /// For each [`Among`], what is added to each item's score; NaN for one that is not ranked.
    pub biases: [Vec<f32>; 2],
}

/// Which items are ranked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    /// All that have a training pair.
    Trained,
    /// Those that were asked for.
    Eligible,
}

/// A graph and its items, on some device.
pub trait Filter: Send + Sync {
    /// Room to take this many histories through it, a block at a time.
    fn walk(&self, histories: usize) -> Result<Box<dyn Walk + '_>>;
}

/// The state of one block. No column depends on another.
pub trait Walk {
    /// The most histories in a block.
    fn width(&self) -> usize;

    /// Computes every term for each row of `histories`.
    fn spread(&mut self, histories: &Csr) -> Result<()>;

    /// Scores every item: the weighted sum of the terms, times each column's scale. With `queries`, which are rows,
    /// it adds their products with the items' directions, and the biases.
    fn mix(&mut self, weights: &[f32], scales: &[f32], queries: Option<(&[f32], Among)>) -> Result<()>;

    /// Those scores, as items × width.
    fn scores(&self) -> Result<Cow<'_, [f32]>>;

    /// The best `k` of them in each column, without the items in its row of `excluded`.
    fn best(&self, excluded: &Csr, k: usize) -> Result<Vec<Hit>>;
}

/// The bytes that one column of a block takes, at most.
fn column_bytes(users: usize, items: usize, terms: usize) -> usize {
    4 * (2 * users + (terms + 1) * items)
}

/// The memory that a filter of this many hops takes on its device, at most, for items with embeddings of `dim` values.
pub fn bytes(hops: usize, [users, items, pairs]: [usize; 3], dim: usize) -> u64 {
    let column = column_bytes(users, items, hops + 1);
    (BLOCK_BYTES.clamp(WIDTH * column, MAX_DIM * column) + 8 * pairs + 8 * users + 4 * items * (dim + 5)) as u64
}

/// Puts the terms of `blend` over `pairs` on a device.
pub fn load(
    device: &Device,
    blend: &Blend,
    pairs: &Csr,
    items: &Items,
    precision: Precision,
) -> Result<Box<dyn Filter>> {
    let fitting = BLOCK_BYTES / column_bytes(pairs.rows(), pairs.columns(), blend.graph_weights().len());
    let widest = |wanted: usize| Layout { dim: (wanted.min(fitting) / WIDTH * WIDTH).clamp(WIDTH, MAX_DIM), precision };
    Ok(match device {
        // A thread ranks 16 columns, and a narrow block stays in the cache.
        Device::Cpu(cpu) => Box::new(Loaded::new(cpu, blend, pairs, items, widest(16 * rayon::current_num_threads()))?),
        Device::Cuda(cuda) => Box::new(Loaded::new(cuda, blend, pairs, items, widest(MAX_DIM))?),
    })
}

struct Loaded<B: Backend> {
    backend: B,
    to_users: Graph<B>,
    to_items: Graph<B>,
    neighbours: bool,
    terms: usize,
    widest: Layout,
    dim: usize,
    directions: B::Buffer<f32>,
    biases: [B::Buffer<f32>; 2],
}

/// A graph whose nodes are the rows of `matrix`, and whose product is each row's sum over `root(degree)²`.
fn one_way<B: Backend>(backend: &B, matrix: &Csr, root: fn(f32) -> f32, layout: Layout) -> Result<Graph<B>> {
    let roots: Vec<f32> = (0..matrix.rows()).map(|row| root(matrix.row(row).len().max(1) as f32)).collect();
    let mut graph = Graph::new(backend, matrix.rows(), 0, 0)?;
    (graph.neighbours, graph.roots) = (Lists::upload(backend, matrix)?, backend.upload(&roots)?);
    graph.schedule = backend.schedule(matrix.offsets(), layout)?;
    Ok(graph)
}

impl<B: Backend + Clone> Loaded<B> {
    fn new(backend: &B, blend: &Blend, pairs: &Csr, items: &Items, widest: Layout) -> Result<Self> {
        Ok(Self {
            backend: backend.clone(),
            to_users: one_way(backend, pairs, |degree| degree.sqrt().sqrt(), widest)?,
            to_items: one_way(backend, &pairs.transposed(), f32::sqrt, widest)?,
            neighbours: blend.neighbours.is_some(),
            terms: blend.graph_weights().len(),
            widest,
            dim: items.dim,
            directions: backend.upload(&items.directions)?,
            biases: [backend.upload(&items.biases[0])?, backend.upload(&items.biases[1])?],
        })
    }
}

impl<B: Backend> Filter for Loaded<B> {
    fn walk(&self, histories: usize) -> Result<Box<dyn Walk + '_>> {
        let (backend, users, items) = (&self.backend, self.to_users.nodes(), self.to_items.nodes());
        let width = histories.next_multiple_of(WIDTH).clamp(WIDTH, self.widest.dim);
        let layout = Layout { dim: width, ..self.widest };
        let rows = |count| Rows::new(backend, count, layout);
        let (mut identity, diagonal) = (rows(width)?, (0..width * width).map(|at| f32::from(at % (width + 1) == 0)));
        let unscaled = one_way(backend, &Csr::empty(width, 0), |_| 1.0, layout)?;
        backend.scale(&unscaled, &backend.upload(&diagonal.collect::<Vec<_>>())?, &mut identity)?;
        Ok(Box::new(Block {
            filter: self,
            identity,
            seeds: Groups::new(backend, items, 0)?,
            users: rows(users)?,
            squares: rows(if self.neighbours { users } else { 0 })?,
            terms: (0..self.terms).map(|_| rows(items)).collect::<Result<_>>()?,
            scales: backend.zeros(width)?,
            queries: backend.zeros(self.dim * width)?,
            scores: backend.zeros(items * width)?,
        }))
    }
}

struct Block<'a, B: Backend> {
    filter: &'a Loaded<B>,
    /// Row c is one in column c. An item's seed is the sum of the rows of the histories that have it.
    identity: Rows<B>,
    seeds: Groups<B>,
    users: Rows<B>,
    squares: Rows<B>,
    /// The neighbours' term, if there is one, and then the hops.
    terms: Vec<Rows<B>>,
    scales: B::Buffer<f32>,
    queries: B::Buffer<f32>,
    scores: B::Buffer<f32>,
}

impl<B: Backend> Walk for Block<'_, B> {
    fn width(&self) -> usize {
        self.identity.count
    }

    fn spread(&mut self, histories: &Csr) -> Result<()> {
        let Loaded { backend, to_users, to_items, neighbours, .. } = self.filter;
        let product = |graph, input: Option<&Rows<B>>, addend: Addend<'_, B>, output: &mut Rows<B>| {
            let (layout, output) = (output.layout, Output::Layer(output));
            backend.propagate(Propagate { input, ..Propagate::sum(graph, layout, addend, output) })
        };
        let by_item = histories.transposed();
        let seeds: Vec<Term> = by_item.indices().iter().map(|&source| Term { source, weight: 1.0 }).collect();
        backend.write(&mut self.seeds.offsets, 0, by_item.offsets())?;
        (self.seeds.entries, self.seeds.terms) = (seeds.len(), backend.upload_padded(&seeds)?);
        let seeds = Listed { groups: &self.seeds, first_key: 0, rows: &self.identity };
        // The first term's rows hold the seeds until the users have read them.
        product(to_items, None, seeds.into(), &mut self.terms[0])?;
        product(to_users, Some(&self.terms[0]), Addend::NONE, &mut self.users)?;
        if *neighbours {
            backend.square(&self.users, &mut self.squares)?;
            product(to_items, Some(&self.squares), Addend::NONE, &mut self.terms[0])?;
        }
        let hops = &mut self.terms[usize::from(*neighbours)..];
        for hop in 0..hops.len() {
            if hop > 0 {
                product(to_users, Some(&hops[hop - 1]), Addend::NONE, &mut self.users)?;
            }
            product(to_items, Some(&self.users), Addend::NONE, &mut hops[hop])?;
        }
        Ok(())
    }

    fn mix(&mut self, weights: &[f32], scales: &[f32], queries: Option<(&[f32], Among)>) -> Result<()> {
        let (Loaded { backend, to_items, neighbours, dim, directions, biases, .. }, width) =
            (self.filter, self.width());
        backend.write(&mut self.scales, 0, scales)?;
        if let Some((queries, _)) = queries {
            let columns = (0..dim * width).map(|at| queries.get(at % width * dim + at / width).copied().unwrap_or(0.0));
            backend.fill(&mut self.queries, columns)?;
        }
        // Terms at either end that have no weight are not read.
        let first = weights.iter().position(|&weight| weight != 0.0).unwrap_or(0);
        let used = first..=weights.iter().rposition(|&weight| weight != 0.0).unwrap_or(0);
        backend.blend(Mix {
            terms: &self.terms[used.clone()],
            roots: &to_items.roots,
            weights: &weights[used],
            rooted: *neighbours && first == 0,
            scales: &self.scales,
            affine: queries.map(|(_, among)| Affine {
                dim: *dim,
                queries: &self.queries,
                items: directions,
                biases: &biases[among as usize],
            }),
            scores: &mut self.scores,
        })
    }

    fn scores(&self) -> Result<Cow<'_, [f32]>> {
        self.filter.backend.read(&self.scores)
    }

    fn best(&self, excluded: &Csr, k: usize) -> Result<Vec<Hit>> {
        let backend = &self.filter.backend;
        let (excluded, mut hits) = (Lists::upload_padded(backend, excluded)?, backend.zeros(excluded.rows() * k)?);
        backend.top_k_of_scores(&self.scores, self.width(), TopK { excluded: &excluded, k, hits: &mut hits })?;
        Ok(backend.read(&hits)?.into_owned())
    }
}
