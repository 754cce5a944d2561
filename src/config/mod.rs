//! A run's settings: [`Settings`] as they are asked for, and the [`Config`] that they resolve to for given data.

mod check;
mod preset;
mod record;
mod settings;

pub(crate) use preset::with_negative;
use serde::{Deserialize, Serialize};
pub use settings::{Draw, ModelKind, NegativeKind, Preset, Settings};

pub use crate::backend::{DeviceChoice, Precision};
use crate::backend::{Form, Layout};

/// The highest degree of the graph filter.
pub const MAX_HOPS: usize = 4;
/// Fewer validation users than this cannot fit a blend for embeddings that need one.
pub(crate) const FEWEST_USERS: usize = 30;

/// Every setting, resolved and checked. In JSON it is flat, with the names of [`Settings`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "record::Record", into = "record::Record")]
#[non_exhaustive]
pub struct Config {
    /// What was asked for.
    pub model: ModelKind,
    /// Where the defaults came from.
    pub preset: Preset,
    /// What makes embeddings; `None` for a model that scores without any.
    pub network: Option<Network>,
    /// How layers are stored.
    pub precision: Precision,
    /// Where a sample's negative comes from.
    pub negatives: Negatives,
    /// The term beside BPR.
    pub contrast: Contrast,
    /// The weight of the L2 term.
    pub l2: f64,
    /// How steps are taken.
    pub optimizer: Optimizer,
    /// When they end.
    pub stopping: Stopping,
    /// What the run fits on validation afterwards.
    pub second_stage: Option<SecondStage>,
    /// The users that validation scores: all who have a validation pair, or on large data a fixed sample.
    pub valid_users: usize,
    /// The length of the lists that are scored.
    pub k: usize,
    /// The seed of the starting values and of sampling.
    pub seed: u64,
    /// Whether the final model is trained again on train plus validation.
    pub refit: bool,
}

/// A graph neural network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Network {
    /// How it propagates.
    pub encoder: Encoder,
    /// The length of an ego embedding, d.
    pub dim: usize,
    /// Propagation layers, L.
    pub layers: usize,
}

/// How embeddings are propagated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's line names its fields")]
pub enum Encoder {
    /// The mean of linear layers.
    LightGcn,
    /// Weighted layers, joined.
    Ngcf,
    /// Weighted layers over the `neighbours` that random walks visit most.
    PinSage { neighbours: usize },
    /// LightGCN, with a `contrast` between two views that each lack a share `dropout` of the pairs.
    Sgl { dropout: f64, contrast: InfoNce },
    /// Trend filtering, with a share `dropout` of the values dropped and the flow along an edge limited to `clip`.
    Gtn { dropout: f64, clip: f64 },
}

/// Where a sample's negative comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Negatives {
    /// Any item that the user lacks.
    Uniform,
    /// In each layer, the hardest of several such items, mixed with the positive.
    Mixed {
        /// The negative candidates, M.
        candidates: usize,
        /// The items near the positive that three in four samples draw from; `None` if all draw from all.
        window: Option<usize>,
    },
}

/// The contrastive term of the loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contrast {
    /// There is none.
    None,
    /// The user and the positive against the negative candidates.
    Rince(Rince),
    /// Each user against the batch's positives.
    InBatch(InfoNce),
}

/// RINCE, equation 4 of the paper.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "these are the paper's w, τ, q and λ")]
pub struct Rince {
    pub weight: f64,
    pub temperature: f64,
    pub q: f64,
    pub lambda: f64,
}

/// An InfoNCE term.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InfoNce {
    /// Its weight in the loss.
    pub weight: f64,
    /// Its τ.
    pub temperature: f64,
    /// The most samples that it sets against each other.
    pub group: usize,
    /// The q and λ that make it RINCE.
    pub rince: Option<[f64; 2]>,
}

