//! What scores are made from: the training pairs, the embeddings, and what a second stage adds.

use std::sync::Arc;

use anyhow::{Result, ensure};
use nalgebra::DVectorView;
use rayon::prelude::*;

use super::past::{History, Past};
use super::resident::in_range;
use super::{Tables, gather};
use crate::backend::cpu::directions::Directions;
use crate::config::Config;
use crate::data::{Csr, Events};
use crate::error::NotFinite;

/// What a model learned, in rows. A user or item without a training pair has zeros, and what a model lacks is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Embeddings {
    /// The trained E⁰, in rows of [`Config::dim`]: users, and then items.
    pub ego: Vec<f32>,
    /// The dense layers' weights, in rows of the same length. Only NGCF and PinSage have any.
    pub weights: Vec<f32>,
    /// The final embeddings of the users, in rows of [`Config::width`].
    pub users: Vec<f32>,
    /// Those of the items. The learned score is the dot product of a user's and an item's.
    pub items: Vec<f32>,
    /// One row for each item. Their sum over a user's n items, divided by √n, is the part of that user's embedding
    /// that comes from the graph, which is all that a user who was never trained on can have. NGCF and
    /// PinSage have none.
    pub history: Vec<f32>,
}

/// Pairs, and the embeddings that were trained on them. A clone shares both.
#[derive(Clone)]
pub struct EmbeddedGraph {
    /// How it was trained.
    pub config: Config,
    /// The pairs, as users × items.
    pub pairs: Arc<Csr>,
    /// The embeddings.
    pub embeddings: Arc<Embeddings>,
    /// What histories are drawn from. It may be ahead of the pairs.
    pub past: Arc<Past>,
    /// What a second stage has worked out from the pairs.
    pub tables: Arc<Tables>,
}

/// Whom lists are for.
#[derive(Clone, Copy)]
pub enum Who<'a> {
    /// Users of the model.
    Users(&'a [u32]),
    /// For each row, someone who has its events, beside those of the user of the model that they may be.
    Histories(&'a Events, &'a [Option<u32>]),
}

/// One of those.
pub struct Query {
    /// The user of the model.
    pub user: Option<u32>,
    /// What they have.
    pub history: History,
    /// Their embedding.
    pub embedding: Vec<f32>,
    /// The embedding of their history alone.
    pub of_history: Vec<f32>,
}

impl EmbeddedGraph {
    /// A graph with no more evidence than its pairs.
    pub fn new(config: Config, pairs: Arc<Csr>, embeddings: Arc<Embeddings>) -> Self {
        Self { config, past: Past::of_pairs(pairs.clone()).into(), pairs, embeddings, tables: Arc::default() }
    }

    /// The items that can be listed.
    pub fn listable(&self) -> Vec<u32> {
        self.tables.listable(&self.past.pairs)
    }

    /// The width of an embedding; zero if nothing was learned.
    pub fn dim(&self) -> usize {
        self.embeddings.items.len() / self.pairs.columns().max(1)
    }

    /// The history and the embeddings of each of `who`.
    pub(crate) fn queries(&self, who: Who<'_>) -> Vec<Query> {
        let query = |user: Option<u32>, added| {
            let history = self.past.history(user, added);
            let of_history = self.history_embedding(&history.items);
            let trained = user.map_or(&[][..], |user| self.pairs.row(user as usize));
            let mut embedding = of_history.clone();
            if !trained.is_empty() {
                embedding = gather(&self.embeddings.users, self.dim(), user.as_slice());
                if trained != history.items {
                    let changes = of_history.iter().zip(self.history_embedding(trained)).map(|(now, then)| now - then);
                    embedding.iter_mut().zip(changes).for_each(|(value, change)| *value += change);
                }
            }
            Query { user, history, embedding, of_history }
        };
        match who {
            Who::Users(users) => users.par_iter().map(|&user| query(Some(user), &[])).collect(),
            Who::Histories(events, users) => {
                users.par_iter().enumerate().map(|(row, &user)| query(user, events.of(row))).collect()
            }
        }
    }

    /// The embedding of each of `who`.
    pub(crate) fn query_embeddings(&self, who: Who<'_>) -> Result<Vec<f32>> {
        if let Who::Users(users) = who {
            return Ok(gather(&self.embeddings.users, self.dim(), users));
        }
        self.ensure_additive("it cannot recommend from a history")?;
        Ok(self.queries(who).into_iter().flat_map(|query| query.embedding).collect())
    }

    /// The embedding of an item.
    pub(crate) fn item(&self, item: u32) -> &[f32] {
        &self.embeddings.items[item as usize * self.dim()..][..self.dim()]
    }

    /// The direction and length of each item's embedding.
    pub(crate) fn directions(&self) -> Result<Directions> {
        ensure!(in_range(&self.embeddings.items) && in_range(&self.embeddings.history), NotFinite);
        Ok(Directions::new(&self.embeddings.items, self.dim(), length))
    }

    /// Fails, with this consequence, if the model has embeddings that no sum over a history gives.
    pub(crate) fn ensure_additive(&self, consequence: &str) -> Result<()> {
        let model = self.config.model.name();
        ensure!(
            self.embeddings.history.len() == self.embeddings.items.len(),
            "in {model}, a user's embedding is not a sum over their items, so {consequence}"
        );
        Ok(())
    }

    /// The sum of a history's rows over the root of their number; zeros if the model has no such rows.
    fn history_embedding(&self, items: &[u32]) -> Vec<f32> {
        let (dim, scale) = (self.dim(), (items.len() as f32).sqrt().recip());
        let mut embedding = vec![0.0; dim];
        for &item in items.iter().filter(|_| !self.embeddings.history.is_empty()) {
            add_scaled(&mut embedding, scale, &self.embeddings.history[item as usize * dim..][..dim]);
        }
        embedding
    }
}

pub(crate) fn add_scaled(sum: &mut [f32], factor: f32, values: &[f32]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// An embedding's length, but never so small that it cannot be divided by.
pub(crate) fn length(vector: &[f32]) -> f32 {
    (vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32).max(f32::MIN_POSITIVE)
}

/// Divides an embedding by its length, which it returns. Zeros stay zeros.
pub(crate) fn normalize(vector: &mut [f32]) -> f32 {
    let length = length(vector);
    vector.iter_mut().for_each(|value| *value /= length);
    length
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    DVectorView::from(a).dot(&DVectorView::from(b))
}
