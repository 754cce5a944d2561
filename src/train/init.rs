//! The starting values of the ego embeddings and the weights.

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::backend::Form;
use crate::config::{Config, Contrast, ModelKind, Preset};
use crate::data::{Csr, Dataset, NamedPairs};
use crate::model::Model;
use crate::nn::{WeightRow, weight_rows};
use crate::random;
use crate::score::{Blend, Embeddings};

/// The share of an earlier row in a starting one, of which the rest is drawn anew. Rows that are kept whole grow longer
/// with every start, and overfit.
const KEPT: f32 = 0.2;

/// The rows of an earlier model's ego embeddings, by the nodes of new data.
pub struct WarmStart {
    ego: Vec<f32>,
    rows: Vec<Option<u32>>,
    /// Its weights, if it has the same dense layers.
    weights: Option<Vec<f32>>,
    /// What it learned from, and the new data lacks.
    pub inherited: NamedPairs,
    /// The weights of its second stage, if they suit embeddings that are trained like these.
    pub blend: Option<Blend>,
    /// Of its users and of its items: how many are kept, added and lost.
    pub changes: [[usize; 3]; 2],
}

impl WarmStart {
    pub fn new(model: Model, config: &Config, data: &Dataset) -> Result<Self> {
        let (earlier, dim) = (model.config.dim(), config.dim());
        ensure!(earlier == dim, "the earlier model has {earlier} dimensions, so `dim={dim}` cannot start from it");
        ensure!(
            !model.embeddings.ego.is_empty(),
            "a model that was loaded to serve has no ego embeddings to start from"
        );
        let trained = model.trained_pairs();
        let item_counts = trained.column_counts();
        let (users, items) = (&model.users, &model.items);
        let users = data.users.iter().map(|id| users.find(id).filter(|&user| !trained.row(user as usize).is_empty()));
        let items = data.items.iter().map(|id| items.find(id).filter(|&item| item_counts[item as usize] > 0));
        let rows: Vec<_> = users.chain(items.map(|item| item.map(|item| item + model.users.len() as u32))).collect();
        ensure!(rows.iter().any(Option::is_some), "the earlier model knows none of these users and items");
        let (users, items) = rows.split_at(data.users.len());
        let changes =
            [(users, trained.occupied_rows().len()), (items, trained.occupied_columns().len())].map(|(rows, had)| {
                let kept = rows.iter().flatten().count();
                [kept, rows.len() - kept, had - kept]
            });
        drop(trained);
        let is_absent = |(user, item): &(&[u8], &[u8])| {
            data.users
                .find(user)
                .zip(data.items.find(item))
                .is_none_or(|(user, item)| data.train.position(user, item).is_none())
        };
        let inherited = NamedPairs::new(model.learned_pairs()?.iter().filter(is_absent))?;
        let Embeddings { ego, weights, .. } = Arc::unwrap_or_clone(model.embeddings);
        Ok(Self {
            ego,
            rows,
            inherited,
            changes,
            blend: model.blend.filter(|_| (model.config.model, model.config.preset) == (config.model, config.preset)),
            weights: model.config.dense_layers().eq(config.dense_layers()).then_some(weights),
        })
    }

    /// What happens to the earlier model's users and items, in words.
    pub fn account(&self) -> String {
        let [users, items] = self.changes.map(|[kept, added, lost]| format!("{kept} kept, {added} added, {lost} lost"));
        format!("against the earlier model, users: {users}; items: {items}")
    }

    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&self.ego))
    }
}

/// Writes a node's starting row: in part the earlier model's if it has one, and otherwise Xavier-uniform, with the users
/// and the items as two matrices. For GTN and the in-batch term it is normal, with a deviation of 0.1.
pub fn embeddings<'a>(
    config: &Config,
    pairs: &Csr,
    earlier: Option<&'a WarmStart>,
) -> impl Fn(u32, &mut [f32]) + Sync + 'a {
    let counts = [pairs.occupied_rows().len(), pairs.occupied_columns().len()];
    let bounds = counts.map(|count| (6.0 / (count + config.dim()) as f32).sqrt());
    let (key, users) = (random::derive(config.seed, 0), pairs.rows());
    // A loss on cosines turns a row by the step over its length, which at Xavier's scale would be all noise.
    let normal = config.model == ModelKind::Gtn || matches!(config.contrast, Contrast::InBatch(_));
    let kept = if config.preset == Preset::Paper { 1.0 } else { KEPT };
    move |node, row| {
        let (key, bound) = (random::derive(key, node.into()), bounds[usize::from(node as usize >= users)]);
        for (value, column) in row.iter_mut().zip(0..) {
            *value = if normal { 0.1 * gaussian(key, column) } else { bound * (2.0 * random::unit(key, column) - 1.0) };
        }
        if let Some(earlier) = earlier
            && let Some(found) = earlier.rows[node as usize]
        {
            let old = &earlier.ego[found as usize * row.len()..];
            row.iter_mut().zip(old).for_each(|(value, old)| *value = kept * old + (1.0 - kept) * *value);
        }
    }
}

/// The Box-Muller transform of two draws.
fn gaussian(key: u64, index: u32) -> f32 {
    let (radius, turn) = (1.0 - random::unit(key, 2 * index), random::unit(key, 2 * index + 1));
    (-2.0 * radius.ln()).sqrt() * (std::f32::consts::TAU * turn).cos()
}

/// The starting weights: the earlier model's, or Xavier-uniform. NGCF's matrices and biases are each drawn on their own,
/// and PinSage's biases are zero.
pub fn weights(config: &Config, earlier: Option<&WarmStart>) -> Vec<f32> {
    if let Some(weights) = earlier.and_then(|earlier| earlier.weights.clone()) {
        return weights;
    }
    let (key, dim) = (random::derive(config.seed, 3), config.dim());
    let bound = |row: &WeightRow| match (row.form, row.bias) {
        (Form::Gated, true) => (6.0 / (1 + dim) as f32).sqrt(),
        (_, true) => 0.0,
        (Form::Pair, false) => (6.0 / (3 * dim) as f32).sqrt(),
        (_, false) => (6.0 / (2 * dim) as f32).sqrt(),
    };
    let bounds = weight_rows(config).into_iter().flat_map(|row| std::iter::repeat_n(bound(&row), dim));
    bounds.zip(0..).map(|(bound, at)| bound * (2.0 * random::unit(key, at) - 1.0)).collect()
}
