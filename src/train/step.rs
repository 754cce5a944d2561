//! One training step, for any back end.

use anyhow::Result;

use crate::backend::{Backend, Batch, Clock, Graph, Memory, Sample, Tally};
use crate::config::Config;
use crate::data::Csr;
use crate::model::{LightGcn, Objective, Update};
use crate::random;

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

/// Everything that a step touches. It is allocated once.
pub struct Step<M: Memory> {
    /// The encoder, with the trained table.
    pub encoder: LightGcn<M>,
    /// The loss.
    pub objective: Objective<M>,
    /// The current samples.
    pub batch: Batch<M>,
    /// The step count, the learning rate and the sums of the losses.
    pub clock: M::Buffer<Clock>,
    /// The steps in an epoch. The short last batch is dropped.
    pub steps_per_epoch: usize,
    /// 1 for the batch's users.
    pub active: M::Buffer<u8>,
    pairs: M::Buffer<[u32; 2]>,
    key: u64,
    window: u32,
    mixup: bool,
}

impl<B: Backend> Step<B> {
    /// Draws a batch and learns from it.
    pub fn run(&mut self, backend: &B) -> Result<()> {
        self.sample(backend)?;
        self.learn(backend, None)
    }

    /// Draws the batch of the clock's step.
    pub fn sample(&mut self, backend: &B) -> Result<()> {
        let Self { encoder, batch, clock, pairs, key, window, mixup, .. } = self;
        backend.sample(Sample { graph: &encoder.graph, pairs, key: *key, window: *window, mixup: *mixup, clock, batch })
    }

    /// Learns from the current batch. Given `gradient`, it stores the table's gradient there and leaves the table.
    pub fn learn(&mut self, backend: &B, gradient: Option<&mut B::Buffer<f32>>) -> Result<()> {
        let Self { encoder, objective, batch, clock, active, .. } = self;
        backend.mark(batch, active)?;
        encoder.forward(backend, Some(active))?;
        objective.select(backend, encoder.layers(), batch)?; // equation 3
        objective.loss(backend, encoder.layers(), batch)?; // equations 1, 2 and 4
        let gradients = objective.scatter(backend, batch)?;
        encoder.backward(backend, gradients, active, gradient.map_or(Update::Adam(clock), Update::Store))?;
        backend.tick(&objective.losses, clock)
    }

    /// Sets up training on a users × items matrix, with a table of zeros.
    pub fn new(backend: &B, config: &Config, pairs: &Csr) -> Result<Self> {
        let has_negative = |&(user, _): &(u32, u32)| pairs.row(user as usize).len() < pairs.columns();
        let samples = pairs.pairs().filter(has_negative).map(<[u32; 2]>::from);
        let size =
            Size { users: pairs.rows(), items: pairs.columns(), pairs: pairs.len(), samples: samples.clone().count() };
        anyhow::ensure!(
            size.samples >= config.batch,
            "a batch of {} exceeds the {} pairs that have a negative",
            config.batch,
            size.samples
        );

        let mut step = Self::allocate(backend, config, size)?;
        step.encoder.graph.fill(backend, pairs, config.layout())?;
        step.objective.link(backend, &step.batch)?;
        backend.fill(&mut step.pairs, samples)?;
        backend.write(&mut step.clock, 0, &[Clock::start(config.lr as f32, config.epsilon as f32)])?;
        Ok(step)
    }

    /// The device memory that [`new`](Self::new) takes.
    pub fn bytes(config: &Config, size: Size) -> Result<u64> {
        let tally = Tally::default();
        Step::allocate(&tally, config, size)?;
        Ok(tally.bytes() + B::schedule_bytes(size.users + size.items, 2 * size.pairs, config.layout()))
    }
}

impl<M: Memory> Step<M> {
    fn allocate(memory: &M, config: &Config, size: Size) -> Result<Self> {
        let graph = Graph::new(memory, size.users, size.items, size.pairs)?;
        let batch = Batch::new(memory, config.batch, config.candidates, config.layers + 1)?;
        Ok(Self {
            objective: Objective::new(memory, config, &graph, &batch)?,
            encoder: LightGcn::new(memory, graph, config.layers, config.layout())?,
            batch,
            clock: memory.zeros(1)?,
            steps_per_epoch: size.samples / config.batch,
            active: memory.zeros(size.users)?,
            pairs: memory.zeros(size.samples)?,
            key: random::derive(config.seed, 1),
            window: config.window.map_or(u32::MAX, |window| window as u32),
            mixup: config.mixup,
        })
    }
}
