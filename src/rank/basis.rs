//! What scores are made from: the training pairs and the learned vectors.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use nalgebra::DVectorView;
use rayon::prelude::*;

use super::gather;
use crate::config::Config;
use crate::data::Csr;

/// A model's arrays, as [`Model`](crate::store::Model) describes them. Those that it lacks are empty.
#[derive(Clone)]
pub struct Basis<'a> {
    /// How it was trained.
    pub config: &'a Config,
    /// The pairs that it trained on.
    pub trained: Cow<'a, Csr>,
    /// A row for each user.
    pub users: &'a [f32],
    /// A row for each item.
    pub items: &'a [f32],
    /// A row for each item: what it gives to the vector of someone who has it.
    pub history: &'a [f32],
}

/// Whom lists are for.
#[derive(Clone, Copy)]
pub enum Who<'a> {
    /// Users of the model.
    Users(&'a [u32]),
    /// For each row, someone who has its items.
    Histories(&'a Csr),
}

impl Basis<'_> {
    /// The width of a vector; zero if nothing was learned.
    pub fn dim(&self) -> usize {
        self.items.len() / self.trained.columns().max(1)
    }

    /// The items that each of `who` has.
    pub(super) fn histories<'w>(&self, who: Who<'w>) -> Cow<'w, Csr> {
        match who {
            Who::Users(users) => Cow::Owned(Csr::united_rows(&[&self.trained], users)),
            Who::Histories(histories) => Cow::Borrowed(histories),
        }
    }

    /// The vector of each of `who`.
    pub(super) fn vectors(&self, who: Who<'_>) -> Result<Vec<f32>> {
        match who {
            Who::Users(users) => Ok(gather(self.users, self.dim(), users)),
            Who::Histories(histories) => {
                self.ensure_additive("it cannot recommend from a history")?;
                Ok(self.history_vectors(histories))
            }
        }
    }

    /// Fails, with this consequence, if the model learned vectors that no sum over a history gives.
    pub(super) fn ensure_additive(&self, consequence: &str) -> Result<()> {
        let model = self.config.model.name();
        ensure!(
            self.history.len() == self.items.len(),
            "in {model}, a user's vector is not a sum over their items, so {consequence}"
        );
        Ok(())
    }

    /// The sum of each history's rows over the root of their number; zeros if the model has no such rows.
    pub(super) fn history_vectors(&self, histories: &Csr) -> Vec<f32> {
        let dim = self.dim();
        let mut vectors = vec![0.0; histories.rows() * dim];
        if !self.history.is_empty() {
            vectors.par_chunks_mut(dim).enumerate().for_each(|(row, vector)| {
                let scale = (histories.row(row).len() as f32).sqrt().recip();
                for &item in histories.row(row) {
                    let given = &self.history[item as usize * dim..][..dim];
                    vector.iter_mut().zip(given).for_each(|(sum, value)| *sum += scale * value);
                }
            });
        }
        vectors
    }
}

/// A vector's length, but never so small that it cannot be divided by.
pub(super) fn length(vector: &[f32]) -> f32 {
    (vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32).max(f32::MIN_POSITIVE)
}

/// Divides a vector by its length, which it returns. Zeros stay zeros.
pub(crate) fn normalize(vector: &mut [f32]) -> f32 {
    let length = length(vector);
    vector.iter_mut().for_each(|value| *value /= length);
    length
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    DVectorView::from(a).dot(&DVectorView::from(b))
}
