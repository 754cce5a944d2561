//! A run's settings: what the user asked for, and what that resolves to for given data.

mod filter;

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use crate::backend::Precision;
use crate::backend::{Layout, MAX_CANDIDATES, MAX_DIM, MAX_LAYERS};
use crate::data::Dataset;
use crate::rank::blend::MAX_HOPS;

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
            Self::Filter => "filter",
        }
    }
}

/// Where the settings that are not given come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Fitted to the size of the data, to converge fast
    #[default]
    Auto,
    /// The paper's settings
    Paper,
    /// The most accurate: blends the learned score with a graph filter, by weights fitted on validation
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
    /// The length of a vector, from 1 to 512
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
    /// Adam's epsilon
    #[arg(long, value_name = "X")]
    pub epsilon: Option<f64>,
    /// The weight of the L2 term
    #[arg(long, value_name = "X")]
    pub l2: Option<f64>,
    /// Candidates for each hard negative, from 1 to 1024
    #[arg(long, value_name = "N")]
    pub candidates: Option<usize>,
    /// Three in four samples draw their candidates from this many items near the positive in the graph; 0 is off
    #[arg(long, value_name = "N")]
    pub window: Option<usize>,
    /// The weight of the RINCE term
    #[arg(long, value_name = "X")]
    pub rince_weight: Option<f64>,
    /// RINCE's temperature
    #[arg(long, value_name = "X")]
    pub temperature: Option<f64>,
    /// RINCE's q, up to 1
    #[arg(long, value_name = "X")]
    pub q: Option<f64>,
    /// RINCE's lambda, up to 1
    #[arg(long, value_name = "X")]
    pub lambda: Option<f64>,
    /// Blend the score with a graph filter of this degree, up to 4; 0 is off [default: 3 with --preset best]
    #[arg(long, value_name = "N")]
    pub hops: Option<usize>,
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
    /// The length of a vector, d.
    pub dim: usize,
    /// Propagation layers, L.
    pub layers: usize,
    /// Pairs in a step, B.
    pub batch: usize,
    /// Adam's learning rate.
    pub lr: f64,
    /// Adam's ε.
    pub epsilon: f64,
    /// The weight of the L2 term.
    pub l2: f64,
    /// Candidates for each negative, M.
    pub candidates: usize,
    /// The items near the positive that three in four samples draw from; `None` if all draw from all.
    pub window: Option<usize>,
    /// Whether candidates are mixed with the positive.
    pub mixup: bool,
    /// The weight of the RINCE term, w.
    pub rince_weight: f64,
    /// RINCE's τ.
    pub temperature: f64,
    /// RINCE's q.
    pub q: f64,
    /// RINCE's λ.
    pub lambda: f64,
    /// The degree of the graph filter that the run tries to blend in; `None` if it tries none.
    pub hops: Option<usize>,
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

impl Config {
    /// The form of a layer's rows.
    pub fn layout(&self) -> Layout {
        Layout { dim: self.dim, precision: self.precision }
    }
}

impl Settings {
    /// Checks each value's range, and that it applies to the model.
    pub fn check(&self) -> Result<()> {
        fn within<T: PartialOrd + std::fmt::Debug>(
            flag: &str,
            value: Option<T>,
            range: RangeInclusive<T>,
        ) -> Result<()> {
            let Some(value) = value else { return Ok(()) };
            ensure!(
                range.contains(&value),
                "{flag} must be from {:?} to {:?}, not {value:?}",
                range.start(),
                range.end()
            );
            Ok(())
        }
        within("--dim", self.dim, 1..=MAX_DIM)?;
        within("--layers", self.layers, 0..=MAX_LAYERS)?;
        within("--candidates", self.candidates, 1..=MAX_CANDIDATES)?;
        within("--hops", self.hops, usize::from(self.model == ModelKind::Filter)..=MAX_HOPS)?;
        within("--batch", self.batch, 1..=u32::MAX as usize)?;
        for (flag, count) in [
            ("--epochs", self.epochs),
            ("--patience", self.patience),
            ("--eval-every", self.eval_every),
            ("-k", self.k),
        ] {
            within(flag, count, 1..=1_000_000)?;
        }
        within("--lr", self.lr, 1e-30..=1e30)?;
        within("--epsilon", self.epsilon, 1e-18..=1.0)?;
        within("--l2", self.l2, 0.0..=1e30)?;
        within("--rince-weight", self.rince_weight, 0.0..=1e30)?;
        within("--temperature", self.temperature, 1e-3..=1e3)?;
        within("--q", self.q, 1e-3..=1.0)?;
        within("--lambda", self.lambda, 1e-30..=1.0)?;

        let Some(&flag) = self.for_model(self.model).1.first() else { return Ok(()) };
        let models = <ModelKind as clap::ValueEnum>::value_variants().iter();
        let takers: Vec<_> =
            models.filter(|&&model| !self.for_model(model).1.contains(&flag)).map(|m| m.name()).collect();
        anyhow::bail!("{flag} does not apply to {}; use --model {}", self.model.name(), takers.join(" or "))
    }

