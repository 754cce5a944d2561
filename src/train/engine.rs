//! A [`Step`] behind an interface that names no device, and that numbers nodes as the data set does.

use std::borrow::Cow;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::order::Order;
use super::step::Step;
use crate::backend::{Backend, Clock, Device, Parameter};
use crate::config::Config;
use crate::data::Csr;
use crate::rank::Task;
use crate::rank::resident::{catalogue, measure, top_k};
use crate::summary::Metrics;

/// The rows that pass between host and device at a time.
const ROWS: usize = 1 << 14;

/// One of the table's three arrays.
#[derive(Clone, Copy)]
pub enum Part {
    Values,
    Mean,
    Square,
}

/// Training on one graph.
pub trait Engine: Send {
    fn order(&self) -> &Order;

    fn steps_per_epoch(&self) -> usize;

    /// Takes steps as [`Backend::repeat`] does.
    fn train(&mut self, steps: usize, proceed: &mut dyn FnMut(usize) -> bool) -> Result<usize>;

    fn clock(&self) -> Result<Clock>;

    fn set_clock(&mut self, clock: Clock) -> Result<()>;

    /// A padded row for each node of the order.
    fn read(&self, part: Part) -> Result<Cow<'_, [f32]>>;

    /// Has `fill` write the unpadded row of each node.
    fn write(&mut self, part: Part, fill: &(dyn Fn(u32, &mut [f32]) + Sync)) -> Result<()>;

    /// Computes every layer for every node, which [`pool`](Self::pool) needs after any step or write.
    fn propagate(&mut self) -> Result<()>;

    /// The mean of the first `depth` layers of each node; zero for a node without pairs.
    fn pool(&self, nodes: &[u32], depth: usize) -> Result<Vec<f32>>;

    /// Propagates, and scores the vectors on held-out pairs where they are.
    fn score(&mut self, task: &Task<'_>, k: usize) -> Result<Option<Metrics>>;

    /// Frees Adam's moments. No step may follow.
    fn retire(&mut self) -> Result<()>;
}

/// Sets up training on `pairs`, with a table of zeros.
pub fn start(device: &Device, config: &Config, pairs: &Csr) -> Result<Box<dyn Engine>> {
    fn on<B: Backend + Clone>(backend: &B, config: &Config, pairs: &Csr) -> Result<Box<dyn Engine>> {
        let (order, pairs) = Order::of(pairs);
        Ok(Box::new(Running { step: Step::new(backend, config, &pairs)?, backend: backend.clone(), order }))
    }
    match device {
        Device::Cpu(cpu) => on(cpu, config, pairs),
        Device::Cuda(cuda) => on(cuda, config, pairs),
    }
}

struct Running<B: Backend> {
    backend: B,
    step: Step<B>,
    order: Order,
}

impl<B: Backend> Engine for Running<B> {
    fn order(&self) -> &Order {
        &self.order
    }

    fn steps_per_epoch(&self) -> usize {
        self.step.steps_per_epoch
    }

    fn train(&mut self, steps: usize, proceed: &mut dyn FnMut(usize) -> bool) -> Result<usize> {
        self.backend.repeat(steps, || self.step.run(&self.backend), proceed)
    }

    fn clock(&self) -> Result<Clock> {
        self.backend.read(&self.step.clock)?.first().copied().context("no clock")
    }

    fn set_clock(&mut self, clock: Clock) -> Result<()> {
        self.backend.write(&mut self.step.clock, 0, &[clock])
    }

    fn read(&self, part: Part) -> Result<Cow<'_, [f32]>> {
        let Parameter { values, mean, square, .. } = &self.step.encoder.table;
        self.backend.read([values, mean, square][part as usize])
    }

    fn write(&mut self, part: Part, fill: &(dyn Fn(u32, &mut [f32]) + Sync)) -> Result<()> {
        let layout = self.step.encoder.layers().layout();
        let Parameter { values, mean, square, .. } = &mut self.step.encoder.table;
        let buffer = match part {
            Part::Values => values,
            Part::Mean => mean,
            Part::Square => square,
        };
        for (n, nodes) in self.order.nodes.chunks(ROWS).enumerate() {
            let mut rows = vec![0.0; nodes.len() * layout.stride()];
            rows.par_chunks_mut(layout.stride()).zip(nodes).for_each(|(row, &node)| fill(node, &mut row[..layout.dim]));
            self.backend.write(buffer, n * ROWS * layout.stride(), &rows)?;
        }
        self.step.encoder.reload(&self.backend)
    }

    fn propagate(&mut self) -> Result<()> {
        self.step.encoder.forward(&self.backend, None)
    }

    fn pool(&self, nodes: &[u32], depth: usize) -> Result<Vec<f32>> {
        let dim = self.step.encoder.layers().layout().dim;
        let mut vectors = vec![0.0; nodes.len() * dim];
        for (nodes, vectors) in nodes.chunks(ROWS).zip(vectors.chunks_mut(ROWS * dim)) {
            let positions: Vec<u32> = nodes.iter().filter_map(|&node| self.order.position(node)).collect();
            let pooled = self.step.encoder.pool(&self.backend, &positions, depth)?;
            let trained = vectors.chunks_mut(dim).zip(nodes).filter(|&(_, &node)| self.order.position(node).is_some());
            trained.zip(self.backend.read(&pooled)?.chunks(dim)).for_each(|((out, _), row)| out.copy_from_slice(row));
        }
        Ok(vectors)
    }

    fn score(&mut self, task: &Task<'_>, k: usize) -> Result<Option<Metrics>> {
        self.propagate()?;
        let (backend, encoder, order) = (&self.backend, &self.step.encoder, &self.order);
        let (layers, users) = (encoder.layers(), encoder.graph.users);
        let vectors = |positions: &[u32]| {
            measure(backend, encoder.pool(backend, positions, layers.rows.len())?, positions.len(), layers.layout().dim)
        };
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
        let table = &mut self.step.encoder.table;
        (table.mean, table.square) = (self.backend.zeros(0)?, self.backend.zeros(0)?);
        Ok(())
    }
}
