//! The weights of a second stage.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::config::MAX_HOPS;
use crate::score::Reranker;

/// The weight of each term in a blended score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The factor of the usual penalty in the item regression, where that was chosen on validation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ease_strength: Option<f32>,
    /// The items from which a walk on the graph takes its next hop, if not the usual 64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beam: Option<usize>,
    /// Of the other terms, by the names in `docs/second-stage.md`.
    #[serde(flatten)]
    pub others: BTreeMap<String, f32>,
}

impl Blend {
    /// The filter that needs neither training nor validation: one hop.
    pub fn one_hop() -> Self {
        Self { hops: vec![1.0], ..Self::default() }
    }

    /// A blend with these weights.
    pub fn of<'a>(weights: impl IntoIterator<Item = (&'a str, f32)>) -> Self {
        let mut blend = Self::default();
        weights.into_iter().for_each(|(name, weight)| blend.set(name, weight));
        blend
    }

    /// Gives one term a weight.
    pub fn set(&mut self, name: &str, weight: f32) {
        match (name, (1..=MAX_HOPS).find(|hop| name == format!("hop {hop}"))) {
            (_, Some(hop)) => {
                self.hops.resize(self.hops.len().max(hop), 0.0);
                self.hops[hop - 1] = weight;
            }
            ("user", _) => self.user = weight,
            ("history", _) => self.history = weight,
            ("length", _) => self.length = weight,
            ("degree", _) => self.degree = weight,
            ("neighbours", _) => self.neighbours = Some(weight),
            _ => _ = self.others.insert(name.into(), weight),
        }
    }

    /// Each term's name and weight.
    pub fn terms(&self) -> impl Iterator<Item = (String, f32)> {
        let Self { user, history, length, degree, neighbours, .. } = *self;
        let first = ["user", "history", "length", "degree", "neighbours"].map(String::from).into_iter();
        let hops = (1..).map(|hop| format!("hop {hop}")).zip(self.hops.iter().copied());
        first.zip([user, history, length, degree, neighbours.unwrap_or(0.0)]).chain(hops).chain(self.others.clone())
    }

    /// Whether a term whose name starts with one of these words has a weight.
    pub(crate) fn uses(&self, words: &[&str]) -> bool {
        self.terms().any(|(name, weight)| weight != 0.0 && words.iter().any(|word| name.starts_with(word)))
    }

    /// Whether it can be scored with: it has a term, and no weight could make a score overflow.
    pub fn is_sound(&self) -> bool {
        let bounded = self.beam < Some(1 << 16)
            && self.hops.len() <= MAX_HOPS
            && self.terms().all(|(_, weight)| weight.abs() < 1e9);
        bounded && self.uses(&[""]) && self.reranker.as_ref().is_none_or(Reranker::is_sound)
    }
}

impl fmt::Display for Blend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let used = self.terms().filter(|(_, weight)| *weight != 0.0);
        f.write_str(&used.map(|(name, weight)| format!("{name} {weight:.3}")).collect::<Vec<_>>().join(", "))
    }
}
