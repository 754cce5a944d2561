//! What is stored: a trained [`Model`], and its file.

mod evidence;
mod file;

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::data::{Csr, Dataset, Evidence, Ids, NamedPairs, Report, Timing};
use crate::score::{Blend, EmbeddedGraph, Embeddings, Past, Tables};

/// A trained model, with all that serving needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// How it was trained.
    pub config: Config,
    /// What it learned. A clone of the model shares them.
    pub embeddings: Arc<Embeddings>,
    /// The weights of its score; `None` if that is the dot product of a user's embedding and an item's.
    pub blend: Option<Blend>,
    /// The users' ids.
    pub users: Ids,
    /// The items' ids.
    pub items: Ids,
    /// The training pairs.
    pub train: Csr,
    /// The validation pairs; it trained on them too if `config.refit`.
    pub valid: Csr,
    /// The test pairs.
    pub test: Csr,
    /// The pairs of rows that a filter dropped. Lists leave them out too.
    pub seen: NamedPairs,
    /// Pairs that an earlier model in its line trained on, and it did not. No score may rest on them.
    pub inherited: NamedPairs,
    /// The times, weights and catalogue, and the rules by which they were read.
    pub evidence: Arc<Evidence>,
    /// What its second stage has worked out from the pairs that it trained on.
    pub tables: Arc<Tables>,
    /// The epochs that its last full training took.
    pub epochs: usize,
}

impl From<&Model> for Arc<Model> {
    /// Copies the ids and the pairs.
    fn from(model: &Model) -> Self {
        Self::new(model.clone())
    }
}

impl Model {
    /// The pairs that it trained on.
    pub fn trained_pairs(&self) -> Cow<'_, Csr> {
        if self.config.refit { Cow::Owned(self.train.union(&self.valid)) } else { Cow::Borrowed(&self.train) }
    }

    /// All pairs that have shaped its embeddings.
    pub fn learned_pairs(&self) -> Result<NamedPairs> {
        let own = NamedPairs {
            users: self.users.clone(),
            items: self.items.clone(),
            pairs: self.trained_pairs().into_owned(),
        };
        if self.inherited.pairs.is_empty() { Ok(own) } else { NamedPairs::new(own.iter().chain(self.inherited.iter())) }
    }

    /// The parts that histories are drawn from. Where validation comes before the test in time, a second stage
    /// knows it, even if the model did not train on it.
    fn known_parts(&self) -> Vec<&Csr> {
        let is_past = self.config.refit || self.blend.is_some() && self.evidence.timing != Timing::None;
        if is_past && !self.valid.is_empty() { vec![&self.train, &self.valid] } else { vec![&self.train] }
    }

    fn known_pairs(&self) -> Cow<'_, Csr> {
        if self.known_parts().len() > 1 {
            Cow::Owned(self.train.union(&self.valid))
        } else {
            Cow::Borrowed(&self.train)
        }
    }

    /// The indices of the items that it can list: those with a pair that it knows, or with tags.
    pub fn listable_items(&self) -> Vec<u32> {
        self.tables.listable(&self.known_pairs())
    }

    /// What its scores are made from.
    #[doc(hidden)]
    pub fn graph(&self) -> EmbeddedGraph {
        let known = Arc::new(self.known_pairs().into_owned());
        let pairs =
            if self.config.refit || self.known_parts().len() == 1 { known.clone() } else { self.train.clone().into() };
        let past = Past::new(&self.evidence, &self.known_parts(), known).into();
        EmbeddedGraph {
            config: self.config.clone(),
            pairs,
            embeddings: self.embeddings.clone(),
            past,
            tables: self.tables.clone(),
        }
    }

    /// The data that it holds, without an account of how that was read.
    pub(crate) fn data(&self) -> Dataset {
        let Self { users, items, train, valid, test, seen, evidence, .. } = self.clone();
        Dataset { users, items, train, valid, test, seen, evidence, report: Report::default() }
    }

    /// An item's title in the catalogue.
    pub fn title(&self, item: &[u8]) -> Option<&bstr::BStr> {
        self.evidence.catalogue.as_ref()?.title(item)
    }

    /// The width of an embedding, or an error that ends in `purpose` if the model has none.
    pub(crate) fn width(&self, purpose: &str) -> Result<usize> {
        ensure!(
            self.config.trains(),
            "the model is a {}, which has no embeddings {purpose}",
            if self.config.model.is_baseline() { "baseline" } else { "filter" }
        );
        Ok(self.config.width())
    }
}
