//! MGCF's loss: BPR on a mixed hard negative, L2, and RINCE. MixGCF drops RINCE; LightGCN also has one candidate
//! and mixing weights of zero.

use anyhow::Result;

use super::LayerGradients;
use crate::backend::{Backend, Batch, Graph, Groups, Layers, Loss, Memory, Rince, Rows, SampleGradients, Units};
use crate::config::Config;

/// The loss, with its buffers.
pub struct Objective<M: Memory> {
    /// The item that won each sample's each layer.
    pub winners: M::Buffer<u32>,
    /// Each sample's BPR, L2 and unweighted RINCE.
    pub losses: M::Buffer<[f32; 3]>,
    config: Config,
    gradients: SampleGradients<M>,
    contrast: Option<Contrast<M>>,
}

/// RINCE reaches all B × M candidates, so its gradient is summed once for each item, not once for each layer.
struct Contrast<M: Memory> {
    units: Units<M>,
    anchors: Rows<M>,
    by_candidate: Groups<M>,
    gradient: Rows<M>,
}

impl<M: Memory> Objective<M> {
    /// Allocates for batches like `batch`. Call [`link`](Self::link) before use.
    pub fn new(memory: &M, config: &Config, graph: &Graph<M>, batch: &Batch<M>) -> Result<Self> {
        let layout = config.layout();
        let contrast = || -> Result<_> {
            Ok(Contrast {
                units: Units::new(memory, graph.items, layout)?,
                anchors: Rows::new(memory, batch.size, layout)?,
                by_candidate: Groups::new(memory, graph.items, batch.size * batch.width)?,
                gradient: Rows::new(memory, graph.items, layout)?,
            })
        };
        Ok(Self {
            winners: memory.zeros(batch.size * batch.depth)?,
            losses: memory.zeros(batch.size)?,
            config: config.clone(),
            gradients: SampleGradients::new(memory, batch, graph.nodes(), layout)?,
            contrast: (config.rince_weight > 0.0).then(contrast).transpose()?,
        })
    }
}

impl<B: Backend> Objective<B> {
    /// Fills in what is the same at every step: the sample that each entry of a gradient comes from.
    pub fn link(&mut self, backend: &B, batch: &Batch<B>) -> Result<()> {
        if let Some(contrast) = &mut self.contrast {
            contrast.by_candidate.link(backend, |entry| entry / batch.width)?;
        }
        self.gradients.link(backend, batch)
    }

    /// Equation 3: chooses the winners.
    pub fn select(&mut self, backend: &B, layers: Layers<'_, B>, batch: &Batch<B>) -> Result<()> {
        backend.select(layers, batch, &mut self.winners)
    }

    /// Equations 1, 2 and 4: mixes and pools the winners, and takes the losses with each sample's gradients.
    pub fn loss(&mut self, backend: &B, layers: Layers<'_, B>, batch: &Batch<B>) -> Result<()> {
        let Self { winners, losses, config, gradients, contrast } = self;
        if let Some(contrast) = contrast {
            backend.normalize(layers, &mut contrast.units)?;
        }
        let rince = contrast.as_mut().map(|contrast| Rince {
            weight: config.rince_weight as f32,
            temperature: config.temperature as f32,
            q: config.q as f32,
            lambda: config.lambda as f32,
            units: &contrast.units,
            anchors: &mut contrast.anchors,
            weights: &mut contrast.by_candidate.weights,
        });
        backend.loss(Loss { layers, batch, winners, l2: config.l2 as f32, rince, losses, gradients })
    }

    /// Sends the samples' gradients to their nodes.
    pub fn scatter(&mut self, backend: &B, batch: &Batch<B>) -> Result<LayerGradients<'_, B>> {
        if let Some(Contrast { units, anchors, by_candidate, gradient }) = &mut self.contrast {
            backend.group(&batch.candidates, by_candidate)?;
            backend.normalize_backward(units, by_candidate, anchors, batch.depth, gradient)?;
        }
        backend.group(&self.gradients.targets, &mut self.gradients.groups)?;
        Ok(LayerGradients {
            samples: &self.gradients,
            items: self.contrast.as_ref().map(|contrast| &contrast.gradient),
        })
    }
}
