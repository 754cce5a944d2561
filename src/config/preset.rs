//! Filling in what was not asked for.

use anyhow::{Context, Result, ensure};

use super::record::{RINCE, Record};
use super::{Config, Draw, FEWEST_USERS, ModelKind, Precision, Preset, Settings};
use crate::data::{Csr, Dataset, Timing};
use crate::error::Invalid;

/// With this many pairs, in all and for each user, a short schedule of long steps serves a second stage about as well
/// as a long one. Smaller or sparser data stops early anyway, and would lose about 1%.
const LARGE: [usize; 2] = [500_000, 16];

impl Settings {
    /// The same settings for a study, which scores embeddings alone unless it is asked for more.
    pub fn as_in_papers(&self) -> Self {
        let plain =
            self.model.trains() && self.preset == Preset::Auto && self.hops.is_none() && self.rerank != Some(true);
        Self { blend: self.blend.or(plain.then_some(false)), ..self.clone() }
    }

    /// The hops of the second stage, if there is one.
    pub(super) fn resolve_hops(&self) -> Option<usize> {
        let usual = match self.preset {
            Preset::Best if !self.model.is_baseline() => 3,
            _ if self.model.trains() => 2,
            _ => 1,
        };
        let blends = self.hops.map_or(self.preset != Preset::Paper || !self.model.trains(), |hops| hops > 0);
        self.blend.unwrap_or(blends).then(|| self.hops.unwrap_or(usual))
    }

    /// Fills in the preset's values for this data.
    pub fn resolve(&self, data: &Dataset) -> Result<Config> {
        self.check()?;
        let items = data.train.occupied_columns().len();
        ensure!(!data.train.is_empty(), "there are no training pairs");
        let pairs = with_negative(&data.train);
        // Trends are of the latest period, so embeddings that have not seen it would be of no use beside them.
        let has_trends = matches!(data.evidence.timing, Timing::Cutoff { .. });
        let refit = self.refit || has_trends && self.resolve_hops().is_some();
        // A refit has more pairs, and so can have fewer with a negative.
        let fewest = if refit { pairs.min(with_negative(&data.train.union(&data.valid))) } else { pairs };
        let learns = fewest > 0 || !self.model.trains();
        ensure!(learns, "every user has every item, so there is no negative to learn from, and nothing to recommend");

        // Ranking one user costs about as much as training on items / 2,000 pairs.
        let affordable = (pairs.saturating_mul(2000) / items).clamp(5000, 50_000);
        let valid_users = data.valid.occupied_rows().len().min(affordable);
        let (model, hops) = (self.model, self.resolve_hops());
        let repeats = data.evidence.rules.repeats;
        ensure!(model != ModelKind::Trending || has_trends, "trending needs a column of times, and `split_by=cutoff`");
        ensure!(
            model != ModelKind::BuyAgain || repeats,
            Invalid("buy-again lists what users have had, so it needs `repeats`".into())
        );
        // The in-batch term's embeddings rank well only in a fitted blend. Without one, `best` trains as `auto` does.
        let unfitted = self.preset == Preset::Best && (hops.is_none() || valid_users < FEWEST_USERS);
        let training = Self { preset: if unfitted { Preset::Auto } else { self.preset }, ..self.clone() };
        let fits = self.rerank != Some(true) || valid_users > 0;
        ensure!(fits, Invalid("`rerank` is fitted on validation pairs, and there are none".into()));
        let plain = Self { rerank: None, ..training.clone() };
        plain.check().context("without validation to fit a blend on, `preset=best` trains as `preset=auto` does")?;
        let (mixup, contrast) = (training.mixes(), training.has_contrast());
        let is_large = pairs >= LARGE[0].max(LARGE[1] * data.train.occupied_rows().len());
        let is_short = |epochs: usize| is_large && self.epochs.is_none_or(|asked| asked <= epochs);
        let preset = match training.preset {
            Preset::Paper => Defaults::paper(model),
            Preset::Best if contrast && model.is_light() => {
                let best = Defaults::best(model, [pairs, items, valid_users]);
                let short =
                    Defaults { layers: 3, group: 256, lr: 0.045, decay: 0.91, epochs: 20, eval_every: 4, ..best };
                if is_short(short.epochs) { short } else { best }
            }
            Preset::Auto | Preset::Best => {
                let auto = Defaults::auto(model, mixup, contrast, [pairs, items, valid_users]);
                let (long, staged) = (auto.before_second_stage(pairs), hops.is_some() && mixup && model.is_light());
                let short = Defaults { lr: 0.03, decay: 0.87, epochs: 10, ..long };
                match staged {
                    true if is_short(short.epochs) => short,
                    true => long,
                    false => auto,
                }
            }
        };
        // NGCF's directions differ so little that rounding them to 16 bits changes which candidate is the hardest.
        let selects_in_f32 = model == ModelKind::Ngcf && mixup;
        let record = Record {
            model,
            preset: self.preset,
            dim: self.dim.unwrap_or(preset.dim),
            layers: self.layers.unwrap_or(preset.layers),
            batch: self.batch.unwrap_or(preset.batch).min(fewest),
            lr: self.lr.unwrap_or(preset.lr),
            decay: self.decay.unwrap_or(preset.decay),
            epsilon: self.epsilon.unwrap_or(preset.epsilon),
            l2: self.l2.unwrap_or(preset.l2),
            draw: self.draw.unwrap_or(preset.draw),
            candidates: self.candidates.unwrap_or(preset.candidates),
            window: Some(self.window.unwrap_or(preset.window)).filter(|window| (1..items).contains(window)),
            mixup,
            rince_weight: self.rince_weight.unwrap_or(RINCE.weight),
            temperature: self.temperature.unwrap_or(if contrast { preset.temperature } else { RINCE.temperature }),
            q: self.q.unwrap_or(RINCE.q),
            lambda: self.lambda.unwrap_or(RINCE.lambda),
            robust: contrast && self.q.is_some(),
            contrast_weight: if contrast { self.contrast_weight.unwrap_or(preset.contrast_weight) } else { 0.0 },
            group: self.group.unwrap_or(preset.group),
            dropout: self.dropout.unwrap_or(0.1),
            clip: self.clip.unwrap_or(4.0),
            neighbours: self.neighbours.unwrap_or(preset.neighbours),
            hops,
            rerank: valid_users > 0 && self.rerank.unwrap_or(self.preset == Preset::Best || self.hops.is_some()),
            precision: self.precision.unwrap_or(if selects_in_f32 { Precision::F32 } else { Precision::Mixed }),
            epochs: self.epochs.unwrap_or(preset.epochs),
            patience: self.patience.unwrap_or(preset.patience),
            eval_every: self.eval_every.unwrap_or(preset.eval_every),
            valid_users,
            k: self.k.unwrap_or(20),
            seed: self.seed,
            refit: refit && valid_users > 0,
        };
        if !model.trains() {
            return Ok(Record { epochs: 0, batch: 0, lr: 0.0, l2: 0.0, mixup: false, rerank: false, ..record }.into());
        }
        let config = Config::from(record);
        ensure!(
            config.optimizer.batch * config.negatives.candidates().max(4 * (config.layers() + 1)) <= i32::MAX as usize,
            "a step would hold more than 2^31 candidates or gradients; lower `batch` or `candidates`"
        );
        ensure!(
            config.edges(data.users.len() + data.items.len(), data.train.len() + data.valid.len()) <= u32::MAX as usize,
            "the graph of {} would have more than 2^32 edges; drop rare ids, or for pinsage lower `neighbours`",
            model.name()
        );
        Ok(config)
    }
}

