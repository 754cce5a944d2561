//! A score that joins the learned embeddings with a filter over the user's own history. `docs/best.md` defines it.

mod blender;
mod filter;

use std::fmt;

pub(crate) use blender::{Blender, Scored};
pub(crate) use filter::{Among, bytes};
use serde::{Deserialize, Serialize};

use super::Reranker;
use crate::config::MAX_HOPS;

/// The terms that come before the hops.
pub(crate) const NAMES: [&str; 5] = ["user", "history", "length", "degree", "neighbours"];

/// The weight of each term in a blended score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blend {
    /// Of the cosine of the user's embedding and the item's.
    pub user: f32,
    /// Of the cosine of the history's embedding and the item's.
    pub history: f32,
    /// Of the logarithm of the length of the item's embedding.
    pub length: f32,
    /// Of the logarithm of the item's number of training pairs.
    pub degree: f32,
    /// Of the term that favours the users who share most with the history. It also sets the scale of the hops;
    /// without it they are not scaled.
    pub neighbours: Option<f32>,
    /// Of the walks from the history, by way of a user, to an item: of one such hop, of two, and so on.
    pub hops: Vec<f32>,
    /// What reorders each user's best items, if anything does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reranker: Option<Reranker>,
}

impl Blend {
    /// The filter that needs neither training nor validation: one hop.
    pub fn one_hop() -> Self {
        Self { hops: vec![1.0], ..Self::default() }
    }

    /// Weights for learned embeddings when there is no validation. The right weights of the hops depend on the
    /// density of the data, so it has none.
    pub fn fixed() -> Self {
        Self { user: 3.0, history: 1.5, length: 0.7, degree: 0.4, neighbours: Some(2.0), ..Self::default() }
    }

    /// Each term's name and weight.
    pub fn terms(&self) -> impl Iterator<Item = (String, f32)> {
        let hops = (1..).map(|hop| format!("hop {hop}"));
        NAMES.map(String::from).into_iter().chain(hops).zip(self.weights())
    }

    /// Whether it can be scored with: it has a term from the graph, and no weight could make a score overflow.
    pub fn is_sound(&self) -> bool {
        let (terms, reranks) = (self.graph_weights().len(), self.reranker.as_ref().is_none_or(Reranker::is_sound));
        terms > 0 && reranks && self.hops.len() <= MAX_HOPS && self.weights().all(|weight| weight.abs() < 1e9)
    }

    fn weights(&self) -> impl Iterator<Item = f32> {
        let Self { user, history, length, degree, neighbours, .. } = *self;
        [user, history, length, degree, neighbours.unwrap_or(0.0)].into_iter().chain(self.hops.iter().copied())
    }

    /// The weights of the terms that a walk computes, in its order.
    pub(crate) fn graph_weights(&self) -> Vec<f32> {
        self.neighbours.iter().chain(&self.hops).copied().collect()
    }
}

impl fmt::Display for Blend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let used = self.terms().filter(|(_, weight)| *weight != 0.0);
        f.write_str(&used.map(|(name, weight)| format!("{name} {weight:.3}")).collect::<Vec<_>>().join(", "))
    }
}
