//! What scores are made from: the training pairs and the embeddings.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, ensure};
use nalgebra::DVectorView;
use rayon::prelude::*;

use super::gather;
use crate::config::Config;
use crate::data::Csr;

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
}

/// Whom lists are for.
#[derive(Clone, Copy)]
pub enum Who<'a> {
    /// Users of the model.
    Users(&'a [u32]),
    /// For each row, someone who has its items.
    Histories(&'a Csr),
}

impl EmbeddedGraph {
    /// The width of an embedding; zero if nothing was learned.
    pub fn dim(&self) -> usize {
        self.embeddings.items.len() / self.pairs.columns().max(1)
    }

    /// The items that each of `who` has.
    pub(crate) fn histories<'w>(&self, who: Who<'w>) -> Cow<'w, Csr> {
        match who {
            Who::Users(users) => Cow::Owned(Csr::united_rows(&[&self.pairs], users)),
            Who::Histories(histories) => Cow::Borrowed(histories),
        }
    }

    /// The embedding of each of `who`.
    pub(crate) fn query_embeddings(&self, who: Who<'_>) -> Result<Vec<f32>> {
        match who {
            Who::Users(users) => Ok(gather(&self.embeddings.users, self.dim(), users)),
            Who::Histories(histories) => {
                self.ensure_additive("it cannot recommend from a history")?;
                Ok(self.history_embeddings(histories))
            }
        }
    }

    /// Fails, with this consequence, if the model embeddings that no sum over a history gives.
    pub(crate) fn ensure_additive(&self, consequence: &str) -> Result<()> {
        let model = self.config.model.name();
        ensure!(
            self.embeddings.history.len() == self.embeddings.items.len(),
            "in {model}, a user's embedding is not a sum over their items, so {consequence}"
        );
        Ok(())
    }

    /// The sum of each history's rows over the root of their number; zeros if the model has no such rows.
    pub(crate) fn history_embeddings(&self, histories: &Csr) -> Vec<f32> {
        let dim = self.dim();
        let mut vectors = vec![0.0; histories.rows() * dim];
        if !self.embeddings.history.is_empty() {
            vectors.par_chunks_mut(dim).enumerate().for_each(|(row, vector)| {
                let scale = (histories.row(row).len() as f32).sqrt().recip();
                for &item in histories.row(row) {
                    let given = &self.embeddings.history[item as usize * dim..][..dim];
                    vector.iter_mut().zip(given).for_each(|(sum, value)| *sum += scale * value);
                }
            });
        }
        vectors
    }
}

/// An embedding's length, but never so small that it cannot be divided by.
pub(crate) fn length(vector: &[f32]) -> f32 {
    (vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32).max(f32::MIN_POSITIVE)
}

/// Divides a embedding by its length, which it returns. Zeros stay zeros.
pub(crate) fn normalize(vector: &mut [f32]) -> f32 {
    let length = length(vector);
    vector.iter_mut().for_each(|value| *value /= length);
    length
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    DVectorView::from(a).dot(&DVectorView::from(b))
}
