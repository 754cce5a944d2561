//! The settings as they are asked for.

use super::Precision;
use crate::options::{choice, options};

choice! {
    /// What to train.
    #[derive(Default)]
    pub enum ModelKind {
        /// LightGCN with mixed hard negatives and RINCE
        #[default]
        Mgcf = "mgcf",
        /// LightGCN with mixed hard negatives (the paper's MGCF-P)
        Mixgcf = "mixgcf",
        /// LightGCN with one uniform negative (the paper's MGCF-R, or RNS)
        Lightgcn = "lightgcn",
        /// Propagation with weights and a nonlinearity in each layer
        Ngcf = "ngcf",
        /// Weighted layers over the neighbours that random walks visit most
        Pinsage = "pinsage",
        /// LightGCN with a contrastive term between two views that drop pairs
        Sgl = "sgl",
        /// Graph trend filtering: propagation that limits the flow along each edge
        Gtn = "gtn",
        /// A graph filter over each user's history, which needs no training
        Filter = "filter",
        /// A baseline: the items with the most users
        Popular = "popular",
        /// A baseline: the items with the most users lately
        Trending = "trending",
        /// A baseline: what the user has taken most, lately
        BuyAgain = "buy-again",
        /// A baseline: the items that share most users with the user's own
        ItemKnn = "item-knn",
        /// A baseline: a ridge regression of each item on the others
        Ease = "ease",
    }
}

impl ModelKind {
    /// The simple models that a run is scored beside.
    pub const BASELINES: [Self; 5] = [Self::Popular, Self::Trending, Self::BuyAgain, Self::ItemKnn, Self::Ease];

    /// Whether it is one of those.
    pub fn is_baseline(self) -> bool {
        Self::BASELINES.contains(&self)
    }

    /// Whether it learns embeddings.
    pub fn trains(self) -> bool {
        self != Self::Filter && !self.is_baseline()
    }

    /// Whether it has dense layers, which make it other than linear in the ego embeddings.
    pub fn has_weights(self) -> bool {
        matches!(self, Self::Ngcf | Self::Pinsage)
    }

    /// Whether it is LightGCN with nothing but its loss added.
    pub(super) fn is_light(self) -> bool {
        matches!(self, Self::Mgcf | Self::Mixgcf | Self::Lightgcn)
    }
}

choice! {
    /// Where a sample's negative comes from.
    pub enum NegativeKind {
        /// Any item that the user lacks
        Uniform = "uniform",
        /// In each layer, the hardest of several such items, mixed with the positive
        Mixed = "mixed",
    }
}

choice! {
    /// How a sample's user and positive are drawn.
    #[derive(Default)]
    pub enum Draw {
        /// An epoch is a shuffle of the pairs
        #[default]
        Pairs = "pairs",
        /// Any user, and then any of their items
        Users = "users",
    }
}

choice! {
    /// Where the settings that are not given come from.
    #[derive(Default)]
    pub enum Preset {
        /// Fitted to the size of the data, to converge fast
        #[default]
        Auto = "auto",
        /// The settings of the model's authors
        Paper = "paper",
        /// The most accurate: wider embeddings with an in-batch term, and a reranker in the second stage
        Best = "best",
    }
}

options! {
    /// The settings as asked for. Whatever is `None` comes from the preset.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Settings {
        /// What to train [default: mgcf]
        pub model: ModelKind = "MODEL",
        /// Where the settings that are not given come from [default: auto]
        pub preset: Preset = "PRESET",
        /// The length of an embedding, from 1 to 512
        pub dim: Option<usize> = "N",
        /// Propagation layers, from 0 to 8
        pub layers: Option<usize> = "N",
        /// Pairs in a step
        pub batch: Option<usize> = "N",
        /// Adam's learning rate
        pub lr: Option<f64> = "X",
        /// Each epoch's learning rate is the last one's times this, from 0.5 to 1
        pub decay: Option<f64> = "X",
        /// Adam's epsilon
        pub epsilon: Option<f64> = "X",
        /// The weight of the L2 term
        pub l2: Option<f64> = "X",
        /// How a sample's user and positive are drawn
        pub draw: Option<Draw> = "DRAW",
        /// Where negatives come from [default: mixed for mgcf and mixgcf, except with `preset=best`]
        pub negatives: Option<NegativeKind> = "NEGATIVES",
        /// Candidates for each hard negative, from 1 to 1024
        pub candidates: Option<usize> = "N",
        /// Three in four samples draw their candidates from this many items near the positive in the graph; 0 is off
        pub window: Option<usize> = "N",
        /// The weight of the RINCE term
        pub rince_weight: Option<f64> = "X",
        /// The temperature of RINCE or InfoNCE
        pub temperature: Option<f64> = "X",
        /// RINCE's q, up to 1; given with an in-batch term, it makes that RINCE
        pub q: Option<f64> = "X",
        /// RINCE's lambda, up to 1
        pub lambda: Option<f64> = "X",
        /// The weight of InfoNCE: between the views of sgl, or else of each user against the batch's positives
        pub contrast_weight: Option<f64> = "X",
        /// The most samples that InfoNCE sets against each other, up to 8192
        pub group: Option<usize> = "N",
        /// The share of pairs that a view of sgl drops, or of values that gtn drops
        pub dropout: Option<f64> = "X",
        /// The limit of the flow along an edge in gtn
        pub clip: Option<f64> = "X",
        /// The neighbours of a node in pinsage, up to 1024
        pub neighbours: Option<usize> = "N",
        /// Whether a second stage blends the embeddings with neighbours, trend, order, repeats and tags [default: true; false with `preset=paper`, and in compare and sweep]
        pub blend: Option<bool> = "BOOL",
        /// The depth of the second stage's walks on the graph, up to 4; 0 without `blend` turns it off [default: 2, or 3 with `preset=best`]
        pub hops: Option<usize> = "N",
        /// Whether a blend's best 128 items may be reordered by networks that are fitted on validation [default: true with `preset=best` or `hops`]
        pub rerank: Option<bool> = "BOOL",
        /// How layers are stored [default: mixed]
        pub precision: Option<Precision> = "PRECISION",
        /// The most epochs; without validation, exactly this many
        pub epochs: Option<usize> = "N",
        /// Stop after this many validations without gain
        pub patience: Option<usize> = "N",
        /// Epochs between validations
        pub eval_every: Option<usize> = "N",
        /// The length of the lists that are scored [default: 20]
        pub k: Option<usize> = "N",
        /// The seed of the starting values and of sampling [default: 0]
        pub seed: u64 = "N",
        /// After choosing the epoch on validation, train again on train plus validation; a second stage with trends always does
        pub refit: bool = "",
        /// Let `init` lose more than a tenth of the earlier model's users or items
        pub forget: bool = "",
    }
}