/// The pairs of users who lack some item.
pub(crate) fn with_negative(pairs: &Csr) -> usize {
    let items = pairs.occupied_columns().len();
    (0..pairs.rows()).map(|user| pairs.row(user).len()).filter(|&count| count < items).sum()
}

/// The settings in which presets differ.
#[derive(Clone, Copy)]
struct Defaults {
    dim: usize,
    layers: usize,
    batch: usize,
    lr: f64,
    decay: f64,
    epsilon: f64,
    l2: f64,
    draw: Draw,
    candidates: usize,
    window: usize,
    contrast_weight: f64,
    temperature: f64,
    group: usize,
    neighbours: usize,
    epochs: usize,
    patience: usize,
    eval_every: usize,
}

impl Defaults {
    fn paper(model: ModelKind) -> Self {
        let usual = Self {
            dim: 64,
            layers: 3,
            batch: 2048,
            lr: 1e-3,
            decay: 1.0,
            epsilon: 1e-8,
            l2: 1e-4,
            draw: Draw::Pairs,
            candidates: 64,
            window: 0,
            contrast_weight: 0.1,
            temperature: 0.2,
            group: 2048,
            neighbours: 50,
            epochs: 1000,
            patience: 10,
            eval_every: 5,
        };
        match model {
            ModelKind::Ngcf => Self { batch: 1024, lr: 1e-4, ..usual },
            ModelKind::Pinsage => Self { layers: 2, ..usual },
            ModelKind::Gtn => Self { dim: 256, draw: Draw::Users, ..usual },
            _ => usual,
        }
    }