    /// These settings for `model`, less the flags that it has no use for, and the names of those flags. A value that
    /// says what the model does anyway, such as one candidate, is kept.
    pub fn for_model(&self, model: ModelKind) -> (Self, Vec<&'static str>) {
        let (mut kept, mut unused) = (Self { model, ..self.clone() }, Vec::new());
        if model == ModelKind::Filter {
            unused.extend(kept.drop_training());
        }
        if model == ModelKind::Lightgcn {
            unused.extend(kept.candidates.take_if(|count| *count != 1).map(|_| "--candidates"));
            unused.extend(kept.window.take_if(|window| *window != 0).map(|_| "--window"));
        }
        if model != ModelKind::Mgcf {
            unused.extend(kept.rince_weight.take_if(|weight| *weight != 0.0).map(|_| "--rince-weight"));
            unused.extend(kept.temperature.take().map(|_| "--temperature"));
            unused.extend(kept.q.take().map(|_| "--q"));
            unused.extend(kept.lambda.take().map(|_| "--lambda"));
        }
        (kept, unused)
    }

    /// Fills in the preset's values for this data.
    pub fn resolve(&self, data: &Dataset) -> Result<Config> {
        self.check()?;
        let items = data.train.occupied_columns().len();
        let rows = (0..data.train.rows()).map(|user| data.train.row(user).len());
        let pairs: usize = rows.filter(|&count| count < items).sum();
        ensure!(!data.train.is_empty(), "there are no training pairs");
        ensure!(pairs > 0, "every user has every item, so there is no negative to learn from");

        // Ranking one user costs about as much as training on items / 2,000 pairs.
        let affordable = (pairs.saturating_mul(2000) / items).clamp(5000, 50_000);
        let valid_users = data.valid.occupied_rows().len().min(affordable);
        let preset = match self.preset {
            Preset::Paper => Defaults::PAPER,
            Preset::Auto | Preset::Best => Defaults::auto(self.model, pairs, items, valid_users),
        };
        let mixup = self.model != ModelKind::Lightgcn;
        let config = Config {
            model: self.model,
            preset: self.preset,
            dim: self.dim.unwrap_or(64),
            layers: self.layers.unwrap_or(3),
            batch: self.batch.unwrap_or(preset.batch).min(pairs),
            lr: self.lr.unwrap_or(preset.lr),
            epsilon: self.epsilon.unwrap_or(preset.epsilon),
            l2: self.l2.unwrap_or(preset.l2),
            candidates: if mixup { self.candidates.unwrap_or(preset.candidates) } else { 1 },
            window: Some(self.window.unwrap_or(preset.window)).filter(|window| mixup && (1..items).contains(window)),
            mixup,
            rince_weight: if self.model == ModelKind::Mgcf { self.rince_weight.unwrap_or(0.001) } else { 0.0 },
            temperature: self.temperature.unwrap_or(0.5),
            q: self.q.unwrap_or(0.5),
            lambda: self.lambda.unwrap_or(0.025),
            hops: self.resolve_hops(data),
            precision: self.precision.unwrap_or(Precision::Mixed),
            epochs: self.epochs.unwrap_or(preset.epochs),
            patience: self.patience.unwrap_or(preset.patience),
            eval_every: self.eval_every.unwrap_or(preset.eval_every),
            valid_users,
            k: self.k.unwrap_or(20),
            seed: self.seed,
            refit: self.refit && valid_users > 0,
        };
        ensure!(
            config.batch * config.candidates.max(4 * (config.layers + 1)) <= i32::MAX as usize,
            "a step would hold more than 2^31 candidates or gradients; lower --batch or --candidates"
        );
        Ok(if self.model == ModelKind::Filter { config.untrained() } else { config })
    }
}

/// The settings in which presets differ.
struct Defaults {
    batch: usize,
    lr: f64,
    epsilon: f64,
    l2: f64,
    candidates: usize,
    window: usize,
    epochs: usize,
    patience: usize,
    eval_every: usize,
}

impl Defaults {
    const PAPER: Self = Self {
        batch: 2048,
        lr: 1e-3,
        epsilon: 1e-8,
        l2: 1e-4,
        candidates: 64,
        window: 0,
        epochs: 1000,
        patience: 10,
        eval_every: 5,
    };

    fn auto(model: ModelKind, pairs: usize, items: usize, valid_users: usize) -> Self {
        // A fixed number of steps keeps an epoch linear in the number of pairs.
        let batch = (pairs / 64).max(1024);
        let uniform = model == ModelKind::Lightgcn;
        Self {
            batch,
            lr: 0.01,
            // The gradient of a mean loss shrinks with the batch, and the starting values with the root of the
            // number of nodes. ε follows, so that it does not swamp the gradient on large data.
            epsilon: 1e-8 * (20_000.0 / batch as f64).powf(1.5).min(1.0),
            l2: if uniform { 1e-4 } else { 1e-3 },
            // Many candidates from a small catalogue are often items that the user would like.
            candidates: (items / 500).clamp(4, 64),
            // In a large one, uniform candidates are nearly all far from the user, and none is hard.
            window: if items > 1 << 16 { 1 << 15 } else { 0 },
            // With nothing to stop on, train for about as long as validation usually chooses.
            epochs: match (valid_users, uniform) {
                (1.., _) => 300,
                (0, false) => 20,
                (0, true) => 100,
            },
            // Fewer users give a noisier score.
            patience: match valid_users {
                10_000.. => 3,
                2000.. => 5,
                _ => 8,
            },
            // Uniform negatives teach several times more slowly.
            eval_every: if uniform { 5 } else { 2 },
        }
    }
}
