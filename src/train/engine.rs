//! A [`Step`] behind an interface that names no device, and that numbers nodes as the data set does.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::order::Order;
use crate::backend::{Backend, Clock, Device, Layers, Memory, Parameter, Vectors};
use crate::config::Config;
use crate::data::Csr;
use crate::error::NotFinite;
use crate::fs::spill::{IN_MEMORY, Spill};
use crate::fs::tensors::Tensor;
use crate::metrics::EvalSet;
use crate::metrics::Metrics;
use crate::nn::{PairLoss, Step, WeightRow, weight_rows};
use crate::score::Embeddings;
use crate::score::resident::{catalogue, in_range, top_k};

/// The rows that pass between host and device at a time.
const ROWS: usize = 1 << 16;

/// One of a parameter's three arrays.
#[derive(Clone, Copy)]
pub enum Part {
    Values,
    Mean,
    Square,
}

impl Part {
    fn of<M: Memory>(self, parameter: &Parameter<M>) -> &M::Buffer<f32> {
        [&parameter.values, &parameter.mean, &parameter.square][self as usize]
    }

    fn of_mut<M: Memory>(self, parameter: &mut Parameter<M>) -> &mut M::Buffer<f32> {
        match self {
            Self::Values => &mut parameter.values,
            Self::Mean => &mut parameter.mean,
            Self::Square => &mut parameter.square,
        }
    }
}

/// Training on one graph.
pub trait Engine: Send {
    fn order(&self) -> &Order;

    fn steps_per_epoch(&self) -> usize;

    /// Takes steps of one epoch, as [`Backend::repeat`] does.
    fn train(&mut self, steps: usize, proceed: &mut dyn FnMut(usize) -> bool) -> Result<usize>;

    /// The clock, as the last steps left it.
    fn clock(&self) -> Clock;

    fn set_clock(&mut self, clock: Clock) -> Result<()>;

    /// A padded row for each node of the order.
    fn read(&self, part: Part) -> Result<Cow<'_, [f32]>>;

    /// Has `fill` write the unpadded row of each node.
    fn write(&mut self, part: Part, fill: &(dyn Fn(u32, &mut [f32]) + Sync)) -> Result<()>;

    /// The dense layers' weights, as [`weight_rows`] lists them.
    fn weights(&self, part: Part) -> Result<Vec<f32>>;

    fn set_weights(&mut self, part: Part, weights: &[f32]) -> Result<()>;

