//! A run's settings: what the user asked for, and what that resolves to for given data.

mod check;
mod filter;
mod preset;

use serde::{Deserialize, Serialize};

pub use crate::backend::Precision;
use crate::backend::{Form, Layout};

/// What to train.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    /// LightGCN with mixed hard negatives and RINCE
    #[default]
    Mgcf,
    /// LightGCN with mixed hard negatives (the paper's MGCF-P)
    Mixgcf,
    /// LightGCN with one uniform negative (the paper's MGCF-R, or RNS)
    Lightgcn,
    /// Propagation with weights and a nonlinearity in each layer
    Ngcf,
    /// Weighted layers over the neighbours that random walks visit most
    Pinsage,
    /// LightGCN with a contrastive term between two views that drop pairs
    Sgl,
    /// Graph trend filtering: propagation that limits the flow along each edge
    Gtn,
    /// A graph filter over each user's history, which needs no training
    Filter,
}

impl ModelKind {
    /// The name that `--model` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mgcf => "mgcf",
            Self::Mixgcf => "mixgcf",
            Self::Lightgcn => "lightgcn",
            Self::Ngcf => "ngcf",
            Self::Pinsage => "pinsage",
            Self::Sgl => "sgl",
            Self::Gtn => "gtn",
            Self::Filter => "filter",
        }
    }

    /// Whether it has dense layers, which make its vectors depend on the table in a way that is not linear.
    pub fn has_weights(self) -> bool {
        matches!(self, Self::Ngcf | Self::Pinsage)
    }

    /// Whether it is LightGCN with nothing but its loss added.
    pub fn is_light(self) -> bool {
        matches!(self, Self::Mgcf | Self::Mixgcf | Self::Lightgcn)
    }

    /// Whether it propagates on other graphs than that of the pairs.
    pub(crate) fn has_own_graphs(self) -> bool {
        matches!(self, Self::Sgl | Self::Pinsage | Self::Gtn)
    }

    fn negatives(self) -> Negatives {
        if matches!(self, Self::Mgcf | Self::Mixgcf) { Negatives::Mixed } else { Negatives::Uniform }
    }
}

/// Where a sample's negative comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Negatives {
    /// Any item that the user lacks
    Uniform,
    /// In each layer, the hardest of several such items, mixed with the positive
    Mixed,
}

/// How a sample's user and positive are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Draw {
    /// An epoch is a shuffle of the pairs
    #[default]
    Pairs,
    /// Any user, and then any of their items
    Users,
}

/// Where the settings that are not given come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Fitted to the size of the data, to converge fast
    #[default]
    Auto,
    /// The settings of the model's authors
    Paper,
    /// The most accurate: an in-batch term, and then a blend with a graph filter and a reranker, both fitted on validation
    Best,
}

/// The settings as asked for. Whatever is `None` comes from the preset.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Model", allow_negative_numbers = true)]
pub struct Settings {
    /// What to train
    #[arg(long, value_enum, default_value_t)]
    pub model: ModelKind,
    /// Where the settings that are not given come from
    #[arg(long, value_enum, default_value_t)]
    pub preset: Preset,
    /// The length of a layer's row, from 1 to 512
    #[arg(long, value_name = "N")]
    pub dim: Option<usize>,
    /// Propagation layers, from 0 to 8
    #[arg(long, value_name = "N")]
    pub layers: Option<usize>,
    /// Pairs in a step
    #[arg(long, value_name = "N")]
    pub batch: Option<usize>,
    /// Adam's learning rate
    #[arg(long, value_name = "X")]
    pub lr: Option<f64>,
    /// Each epoch's learning rate is the last one's times this, from 0.5 to 1
    #[arg(long, value_name = "X")]
    pub decay: Option<f64>,
    /// Adam's epsilon
    #[arg(long, value_name = "X")]
    pub epsilon: Option<f64>,
    /// The weight of the L2 term
    #[arg(long, value_name = "X")]
    pub l2: Option<f64>,
    /// How a sample's user and positive are drawn
    #[arg(long, value_enum)]
    pub draw: Option<Draw>,
    /// Where negatives come from [default: mixed for mgcf and mixgcf, except with --preset best]
    #[arg(long, value_enum)]
    pub negatives: Option<Negatives>,
    /// Candidates for each hard negative, from 1 to 1024
    #[arg(long, value_name = "N")]
    pub candidates: Option<usize>,
    /// Three in four samples draw their candidates from this many items near the positive in the graph; 0 is off
    #[arg(long, value_name = "N")]
    pub window: Option<usize>,
    /// The weight of the RINCE term
    #[arg(long, value_name = "X")]
    pub rince_weight: Option<f64>,
    /// The temperature of RINCE or InfoNCE
    #[arg(long, value_name = "X")]
    pub temperature: Option<f64>,
    /// RINCE's q, up to 1
    #[arg(long, value_name = "X")]
    pub q: Option<f64>,
    /// RINCE's lambda, up to 1
    #[arg(long, value_name = "X")]
    pub lambda: Option<f64>,
    /// The weight of InfoNCE: between the views of sgl, or else of each user against the batch's positives
    #[arg(long, value_name = "X")]
    pub contrast_weight: Option<f64>,
    /// The most samples that InfoNCE sets against each other, up to 8192
    #[arg(long, value_name = "N")]
    pub group: Option<usize>,
    /// The share of pairs that a view of sgl drops, or of values that gtn drops
    #[arg(long, value_name = "X")]
    pub dropout: Option<f64>,
    /// The limit of the flow along an edge in gtn
    #[arg(long, value_name = "X")]
    pub clip: Option<f64>,
    /// The neighbours of a node in pinsage, up to 1024
    #[arg(long, value_name = "N")]
    pub neighbours: Option<usize>,
    /// Blend the score with a graph filter of this degree, up to 4; 0 is off [default: 3 with --preset best]
    #[arg(long, value_name = "N")]
    pub hops: Option<usize>,
    /// Whether a blend's best 128 items may be reordered by networks that are fitted on validation [default: true]
    #[arg(long, value_name = "BOOL")]
    pub rerank: Option<bool>,
    /// How layers are stored [default: mixed]
    #[arg(long, value_enum)]
    pub precision: Option<Precision>,
    /// The most epochs; without validation, exactly this many
    #[arg(long, value_name = "N", help_heading = "Run")]
    pub epochs: Option<usize>,
    /// Stop after this many validations without gain
    #[arg(long, value_name = "N", help_heading = "Run")]
    pub patience: Option<usize>,
    /// Epochs between validations
    #[arg(long, value_name = "N", help_heading = "Run")]
    pub eval_every: Option<usize>,
    /// The length of the lists that are scored [default: 20]
    #[arg(short, value_name = "N", help_heading = "Run")]
    pub k: Option<usize>,
    /// The seed of the starting values and of sampling
    #[arg(long, value_name = "N", default_value_t, help_heading = "Run")]
    pub seed: u64,
    /// After choosing the epoch on validation, train again on train plus validation
    #[arg(long, help_heading = "Run")]
    pub refit: bool,
}

