//! One training step, for any back end.

use anyhow::Result;

use super::{Encoder, Objective, Size, State};
use crate::backend::{Backend, Batch, Clock, Layers, Memory, Sample, Tally};
use crate::config::{Config, Draw};
use crate::data::Csr;
use crate::random;

/// Everything that a step touches. It is allocated once.
pub struct Step<M: Memory> {
    /// The graph, the trained values and the clock.
    pub state: State<M>,
    /// What makes final embeddings of them.
    pub encoder: Encoder<M>,
    /// The loss.
    pub objective: Objective<M>,
    /// The current samples.
    pub batch: Batch<M>,
    /// The steps in an epoch. The short last batch is dropped.
    pub steps_per_epoch: usize,
    /// The pairs that can be drawn; when drawing by user, one for each user.
    pairs: M::Buffer<[u32; 2]>,
    by_user: bool,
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
        let &mut Self { state: State { ref graph, ref clock, .. }, ref pairs, by_user, key, window, mixup, .. } = self;
        backend.sample(Sample { graph, pairs, by_user, key, window, mixup, clock, batch: &mut self.batch })
    }

    /// Learns from the current batch. Given `gradient`, it stores the ego embeddings' gradient there and updates nothing.
    pub fn learn(&mut self, backend: &B, gradient: Option<&mut B::Buffer<f32>>) -> Result<()> {
        let (Self { state, encoder, objective, batch, .. }, updates) = (self, gradient.is_none());
        backend.mark(batch, &mut state.active)?;
        encoder.forward(backend, state, true)?;
        objective.select(backend, encoder.layers(state), batch)?; // equation 3
        objective.loss(backend, encoder.layers(state), batch)?; // equations 1, 2 and 4
        encoder.own_term(backend, state, batch, &mut objective.losses)?;
        encoder.backward(backend, state, objective.scatter(backend, batch)?, gradient)?;
        if updates {
            backend.adam(&state.clock, &mut [(&mut state.weights, &state.on_weights)])?;
        }
        backend.tick(&objective.losses, &mut state.clock)
    }

    /// Gets ready for the epoch that the clock is in. It must come before that epoch's steps.
    pub fn begin_epoch(&mut self, backend: &B) -> Result<()> {
        self.encoder.begin_epoch(backend, backend.read(&self.state.clock)?[0].step / self.steps_per_epoch as u64)
    }

    /// Makes layer 0 from the ego embeddings. It must follow any write to that.
    pub fn reload(&mut self, backend: &B) -> Result<()> {
        self.encoder.reload(backend, &self.state)
    }

    /// Computes every layer for every node, without dropout.
    pub fn propagate(&mut self, backend: &B) -> Result<()> {
        self.encoder.forward(backend, &self.state, false)
    }

    /// What [`propagate`](Self::propagate) computed.
    pub fn layers(&self) -> Layers<'_, B> {
        self.encoder.layers(&self.state)
    }

    /// Sets up training on a users × items matrix, with all values at zero.
    pub fn new(backend: &B, config: &Config, pairs: &Csr) -> Result<Self> {
        let has_negative = |&(user, _): &(u32, u32)| pairs.row(user as usize).len() < pairs.columns();
        let samples = pairs.pairs().filter(has_negative).map(<[u32; 2]>::from);
        let size =
            Size { users: pairs.rows(), items: pairs.columns(), pairs: pairs.len(), samples: samples.clone().count() };
        anyhow::ensure!(
            size.samples >= config.optimizer.batch,
            "a batch of {} exceeds the {} pairs that have a negative",
            config.optimizer.batch,
            size.samples
        );
        let drawn =
            samples.filter(|&[user, item]| config.optimizer.draw == Draw::Pairs || item == pairs.row(user as usize)[0]);

        let mut step = Self::allocate(backend, config, size, drawn.clone().count())?;
        step.state.graph.fill(backend, pairs, config.layout())?;
        step.encoder.connect(backend, pairs)?;
        step.objective.link(backend, &step.batch)?;
        backend.fill(&mut step.pairs, drawn)?;
        backend.write(
            &mut step.state.clock,
            0,
            &[Clock::start(config.optimizer.lr as f32, config.optimizer.epsilon as f32)],
        )?;
        Ok(step)
    }

    /// The device memory that [`new`](Self::new) takes at most.
    pub fn bytes(config: &Config, size: Size) -> Result<u64> {
        let tally = Tally::default();
        Step::allocate(&tally, config, size, size.samples)?;
        // A graph that is being refilled has two schedules.
        let graphs = if config.has_own_graphs() { 4 } else { 1 };
        Ok(tally.bytes()
            + graphs * B::schedule_bytes(size.nodes(), config.edges(size.nodes(), size.pairs), config.layout()))
    }
}

impl<M: Memory> Step<M> {
    fn allocate(memory: &M, config: &Config, size: Size, drawn: usize) -> Result<Self> {
        let encoder = Encoder::new(memory, config, size)?;
        let (depth, pooling) = encoder.shape(config);
        let batch = Batch::new(memory, config.optimizer.batch, config.negatives.candidates(), depth)?;
        Ok(Self {
            state: State::new(memory, config, size)?,
            objective: Objective::new(memory, config, size, &batch, pooling)?,
            encoder,
            batch,
            steps_per_epoch: size.samples / config.optimizer.batch,
            pairs: memory.zeros(drawn)?,
            by_user: config.optimizer.draw == Draw::Users,
            key: random::derive(config.seed, 1),
            window: config.negatives.window().map_or(u32::MAX, |window| window as u32),
            mixup: config.negatives.is_mixed(),
        })
    }
}