    /// Propagates, and scores the embeddings on held-out pairs where they are.
    fn score(&mut self, eval_set: &EvalSet<'_>, k: usize) -> Result<Option<Metrics>>;

    /// Puts the ego embeddings and the weights aside as the best. Large ones go to a temporary file in `folder`.
    fn keep_best(&mut self, folder: &Path) -> Result<()>;

    /// What was put aside, as tensors of a checkpoint.
    fn best(&self) -> Result<Option<(Tensor<'_>, Vec<f32>)>>;

    /// The embeddings of what was put aside, or else of the present values, for all users and items of `pairs`.
    fn finish(self: Box<Self>, pairs: &Csr) -> Result<Embeddings>;
}

/// Sets up training on `pairs`, with all values at zero. Only the CPU takes an `own` loss.
pub fn start(device: &Device, config: &Config, pairs: &Csr, own: Option<Arc<dyn PairLoss>>) -> Result<Box<dyn Engine>> {
    match device {
        Device::Cpu(cpu) => {
            let mut engine = Running::new(cpu, config, pairs)?;
            if let Some(own) = own {
                engine.step.objective.own = Some(Box::new(move |cpu, op| cpu.own_loss(op, &*own)));
            }
            Ok(Box::new(engine))
        }
        Device::Cuda(cuda) => Ok(Box::new(Running::new(cuda, config, pairs)?)),
    }
}

struct Running<B: Backend> {
    backend: B,
    step: Step<B>,
    order: Order,
    weight_rows: Vec<WeightRow>,
    /// The host's copy.
    clock: Clock,
    best: Option<(BestEpoch<B>, B::Buffer<f32>)>,
}

/// A copy of the best epoch's ego embeddings.
enum BestEpoch<B: Backend> {
    OnDevice(B::Buffer<f32>),
    InFile(Spill),
}

impl<B: Backend> Running<B> {
    fn new(backend: &B, config: &Config, pairs: &Csr) -> Result<Self>
    where
        B: Clone,
    {
        let (order, pairs) = Order::of(pairs);
        let step = Step::new(backend, config, &pairs)?;
        Ok(Self {
            backend: backend.clone(),
            step,
            order,
            weight_rows: weight_rows(config),
            clock: Clock::start(config.optimizer.lr as f32, config.optimizer.epsilon as f32),
            best: None,
        })
    }

    fn unpadded(&self, weights: &B::Buffer<f32>) -> Result<Vec<f32>> {
        if self.weight_rows.is_empty() {
            return Ok(Vec::new());
        }
        let (padded, dim) = (self.backend.read(weights)?, self.step.layers().layout().dim);
        Ok(self.weight_rows.iter().flat_map(|row| &padded[row.at..row.at + dim]).copied().collect())
    }

    /// The final embedding of each node; zero for a node without pairs.
    fn pool(&self, nodes: &[u32]) -> Result<Vec<f32>> {
        let mut embeddings = vec![0.0; nodes.len() * self.step.layers().width()];
        self.pool_into(self.step.layers(), nodes, &mut embeddings, |out, _, row| out.copy_from_slice(row))?;
        Ok(embeddings)
    }

    /// The [`Embeddings::history`] of each node, or none if the model has none.
    fn history(&self, nodes: &[u32]) -> Result<Vec<f32>> {
        let mut embeddings = Vec::new();
        for (factor, layer) in self.step.encoder.history(&self.step.state) {
            let roots = self.backend.read(&layer.graph.roots)?;
            embeddings.resize(nodes.len() * layer.width(), 0.0);
            self.pool_into(layer, nodes, &mut embeddings, |out, position, row| {
                out.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor / roots[position as usize] * value);
            })?;
        }
        Ok(embeddings)
    }

    fn restore_best(&mut self) -> Result<()> {
        let (backend, state) = (&self.backend, &mut self.step.state);
        let Some((ego, weights)) = self.best.take() else { return Ok(()) };
        backend.copy(&weights, &mut state.weights.values, 0)?;
        match ego {
            BestEpoch::OnDevice(ego) => _ = backend.copy(&ego, &mut state.embeddings.values, 0)?,
            BestEpoch::InFile(spill) => {
                let (mut file, mut piece) = (spill.reader()?, vec![0.0f32; 1 << 20]);
                for at in (0..state.embeddings.len).step_by(piece.len()) {
                    piece.truncate(state.embeddings.len - at);
                    file.read_exact(bytemuck::cast_slice_mut(&mut piece))?;
                    backend.write(&mut state.embeddings.values, at, &piece)?;
                }
            }
        }
        self.step.reload(backend)
    }

    /// Shows `take` each node's row of `out` and its position with its final embedding, if it has pairs.
    fn pool_into(
        &self,
        layers: Layers<'_, B>,
        nodes: &[u32],
        out: &mut [f32],
        take: impl Fn(&mut [f32], u32, &[f32]),
    ) -> Result<()> {
        let width = layers.width();
        for (nodes, out) in nodes.chunks(ROWS).zip(out.chunks_mut(ROWS * width)) {
            let trained =
                out.chunks_mut(width).zip(nodes).filter_map(|(out, &node)| Some((out, self.order.position(node)?)));
            let (rows, positions): (Vec<_>, Vec<_>) = trained.unzip();
            let pooled = layers.pool(&self.backend, &positions)?;
            for ((out, position), row) in rows.into_iter().zip(positions).zip(self.backend.read(&pooled)?.chunks(width))
            {
                take(out, position, row);
            }
        }
        Ok(())
    }
}

impl<B: Backend> Engine for Running<B> {
    fn order(&self) -> &Order {
        &self.order
    }

    fn steps_per_epoch(&self) -> usize {
        self.step.steps_per_epoch
    }

    fn train(&mut self, steps: usize, proceed: &mut dyn FnMut(usize) -> bool) -> Result<usize> {
        self.step.encoder.begin_epoch(&self.backend, self.clock.step / self.step.steps_per_epoch as u64)?;
        let done = self.backend.repeat(steps, || self.step.run(&self.backend), proceed)?;
        self.clock = self.backend.read(&self.step.state.clock)?[0];
        Ok(done)
    }

    fn clock(&self) -> Clock {
        self.clock
    }

    fn set_clock(&mut self, clock: Clock) -> Result<()> {
        self.clock = clock;
        self.backend.write(&mut self.step.state.clock, 0, &[clock])
    }

    fn read(&self, part: Part) -> Result<Cow<'_, [f32]>> {
        self.backend.read(part.of(&self.step.state.embeddings))
    }

    fn write(&mut self, part: Part, fill: &(dyn Fn(u32, &mut [f32]) + Sync)) -> Result<()> {
        let (layout, buffer) = (self.step.layers().layout(), part.of_mut(&mut self.step.state.embeddings));
        for (n, nodes) in self.order.nodes.chunks(ROWS).enumerate() {
            let mut rows = vec![0.0; nodes.len() * layout.stride()];
            rows.par_chunks_mut(layout.stride()).zip(nodes).for_each(|(row, &node)| fill(node, &mut row[..layout.dim]));
            self.backend.write(buffer, n * ROWS * layout.stride(), &rows)?;
        }
        self.step.reload(&self.backend)
    }