/// Adam, on batches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer {
    /// Pairs in a step, B.
    pub batch: usize,
    /// How a sample's user and positive are drawn.
    pub draw: Draw,
    /// The first epoch's learning rate.
    pub lr: f64,
    /// The factor from one epoch's learning rate to the next one's.
    pub decay: f64,
    /// Adam's ε.
    pub epsilon: f64,
}

/// Early stopping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stopping {
    /// The most epochs.
    pub epochs: usize,
    /// The validations without gain that end training.
    pub patience: usize,
    /// Epochs between validations.
    pub eval_every: usize,
}

/// A blend of the embeddings' score with all other evidence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SecondStage {
    /// The depth of its walks on the graph.
    pub hops: usize,
    /// Whether a reranker is tried on the blend.
    pub rerank: bool,
}

impl Negatives {
    /// Whether candidates are mixed with the positive.
    pub fn is_mixed(self) -> bool {
        self != Self::Uniform
    }

    /// The negative candidates that a sample draws.
    pub fn candidates(self) -> usize {
        if let Self::Mixed { candidates, .. } = self { candidates } else { 1 }
    }

    /// The items near the positive that most samples draw from.
    pub fn window(self) -> Option<usize> {
        if let Self::Mixed { window, .. } = self { window } else { None }
    }
}

impl Config {
    /// Whether the model learns embeddings.
    pub fn trains(&self) -> bool {
        self.network.is_some()
    }

    /// How they are propagated.
    pub fn encoder(&self) -> Option<Encoder> {
        self.network.map(|network| network.encoder)
    }

    /// The length of an ego embedding; zero if there is none.
    pub fn dim(&self) -> usize {
        self.network.map_or(0, |network| network.dim)
    }

    /// Propagation layers.
    pub fn layers(&self) -> usize {
        self.network.map_or(0, |network| network.layers)
    }

    /// The length of a final embedding. NGCF joins its layers, and the other models add theirs.
    pub fn width(&self) -> usize {
        self.dim() * if self.encoder() == Some(Encoder::Ngcf) { self.layers() + 1 } else { 1 }
    }

    /// The depth of the second stage's walks on the graph.
    pub fn hops(&self) -> Option<usize> {
        self.second_stage.map(|stage| stage.hops)
    }

    /// The RINCE term, even if its weight is zero.
    pub fn rince(&self) -> Option<Rince> {
        if let Contrast::Rince(term) = self.contrast { Some(term) } else { None }
    }

    /// The InfoNCE term, whether on the batch or between SGL's views.
    pub fn info_nce(&self) -> Option<InfoNce> {
        match (self.contrast, self.encoder()) {
            (Contrast::InBatch(term), _) | (_, Some(Encoder::Sgl { contrast: term, .. })) => Some(term),
            _ => None,
        }
    }

    /// The form of a layer's rows.
    #[doc(hidden)]
    pub fn layout(&self) -> Layout {
        Layout { dim: self.dim(), precision: self.precision }
    }

    /// The layers with weights, in order.
    pub(crate) fn dense_layers(&self) -> impl Iterator<Item = Form> {
        let each: &[Form] = match self.encoder() {
            Some(Encoder::Ngcf) => &[Form::Gated],
            Some(Encoder::PinSage { .. }) => &[Form::Single, Form::Pair],
            _ => &[],
        };
        std::iter::repeat_n(each, self.layers()).flatten().copied()
    }

    /// Whether the model propagates on other graphs than that of the pairs.
    pub(crate) fn has_own_graphs(&self) -> bool {
        !matches!(self.encoder(), None | Some(Encoder::LightGcn | Encoder::Ngcf))
    }

    /// The most directed edges in any graph that the model propagates on.
    pub(crate) fn edges(&self, nodes: usize, pairs: usize) -> usize {
        match self.encoder() {
            Some(Encoder::Gtn { .. }) => 2 * pairs + nodes,
            Some(Encoder::PinSage { neighbours }) => (2 * pairs).max(nodes * neighbours),
            _ => 2 * pairs,
        }
    }
}
