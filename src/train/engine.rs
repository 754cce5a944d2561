//! A [`Step`] behind an interface that names no device, and that numbers nodes as the data set does.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::order::Order;
use super::step::Step;
use crate::backend::{Backend, Clock, Device, Layers, Memory, Parameter};
use crate::config::Config;
use crate::data::Csr;
use crate::model::{PairLoss, WeightRow, weight_rows};
use crate::rank::Task;
use crate::rank::resident::{catalogue, measure, top_k};
use crate::summary::Metrics;

/// The rows that pass between host and device at a time.
const ROWS: usize = 1 << 14;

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

    fn clock(&self) -> Result<Clock>;

    fn set_clock(&mut self, clock: Clock) -> Result<()>;

    /// A padded row for each node of the order.
    fn read(&self, part: Part) -> Result<Cow<'_, [f32]>>;

    /// Has `fill` write the unpadded row of each node.
    fn write(&mut self, part: Part, fill: &(dyn Fn(u32, &mut [f32]) + Sync)) -> Result<()>;

    /// The dense layers' weights, as [`weight_rows`] lists them.
    fn weights(&self, part: Part) -> Result<Vec<f32>>;

    fn set_weights(&mut self, part: Part, weights: &[f32]) -> Result<()>;

    /// Computes every layer for every node, which [`pool`](Self::pool) needs after any step or write.
    fn propagate(&mut self) -> Result<()>;

    /// The vector of each node; zero for a node without pairs.
    fn pool(&self, nodes: &[u32]) -> Result<Vec<f32>>;

    /// The [history vector](crate::store::Model::history_vectors) of each node, or none if the model has none.
    fn history(&self, nodes: &[u32]) -> Result<Vec<f32>>;

    /// Propagates, and scores the vectors on held-out pairs where they are.
    fn score(&mut self, task: &Task<'_>, k: usize) -> Result<Option<Metrics>>;

    /// Frees Adam's moments. No step may follow.
    fn retire(&mut self) -> Result<()>;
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
}

impl<B: Backend> Running<B> {
    fn new(backend: &B, config: &Config, pairs: &Csr) -> Result<Self>
    where
        B: Clone,
    {
        let (order, pairs) = Order::of(pairs);
        let step = Step::new(backend, config, &pairs)?;
        Ok(Self { backend: backend.clone(), step, order, weight_rows: weight_rows(config) })
    }

    /// Shows `take` each node's row of `out` and its position with its pooled vector, if it has pairs.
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
        self.step.begin_epoch(&self.backend)?;
        self.backend.repeat(steps, || self.step.run(&self.backend), proceed)
    }

    fn clock(&self) -> Result<Clock> {
        self.backend.read(&self.step.state.clock)?.first().copied().context("no clock")
    }

    fn set_clock(&mut self, clock: Clock) -> Result<()> {
        self.backend.write(&mut self.step.state.clock, 0, &[clock])
    }

    fn read(&self, part: Part) -> Result<Cow<'_, [f32]>> {
        self.backend.read(part.of(&self.step.state.table))
    }

    fn write(&mut self, part: Part, fill: &(dyn Fn(u32, &mut [f32]) + Sync)) -> Result<()> {
        let (layout, buffer) = (self.step.layers().layout(), part.of_mut(&mut self.step.state.table));
        for (n, nodes) in self.order.nodes.chunks(ROWS).enumerate() {
            let mut rows = vec![0.0; nodes.len() * layout.stride()];
            rows.par_chunks_mut(layout.stride()).zip(nodes).for_each(|(row, &node)| fill(node, &mut row[..layout.dim]));
            self.backend.write(buffer, n * ROWS * layout.stride(), &rows)?;
        }
        self.step.reload(&self.backend)
    }

    fn weights(&self, part: Part) -> Result<Vec<f32>> {
        let (padded, dim) = (self.backend.read(part.of(&self.step.state.weights))?, self.step.layers().layout().dim);
        Ok(self.weight_rows.iter().flat_map(|row| &padded[row.at..row.at + dim]).copied().collect())
    }

    fn set_weights(&mut self, part: Part, weights: &[f32]) -> Result<()> {
        let (mut padded, dim) = (vec![0.0; self.step.state.weights.len], self.step.layers().layout().dim);
        assert_eq!(weights.len(), self.weight_rows.len() * dim);
        for (row, values) in self.weight_rows.iter().zip(weights.chunks(dim)) {
            padded[row.at..row.at + dim].copy_from_slice(values);
        }
        self.backend.write(part.of_mut(&mut self.step.state.weights), 0, &padded)
    }

    fn propagate(&mut self) -> Result<()> {
        self.step.propagate(&self.backend)
    }

    fn pool(&self, nodes: &[u32]) -> Result<Vec<f32>> {
        let mut vectors = vec![0.0; nodes.len() * self.step.layers().width()];
        self.pool_into(self.step.layers(), nodes, &mut vectors, |out, _, row| out.copy_from_slice(row))?;
        Ok(vectors)
    }

    fn history(&self, nodes: &[u32]) -> Result<Vec<f32>> {
        let mut vectors = Vec::new();
        for (factor, layer) in self.step.encoder.history(&self.step.state) {
            let roots = self.backend.read(&layer.graph.roots)?;
            vectors.resize(nodes.len() * layer.width(), 0.0);
            self.pool_into(layer, nodes, &mut vectors, |out, position, row| {
                out.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor / roots[position as usize] * value);
            })?;
        }
        Ok(vectors)
    }

    fn score(&mut self, task: &Task<'_>, k: usize) -> Result<Option<Metrics>> {
        self.propagate()?;
        let (backend, layers, order, users) =
            (&self.backend, self.step.layers(), &self.order, self.step.state.graph.users);
        let vectors =
            |positions: &[u32]| measure(backend, layers.pool(backend, positions)?, positions.len(), layers.width());
        let positions: Vec<u32> = (users as u32..order.nodes.len() as u32).collect();
        let items = (0..).zip(order.nodes[users..].iter().map(|node| node - order.first_item));
        let items = catalogue(backend, &vectors(&positions)?, items)?;
        task.score(&[k], |users, excluded, k| {
            // The task ignores the list of a user without pairs, so any vector serves.
            let positions: Vec<u32> = users.iter().map(|&user| order.position(user).unwrap_or(0)).collect();
            top_k(backend, &items, &vectors(&positions)?, excluded, k)
        })
    }

    fn retire(&mut self) -> Result<()> {
        let table = &mut self.step.state.table;
        (table.mean, table.square) = (self.backend.zeros(0)?, self.backend.zeros(0)?);
        Ok(())
    }
}