/// Every setting, resolved and checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Config {
    /// What is trained.
    pub model: ModelKind,
    /// Where the defaults came from.
    pub preset: Preset,
    /// The length of a layer's row, d.
    pub dim: usize,
    /// Propagation layers, L.
    pub layers: usize,
    /// Pairs in a step, B.
    pub batch: usize,
    /// Adam's learning rate.
    pub lr: f64,
    /// The factor from one epoch's learning rate to the next one's.
    #[serde(default = "steady")]
    pub decay: f64,
    /// Adam's ε.
    pub epsilon: f64,
    /// The weight of the L2 term.
    pub l2: f64,
    /// How a sample's user and positive are drawn.
    #[serde(default)]
    pub draw: Draw,
    /// Candidates for each negative, M.
    pub candidates: usize,
    /// The items near the positive that three in four samples draw from; `None` if all draw from all.
    pub window: Option<usize>,
    /// Whether candidates are mixed with the positive.
    pub mixup: bool,
    /// The weight of the RINCE term, w.
    pub rince_weight: f64,
    /// The τ of RINCE or InfoNCE.
    pub temperature: f64,
    /// RINCE's q.
    pub q: f64,
    /// RINCE's λ.
    pub lambda: f64,
    /// The weight of the InfoNCE term. It is zero if RINCE's is not.
    #[serde(default)]
    pub contrast_weight: f64,
    /// The most samples that InfoNCE sets against each other; zero without the term.
    #[serde(default)]
    pub group: usize,
    /// SGL's share of dropped pairs, or GTN's of dropped values.
    #[serde(default)]
    pub dropout: f64,
    /// GTN's λ; zero for other models.
    #[serde(default)]
    pub clip: f64,
    /// PinSage's T; zero for other models.
    #[serde(default)]
    pub neighbours: usize,
    /// The degree of the graph filter that the run tries to blend in; `None` if it tries none.
    pub hops: Option<usize>,
    /// Whether it tries a reranker on that blend.
    #[serde(default)]
    pub rerank: bool,
    /// How layers are stored.
    pub precision: Precision,
    /// The most epochs.
    pub epochs: usize,
    /// The validations without gain that end the run.
    pub patience: usize,
    /// Epochs between validations.
    pub eval_every: usize,
    /// The users that validation scores: all who have a validation pair, or on large data a fixed sample.
    pub valid_users: usize,
    /// The length of the lists that are scored.
    pub k: usize,
    /// The seed of the starting values and of sampling.
    pub seed: u64,
    /// Whether the final model is trained again on train plus validation.
    pub refit: bool,
}

fn steady() -> f64 {
    1.0
}

impl Config {
    /// The form of a layer's rows.
    pub fn layout(&self) -> Layout {
        Layout { dim: self.dim, precision: self.precision }
    }

    /// The length of a user's or item's vector. NGCF joins its layers, and the other models add theirs.
    pub fn width(&self) -> usize {
        if self.model == ModelKind::Ngcf { self.dim * (self.layers + 1) } else { self.dim }
    }

    /// Whether the loss sets each user against the batch's positives. SGL's InfoNCE is between its views.
    pub(crate) fn has_in_batch_term(&self) -> bool {
        self.contrast_weight > 0.0 && self.model != ModelKind::Sgl
    }

    /// The layers with weights, in order.
    pub fn dense_layers(&self) -> impl Iterator<Item = Form> {
        let each: &[Form] = match self.model {
            ModelKind::Ngcf => &[Form::Gated],
            ModelKind::Pinsage => &[Form::Single, Form::Pair],
            _ => &[],
        };
        std::iter::repeat_n(each, self.layers).flatten().copied()
    }

    /// The most directed edges in any graph that the model propagates on.
    pub fn edges(&self, nodes: usize, pairs: usize) -> usize {
        (2 * pairs + if self.model == ModelKind::Gtn { nodes } else { 0 }).max(nodes * self.neighbours)
    }
}