    fn weights(&self, part: Part) -> Result<Vec<f32>> {
        self.unpadded(part.of(&self.step.state.weights))
    }

    fn set_weights(&mut self, part: Part, weights: &[f32]) -> Result<()> {
        let (mut padded, dim) = (vec![0.0; self.step.state.weights.len], self.step.layers().layout().dim);
        assert_eq!(weights.len(), self.weight_rows.len() * dim);
        for (row, values) in self.weight_rows.iter().zip(weights.chunks(dim)) {
            padded[row.at..row.at + dim].copy_from_slice(values);
        }
        self.backend.write(part.of_mut(&mut self.step.state.weights), 0, &padded)
    }

    fn score(&mut self, eval_set: &EvalSet<'_>, k: usize) -> Result<Option<Metrics>> {
        self.step.propagate(&self.backend)?;
        let (backend, layers, order, users) =
            (&self.backend, self.step.layers(), &self.order, self.step.state.graph.users);
        // The list of a user without pairs is ignored, so any embedding serves.
        let place = |users: &[u32]| users.iter().map(|&user| order.position(user).unwrap_or(0)).collect::<Vec<_>>();
        let vectors = |nodes: &[u32]| Vectors::new(backend, layers.pool(backend, nodes)?, nodes.len(), layers.width());
        // The users come along so that one read shows all embeddings to be finite.
        let nodes: Vec<u32> = (users as u32..order.nodes.len() as u32).chain(place(eval_set.users())).collect();
        let items = (0..).zip(order.nodes[users..].iter().map(|node| node - order.first_item));
        let items = catalogue(backend, &vectors(&nodes)?, items)?;
        eval_set.score(&[k], |users, excluded, k| top_k(backend, &items, &vectors(&place(users))?, excluded, k))
    }

    fn keep_best(&mut self, folder: &Path) -> Result<()> {
        let (backend, state) = (&self.backend, &self.step.state);
        let copy = |parameter: &Parameter<B>| {
            let mut copy = backend.zeros(parameter.len)?;
            backend.copy(&parameter.values, &mut copy, 0).map(|_| copy)
        };
        self.best = None;
        let ego = match size_of::<f32>() * state.embeddings.len <= IN_MEMORY {
            true => BestEpoch::OnDevice(copy(&state.embeddings)?),
            false => BestEpoch::InFile(Spill::new(&backend.read(&state.embeddings.values)?, folder)?),
        };
        self.best = Some((ego, copy(&state.weights)?));
        Ok(())
    }

    fn best(&self) -> Result<Option<(Tensor<'_>, Vec<f32>)>> {
        let weights = self.best.as_ref().map(|best| self.unpadded(&best.1)).transpose()?;
        let stride = self.step.layers().layout().stride();
        let ego = self.best.as_ref().map(|best| match &best.0 {
            BestEpoch::OnDevice(ego) => Ok(Tensor::owned("best_table", self.backend.read(ego)?)),
            BestEpoch::InFile(spill) => Tensor::spilled("best_table", spill),
        });
        Ok(ego.transpose()?.map(|tensor| tensor.in_rows(stride)).zip(weights))
    }

    fn finish(mut self: Box<Self>, pairs: &Csr) -> Result<Embeddings> {
        // The results take the place of Adam's moments.
        let (layout, moments) = (self.step.layers().layout(), &mut self.step.state.embeddings);
        (moments.mean, moments.square) = (self.backend.zeros(0)?, self.backend.zeros(0)?);
        self.restore_best()?;
        let nodes: Vec<u32> = (0..(pairs.rows() + pairs.columns()) as u32).collect();
        let mut ego = vec![0.0; nodes.len() * layout.dim];
        for (&node, row) in self.order.nodes.iter().zip(self.read(Part::Values)?.chunks(layout.stride())) {
            ego[node as usize * layout.dim..][..layout.dim].copy_from_slice(&row[..layout.dim]);
        }
        self.step.propagate(&self.backend)?;
        let (user_nodes, item_nodes) = nodes.split_at(pairs.rows());
        let (users, items) = (self.pool(user_nodes)?, self.pool(item_nodes)?);
        ensure!(in_range(&users) && in_range(&items), NotFinite);
        Ok(Embeddings { ego, weights: self.weights(Part::Values)?, users, items, history: self.history(item_nodes)? })
    }
}
