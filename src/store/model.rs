//! A trained model, and its file.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::folder::{CHECKPOINT, MODEL};
use super::tensors::{self, Kind, Reader, Tensor};
use crate::config::Config;
use crate::data::{Csr, Ids};

const KIND: Kind = Kind { name: "model", version: 1 };

/// A trained model, with all that serving needs. Rows are `config.dim` long, and are zero for a user or item
/// without a training pair.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// How it was trained.
    pub config: Config,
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
    /// The trained parameters E⁰: users, and then items.
    pub table: Vec<f32>,
    /// A score is the dot product of one of these rows with one of `item_vectors`.
    pub user_vectors: Vec<f32>,
    /// One row for each item.
    pub item_vectors: Vec<f32>,
    /// One row for each item. Their sum over a user's n items, divided by √n, is the part of that user's vector
    /// that comes from the graph, which is all that a user who was never trained on can have.
    pub history_vectors: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
struct Content {
    score: Score,
    config: Config,
}

/// How a user and an item are scored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Score {
    Dot,
}

impl Model {
    /// The pairs that it trained on.
    pub fn trained_pairs(&self) -> Cow<'_, Csr> {
        if self.config.refit { Cow::Owned(self.train.union(&self.valid)) } else { Cow::Borrowed(&self.train) }
    }

    /// Writes the model file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut all = Vec::new();
        for (name, ids) in [("user", &self.users), ("item", &self.items)] {
            all.push(Tensor::list(&format!("{name}_id_bytes"), ids.bytes()));
            all.push(Tensor::list(&format!("{name}_id_ends"), ids.ends()));
        }
        for (name, pairs) in [("train", &self.train), ("valid", &self.valid), ("test", &self.test)] {
            all.push(Tensor::list(&format!("{name}_offsets"), pairs.offsets()));
            all.push(Tensor::list(&format!("{name}_items"), pairs.indices()));
        }
        let matrices = [
            ("table", &self.table),
            ("user_vectors", &self.user_vectors),
            ("item_vectors", &self.item_vectors),
            ("history_vectors", &self.history_vectors),
        ];
        all.extend(matrices.map(|(name, values)| Tensor::matrix(name, values, self.config.dim)));
        tensors::write(path.as_ref(), KIND, &Content { score: Score::Dot, config: self.config.clone() }, all)
    }

    /// Reads a model file, or the one in a run's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (given, shown) = (path.as_ref(), path.as_ref().display());
        let path = if given.is_dir() { given.join(MODEL) } else { given.to_owned() };
        ensure!(
            path.exists() || !given.join(CHECKPOINT).exists(),
            "the run in {shown} has no model yet; finish it with `train --resume {shown}`"
        );
        let mut file = Reader::open(&path, KIND)?;
        let Content { score: Score::Dot, config } = file.content()?;
        ensure!(config.dim > 0, file.damaged("its settings"));
        let mut ids = |name: &str| {
            Ids::from_parts(file.list(&format!("{name}_id_bytes"))?, file.list(&format!("{name}_id_ends"))?)
                .with_context(|| file.damaged("its ids"))
        };
        let (users, items) = (ids("user")?, ids("item")?);
        let mut pairs = |name: &str| {
            let (offsets, indices) = (file.list(&format!("{name}_offsets"))?, file.list(&format!("{name}_items"))?);
            ensure!(offsets.len() == users.len() + 1, file.damaged("its pairs"));
            Csr::from_parts(items.len(), offsets, indices).with_context(|| file.damaged("its pairs"))
        };
        Ok(Self {
            train: pairs("train")?,
            valid: pairs("valid")?,
            test: pairs("test")?,
            table: file.matrix("table", users.len() + items.len(), config.dim)?,
            user_vectors: file.matrix("user_vectors", users.len(), config.dim)?,
            item_vectors: file.matrix("item_vectors", items.len(), config.dim)?,
            history_vectors: file.matrix("history_vectors", items.len(), config.dim)?,
            config,
            users,
            items,
        })
    }
}
