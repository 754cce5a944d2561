//! A trained model, and its file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::folder::{CHECKPOINT, MODEL};
use super::tensors::{self, Kind, Reader, Tensor};
use crate::backend::{MAX_DIM, MAX_LAYERS};
use crate::config::{Config, Preset};
use crate::data::{Csr, Ids};
use crate::model::weight_rows;
use crate::rank::Basis;
use crate::rank::blend::Blend;

const KIND: Kind = Kind { name: "model", version: 3 };

/// A trained model, with all that serving needs. Vectors are [`Config::width`] long, and are zero for a user or
/// item without a training pair. A filter has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// How it was trained.
    pub config: Config,
    /// The weights of its score; `None` if that is the dot product of a user's vector and an item's.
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
    /// The trained table E⁰, in rows of `config.dim`: users, and then items.
    pub table: Vec<f32>,
    /// The dense layers' weights, as [`weight_rows`] lists them. Only NGCF and PinSage have any.
    pub weights: Vec<f32>,
    /// The learned score is the dot product of one of these rows with one of `item_vectors`.
    pub user_vectors: Vec<f32>,
    /// One row for each item.
    pub item_vectors: Vec<f32>,
    /// One row for each item. Their sum over a user's n items, divided by √n, is the part of that user's vector
    /// that comes from the graph, which is all that a user who was never trained on can have. NGCF and
    /// PinSage have none.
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
    Blend(Blend),
}

impl Model {
    /// The pairs that it trained on.
    pub fn trained_pairs(&self) -> Cow<'_, Csr> {
        if self.config.refit { Cow::Owned(self.train.union(&self.valid)) } else { Cow::Borrowed(&self.train) }
    }

    /// What its scores are made from.
    pub fn basis(&self) -> Basis<'_> {
        let Self { config, user_vectors: users, item_vectors: items, history_vectors: history, .. } = self;
        Basis { config, trained: self.trained_pairs(), users, items, history }
    }

    /// The width of a user's or an item's vector, or an error that ends in `purpose` if the model has none.
    pub fn width(&self, purpose: &str) -> Result<usize> {
        ensure!(!self.item_vectors.is_empty(), "the model is a filter, which has no vectors {purpose}");
        Ok(self.item_vectors.len() / self.items.len())
    }

    /// Writes the model file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let whole = !self.table.is_empty() || !self.config.trains();
        ensure!(whole, "a model that was loaded to serve has no table, and cannot be saved");
        let mut all = Vec::new();
        for (name, ids) in [("user", &self.users), ("item", &self.items)] {
            all.push(Tensor::list(&format!("{name}_id_bytes"), ids.bytes()));
            all.push(Tensor::list(&format!("{name}_id_ends"), ids.ends()));
        }
        for (name, pairs) in [("train", &self.train), ("valid", &self.valid), ("test", &self.test)] {
            all.push(Tensor::list(&format!("{name}_offsets"), pairs.offsets()));
            all.push(Tensor::list(&format!("{name}_items"), pairs.indices()));
        }
        let (dim, width) = (self.config.dim, self.config.width());
        let matrices = [
            ("table", &self.table, dim),
            ("weights", &self.weights, dim),
            ("user_vectors", &self.user_vectors, width),
            ("item_vectors", &self.item_vectors, width),
            ("history_vectors", &self.history_vectors, width),
        ];
        let present = matrices.into_iter().filter(|(_, values, _)| !values.is_empty());
        all.extend(present.map(|(name, values, columns)| Tensor::matrix(name, values, columns)));
        // A file has the lowest version that can hold it, so that older releases read what they can.
        let first = self.config.model.is_light() && self.config.preset != Preset::Best && self.blend.is_none();
        let reranks = self.blend.as_ref().is_some_and(|blend| blend.reranker.is_some());
        let kind = Kind { version: 1 + u32::from(!first) + u32::from(reranks), ..KIND };
        let score = self.blend.clone().map_or(Score::Dot, Score::Blend);
        tensors::write(path.as_ref(), kind, &Content { score, config: self.config.clone() }, all)
    }

    /// Reads a model file, or the one in a run's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), true)
    }

    /// The same, but leaves `table` empty, which saves a third to a half of the memory. The whole file is still
    /// checked. The result recommends like any model, and can neither be saved nor trained on.
    pub fn load_to_serve(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), false)
    }

    /// The model file that `path` stands for: itself, or the one in it if it is a folder.
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(MODEL) } else { path.to_owned() }
    }

    fn read(given: &Path, keep_table: bool) -> Result<Self> {
        let (path, shown) = (Self::file(given), given.display());
        ensure!(
            path.exists() || !given.join(CHECKPOINT).exists(),
            "the run in {shown} has no model yet; finish it with `train --resume {shown}`"
        );
        let file = Reader::open(&path, KIND)?;
        let Content { score, config } = file.content()?;
        let blend = if let Score::Blend(blend) = score { Some(blend) } else { None };
        let scores = blend.as_ref().map_or(config.trains(), Blend::is_sound);
        let fits = !config.model.has_weights() || (config.dim <= MAX_DIM && config.layers <= MAX_LAYERS);
        ensure!(scores && fits && (config.dim > 0) == config.trains() && config.k > 0, file.damaged("its settings"));
        let ids = |name: &str| {
            Ids::from_parts(file.list(&format!("{name}_id_bytes"))?, file.list(&format!("{name}_id_ends"))?)
                .with_context(|| file.damaged("its ids"))
        };
        let (users, items) = (ids("user")?, ids("item")?);
        let pairs = |name: &str| {
            let (offsets, indices) = (file.list(&format!("{name}_offsets"))?, file.list(&format!("{name}_items"))?);
            ensure!(offsets.len() == users.len() + 1, file.damaged("its pairs"));
            Csr::from_parts(items.len(), offsets, indices).with_context(|| file.damaged("its pairs"))
        };
        let sized =
            |name, rows, columns| if rows * columns > 0 { file.matrix(name, rows, columns) } else { Ok(Vec::new()) };
        let matrix = |name, rows| sized(name, rows, config.width());
        let weights = sized("weights", weight_rows(&config).len(), config.dim)?;
        let table = || match keep_table || !config.trains() {
            true => sized("table", users.len() + items.len(), config.dim),
            false => file.check::<f32>("table").map(|()| Vec::new()),
        };
        let (parts, vectors) = rayon::join(
            || anyhow::Ok((table()?, pairs("train")?, pairs("valid")?, pairs("test")?)),
            || {
                let of_users = matrix("user_vectors", users.len())?;
                let history = matrix("history_vectors", if config.model.has_weights() { 0 } else { items.len() })?;
                anyhow::Ok((of_users, matrix("item_vectors", items.len())?, history))
            },
        );
        let ((table, train, valid, test), (user_vectors, item_vectors, history_vectors)) = (parts?, vectors?);
        Ok(Self {
            config,
            blend,
            users,
            items,
            train,
            valid,
            test,
            table,
            weights,
            user_vectors,
            item_vectors,
            history_vectors,
        })
    }
}
