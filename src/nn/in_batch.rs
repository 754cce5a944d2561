//! A sum of InfoNCE terms on the batch's nodes, between one or more views of the graph.

use anyhow::Result;

use super::Size;
use crate::backend::{Backend, Batch, Contrast, Groups, Layers, Listed, Memory, Rows, Side, Units};
use crate::config::{Config, InfoNce};

/// One of a sample's two nodes, in the view with this number.
#[derive(Clone, Copy)]
pub enum Member {
    User(usize),
    Item(usize),
}

/// The terms, with their buffers.
pub struct InBatch<M: Memory> {
    /// After [`take`](Self::take), the gradient on any one layer of each view.
    pub gradients: Vec<Rows<M>>,
    terms: &'static [[Member; 2]],
    group: usize,
    weight: f32,
    temperature: f32,
    rince: Option<[f32; 2]>,
    units: Vec<Units<M>>,
    pulls: Rows<M>,
    targets: M::Buffer<u32>,
    groups: Groups<M>,
    scratch: M::Buffer<f32>,
}

impl<M: Memory> InBatch<M> {
    /// Each term sets its left member against the right members of a group. Call [`link`](Self::link) before use.
    pub fn new(
        memory: &M,
        config: &Config,
        size: Size,
        term: InfoNce,
        views: usize,
        terms: &'static [[Member; 2]],
    ) -> Result<Self> {
        let (layout, entries) = (config.layout(), 2 * terms.len() * config.optimizer.batch);
        Ok(Self {
            gradients: Rows::several(memory, views, size.nodes(), layout)?,
            terms,
            // Groups are as equal as they can be.
            group: config.optimizer.batch.div_ceil(config.optimizer.batch.div_ceil(term.group)),
            weight: term.weight as f32,
            temperature: term.temperature as f32,
            rince: term.rince.map(|both| both.map(|value| value as f32)),
            units: (0..views).map(|_| Units::new(memory, size.nodes(), layout)).collect::<Result<_>>()?,
            pulls: Rows::new(memory, entries, layout)?,
            targets: memory.zeros(entries)?,
            groups: Groups::new(memory, views * size.nodes(), entries)?,
            scratch: memory.zeros(2 * config.optimizer.batch)?,
        })
    }
}

impl<B: Backend> InBatch<B> {
    /// Fills in what is the same at every step.
    pub fn link(&mut self, backend: &B) -> Result<()> {
        backend.fill(&mut self.groups.weights, std::iter::repeat_n(1.0, self.pulls.count))?;
        self.groups.link(backend, |entry| entry)
    }

    /// Adds the unweighted terms to each sample's third loss, and takes their gradients.
    pub fn take(
        &mut self,
        backend: &B,
        views: &[Layers<'_, B>],
        batch: &Batch<B>,
        losses: &mut B::Buffer<[f32; 3]>,
    ) -> Result<()> {
        let Self { gradients, terms, group, weight, temperature, rince, units, pulls, targets, groups, scratch } = self;
        let (users, nodes) = (views[0].graph.users, views[0].graph.nodes());
        views.iter().zip(&mut *units).try_for_each(|(&view, units)| backend.normalize(view, units))?;
        let side = |member| {
            let (view, member) = match member {
                Member::User(view) => (view, 0),
                Member::Item(view) => (view, 1),
            };
            Side { directions: &units[view].directions, member, first_node: member * users, first_key: view * nodes }
        };
        for (n, term) in terms.iter().enumerate() {
            let (sides, first) = (term.map(side), 2 * n * batch.size);
            let (group, weight, temperature) = (*group, *weight, *temperature);
            backend.contrast(Contrast {
                batch,
                sides,
                group,
                weight,
                temperature,
                rince: *rince,
                losses,
                pulls,
                targets,
                first,
                scratch,
            })?;
        }
        backend.group(targets, groups)?;
        for (view, (units, gradient)) in units.iter().zip(gradients).enumerate() {
            let on_directions = Listed { groups, first_key: view * nodes, rows: pulls };
            backend.normalize_backward(units, on_directions.into(), views[view].divisor(), gradient)?;
        }
        Ok(())
    }
}