    fn auto(model: ModelKind, mixup: bool, contrast: bool, [pairs, items, valid_users]: [usize; 3]) -> Self {
        // One uniform negative teaches several times more slowly than many, so it takes more samples a step.
        let slow = !mixup && !contrast;
        // A fixed number of steps keeps an epoch linear in the number of pairs.
        let batch = (pairs / if slow { 16 } else { 64 }).max(1024);
        let usual = Self {
            dim: 64,
            batch,
            lr: 0.01,
            // The gradient of a mean loss shrinks with the batch, and the starting values with the root of the
            // number of nodes. ε follows, so that it does not swamp the gradient on large data.
            epsilon: 1e-8 * (20_000.0 / batch as f64).powf(1.5).min(1.0),
            l2: if mixup { 1e-3 } else { 1e-4 },
            draw: Draw::Pairs,
            // Many candidates from a small catalogue are often items that the user would like.
            candidates: (items / 500).clamp(4, 64),
            // In a large one, uniform candidates are nearly all far from the user, and none is hard.
            window: if items > 1 << 16 { 1 << 15 } else { 0 },
            // For the same reason, a small catalogue's nodes should be pushed apart less.
            contrast_weight: (items as f64 / 300_000.0).clamp(0.005, 0.1),
            group: 512,
            neighbours: 10,
            // With nothing to stop on, train for about as long as validation usually chooses.
            epochs: if valid_users > 0 || slow { 300 } else { 20 },
            // Fewer users give a noisier score.
            patience: match valid_users {
                10_000.. => 3,
                2000.. => 5,
                _ => 8,
            },
            eval_every: if slow { 10 } else { 2 },
            ..Self::paper(model)
        };
        let l2 = |factor: f64, least, most| (factor / pairs as f64).clamp(least, most);
        match (model, slow) {
            // The negative is nearly the positive, so the gradients are small, and a strong L2 term would swamp them.
            (ModelKind::Ngcf, false) => {
                let lr = (150.0 / pairs as f64).clamp(0.001, 0.004);
                Self {
                    lr,
                    l2: l2(1e8 / pairs as f64, 1e-4, 1e-2),
                    epochs: if valid_users > 0 { 200 } else { 40 },
                    eval_every: 5,
                    ..usual
                }
            }
            // Here a node's ego embedding is a whole part of its final one, and overfits unless it stays short.
            (ModelKind::Ngcf, true) => {
                Self { lr: 0.004, decay: 0.995, l2: l2(700.0, 5e-3, 1e-2), epochs: 400, eval_every: 25, ..usual }
            }
            (ModelKind::Pinsage, _) => {
                Self { lr: 0.004, decay: 0.99, l2: l2(700.0, 1e-3, 1e-2), epochs: usual.epochs.min(200), ..usual }
            }
            // Short steps end higher, but validation stays flat for their first ten epochs or so.
            (ModelKind::Sgl, _) => {
                let batch = (pairs / 256).max(1024);
                let (lr, group) =
                    ((0.5 * batch as f64 / pairs as f64).clamp(0.002, 0.01), (batch / 2).clamp(512, 2048));
                Self { batch, lr, group, patience: 8, epochs: usual.epochs.max(26), ..usual }
            }
            // Long steps leave noise in the embeddings, which shorter ones then take out. On small data they also overfit.
            (ModelKind::Gtn, true) => {
                Self { lr: 0.04, decay: 0.99, l2: l2(70.0, 1e-4, 2e-3), draw: Draw::Users, ..usual }
            }
            (_, true) => {
                let (l2, patience) = (l2(70.0, 2e-4, 2e-3), usual.patience.max(4));
                Self { lr: 0.015, decay: 0.995, l2, epochs: 600, eval_every: 20, patience, ..usual }
            }
            (_, false) => usual,
        }
    }

    /// The second stage makes up for the last few percent of the embeddings, which on small data take most of the epochs.
    fn before_second_stage(self, pairs: usize) -> Self {
        let steps = (pairs / self.batch).max(1);
        Self {
            epochs: self.epochs.min(1536 / steps.min(64)),
            patience: if steps < 32 { self.patience } else { 3 },
            ..self
        }
    }

    fn best(model: ModelKind, counts: [usize; 3]) -> Self {
        Self {
            dim: 128,
            layers: 4,
            lr: 0.03,
            decay: 0.95,
            l2: 3e-3,
            contrast_weight: 0.3,
            temperature: 0.15,
            epochs: 36,
            eval_every: 6,
            ..Self::auto(model, false, true, counts)
        }
    }
}
