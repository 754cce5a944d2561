//! A [`Config`] as model files, checkpoints and `summary.json` hold it: flat, with a value for every setting.

use serde::{Deserialize, Serialize};

use super::*;

/// The paper's RINCE. Its τ, q and λ also stand in the record of a model without the term.
pub(super) const RINCE: Rince = Rince { weight: 0.001, temperature: 0.5, q: 0.5, lambda: 0.025 };

/// The fields with a default are missing from older formats.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub model: ModelKind,
    pub preset: Preset,
    pub dim: usize,
    pub layers: usize,
    pub batch: usize,
    pub lr: f64,
    #[serde(default = "steady")]
    pub decay: f64,
    pub epsilon: f64,
    pub l2: f64,
    #[serde(default)]
    pub draw: Draw,
    pub candidates: usize,
    pub window: Option<usize>,
    pub mixup: bool,
    pub rince_weight: f64,
    pub temperature: f64,
    pub q: f64,
    pub lambda: f64,
    /// Whether the in-batch term takes those two.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub robust: bool,
    #[serde(default)]
    pub contrast_weight: f64,
    #[serde(default)]
    pub group: usize,
    #[serde(default)]
    pub dropout: f64,
    #[serde(default)]
    pub clip: f64,
    #[serde(default)]
    pub neighbours: usize,
    pub hops: Option<usize>,
    #[serde(default)]
    pub rerank: bool,
    pub precision: Precision,
    pub epochs: usize,
    pub patience: usize,
    pub eval_every: usize,
    pub valid_users: usize,
    pub k: usize,
    pub seed: u64,
    pub refit: bool,
}

fn steady() -> f64 {
    1.0
}

impl From<Record> for Config {
    /// Keeps the values that the model has a use for.
    fn from(record: Record) -> Self {
        let Record { model, preset, dim, layers, precision, l2, valid_users, k, seed, refit, .. } = record;
        let Record { batch, draw, lr, decay, epsilon, epochs, patience, eval_every, candidates, window, .. } = record;
        let Record { temperature, q, lambda, group, dropout, clip, neighbours, rerank, .. } = record;
        let info_nce =
            InfoNce { weight: record.contrast_weight, temperature, group, rince: record.robust.then_some([q, lambda]) };
        let encoder = match model {
            ModelKind::Mgcf | ModelKind::Mixgcf | ModelKind::Lightgcn => Some(Encoder::LightGcn),
            ModelKind::Ngcf => Some(Encoder::Ngcf),
            ModelKind::Pinsage => Some(Encoder::PinSage { neighbours }),
            ModelKind::Sgl => Some(Encoder::Sgl { dropout, contrast: info_nce }),
            ModelKind::Gtn => Some(Encoder::Gtn { dropout, clip }),
            _ => None,
        };
        let contrast = match model {
            _ if model.is_light() && info_nce.weight > 0.0 => Contrast::InBatch(info_nce),
            ModelKind::Mgcf => Contrast::Rince(Rince { weight: record.rince_weight, temperature, q, lambda }),
            _ => Contrast::None,
        };
        Self {
            model,
            preset,
            network: encoder.map(|encoder| Network { encoder, dim, layers }),
            precision,
            negatives: if record.mixup { Negatives::Mixed { candidates, window } } else { Negatives::Uniform },
            contrast,
            l2,
            optimizer: Optimizer { batch, draw, lr, decay, epsilon },
            stopping: Stopping { epochs, patience, eval_every },
            second_stage: record.hops.map(|hops| SecondStage { hops, rerank }),
            valid_users,
            k,
            seed,
            refit,
        }
    }
}

impl From<Config> for Record {
    fn from(config: Config) -> Self {
        let Config { model, preset, precision, negatives, l2, valid_users, k, seed, refit, .. } = config;
        let Optimizer { batch, draw, lr, decay, epsilon } = config.optimizer;
        let Stopping { epochs, patience, eval_every } = config.stopping;
        let Rince { weight: rince_weight, temperature, q, lambda } =
            config.rince().unwrap_or(Rince { weight: 0.0, ..RINCE });
        let InfoNce { weight: contrast_weight, temperature, group, rince } =
            config.info_nce().unwrap_or(InfoNce { weight: 0.0, temperature, group: 0, rince: None });
        let [q, lambda] = rince.unwrap_or([q, lambda]);
        let (dropout, clip, neighbours) = match config.encoder() {
            Some(Encoder::PinSage { neighbours }) => (0.0, 0.0, neighbours),
            Some(Encoder::Sgl { dropout, .. }) => (dropout, 0.0, 0),
            Some(Encoder::Gtn { dropout, clip }) => (dropout, clip, 0),
            _ => (0.0, 0.0, 0),
        };
        Self {
            model,
            preset,
            dim: config.dim(),
            layers: config.layers(),
            batch,
            lr,
            decay,
            epsilon,
            l2,
            draw,
            candidates: if config.trains() { negatives.candidates() } else { 0 },
            window: negatives.window(),
            mixup: negatives.is_mixed(),
            rince_weight,
            temperature,
            q,
            lambda,
            robust: rince.is_some(),
            contrast_weight,
            group,
            dropout,
            clip,
            neighbours,
            hops: config.hops(),
            rerank: config.second_stage.is_some_and(|stage| stage.rerank),
            precision,
            epochs,
            patience,
            eval_every,
            valid_users,
            k,
            seed,
            refit,
        }
    }
}
