//! The loss: BPR on a mixed hard negative, L2, and perhaps one contrastive term, which in MGCF is RINCE. A uniform
//! negative is one candidate with mixing weights of zero.

use anyhow::Result;

use super::in_batch::{InBatch, Member};
use super::{LayerGradients, Size};
use crate::backend::{
    Backend, Batch, Groups, Layers, Listed, Loss, Memory, Pooling, Rince, Rows, SampleGradients, Units,
};
use crate::config::{self, Config};

/// What takes the place of [`Backend::loss`].
pub type OwnLoss<M> = Box<dyn Fn(&M, Loss<'_, M>) + Send>;

/// The loss, with its buffers.
pub struct Objective<M: Memory> {
    /// The item that won each sample's each layer.
    pub winners: M::Buffer<u32>,
    /// Each sample's BPR, L2 and unweighted contrastive term.
    pub losses: M::Buffer<[f32; 3]>,
    /// A caller's loss in the place of BPR.
    pub own: Option<OwnLoss<M>>,
    l2: f32,
    gradients: SampleGradients<M>,
    rince: Option<RinceTerm<M>>,
    /// InfoNCE of each user against the positives of their group. SGL has terms of its own.
    in_batch: Option<InBatch<M>>,
}

/// RINCE reaches all B × M candidates, so its gradient is summed once for each item, not once for each layer.
struct RinceTerm<M: Memory> {
    settings: config::Rince,
    units: Units<M>,
    anchors: Rows<M>,
    by_candidate: Groups<M>,
    gradient: Rows<M>,
}

impl<M: Memory> Objective<M> {
    /// Allocates for batches like `batch`. Call [`link`](Self::link) before use.
    pub fn new(memory: &M, config: &Config, size: Size, batch: &Batch<M>, pooling: Pooling) -> Result<Self> {
        let layout = config.layout();
        let rince = |settings| -> Result<_> {
            Ok(RinceTerm {
                settings,
                units: Units::new(memory, size.items, layout)?,
                anchors: Rows::new(memory, batch.size, layout)?,
                by_candidate: Groups::new(memory, size.items, batch.size * batch.width)?,
                gradient: Rows::new(memory, size.items, layout)?,
            })
        };
        let in_batch = |term| InBatch::new(memory, config, size, term, 1, &[[Member::User(0), Member::Item(0)]]);
        Ok(Self {
            winners: memory.zeros(batch.size * batch.depth)?,
            losses: memory.zeros(batch.size)?,
            own: None,
            l2: config.l2 as f32,
            gradients: SampleGradients::new(memory, batch, size.nodes(), layout, pooling)?,
            rince: config.rince().filter(|term| term.weight > 0.0).map(rince).transpose()?,
            in_batch: if let config::Contrast::InBatch(term) = config.contrast { Some(in_batch(term)?) } else { None },
        })
    }
}

impl<B: Backend> Objective<B> {
    /// Fills in what is the same at every step: the sample that each entry of a gradient comes from.
    pub fn link(&mut self, backend: &B, batch: &Batch<B>) -> Result<()> {
        if let Some(term) = &mut self.rince {
            term.by_candidate.link(backend, |entry| entry / batch.width)?;
        }
        self.in_batch.iter_mut().try_for_each(|terms| terms.link(backend))?;
        self.gradients.link(backend, batch)
    }

    /// Equation 3: chooses the winners.
    pub fn select(&mut self, backend: &B, layers: Layers<'_, B>, batch: &Batch<B>) -> Result<()> {
        backend.select(layers, batch, &mut self.winners)
    }

    /// Equations 1, 2 and 4: mixes and pools the winners, and takes the losses with each sample's gradients.
    pub fn loss(&mut self, backend: &B, layers: Layers<'_, B>, batch: &Batch<B>) -> Result<()> {
        let Self { winners, losses, own, l2, gradients, rince, in_batch } = self;
        if let Some(term) = rince {
            backend.normalize(layers, &mut term.units)?;
        }
        let rince = rince.as_mut().map(|term| Rince {
            weight: term.settings.weight as f32,
            temperature: term.settings.temperature as f32,
            q: term.settings.q as f32,
            lambda: term.settings.lambda as f32,
            units: &term.units,
            anchors: &mut term.anchors,
            weights: &mut term.by_candidate.weights,
        });
        let op = Loss { layers, batch, winners, l2: *l2, rince, losses, gradients };
        match own {
            Some(own) => own(backend, op),
            None => backend.loss(op)?,
        }
        in_batch.iter_mut().try_for_each(|terms| terms.take(backend, &[layers], batch, losses))
    }

    /// Sends the samples' gradients to their nodes.
    pub fn scatter(&mut self, backend: &B, batch: &Batch<B>) -> Result<LayerGradients<'_, B>> {
        if let Some(RinceTerm { units, anchors, by_candidate, gradient, .. }) = &mut self.rince {
            backend.group(&batch.candidates, by_candidate)?;
            let on_directions = Listed { groups: by_candidate, first_key: 0, rows: anchors };
            backend.normalize_backward(units, on_directions.into(), batch.depth as f32, gradient)?;
        }
        backend.group(&self.gradients.targets, &mut self.gradients.groups)?;
        let in_batch = self.in_batch.as_ref().map(|terms| &terms.gradients[0]);
        let dense = self.rince.as_ref().map(|term| &term.gradient).or(in_batch);
        Ok(LayerGradients { samples: &self.gradients, dense })
    }
}
