//! What is stored: a trained [`Model`], and its file.

mod file;

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::data::{Csr, Ids, NamedPairs};
use crate::score::{Blend, EmbeddedGraph, Embeddings};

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

    /// What its scores are made from.
    #[doc(hidden)]
    pub fn graph(&self) -> EmbeddedGraph {
        let pairs = self.trained_pairs().into_owned().into();
        EmbeddedGraph { config: self.config.clone(), pairs, embeddings: self.embeddings.clone() }
    }

    /// The width of an embedding, or an error that ends in `purpose` if the model has none.
    pub(crate) fn width(&self, purpose: &str) -> Result<usize> {
        ensure!(self.config.trains(), "the model is a filter, which has no embeddings {purpose}");
        Ok(self.config.width())
    }
}
