//! The model file, which `docs/model-file.md` describes. Only the newest version is written, and all are read.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Model;
use super::evidence::{self, Outline};
use crate::backend::{MAX_DIM, MAX_LAYERS};
use crate::config::Config;
use crate::data::{Csr, Ids, NamedPairs};
use crate::fs::folder::{CHECKPOINT, MODEL};
use crate::fs::tensors::{self, Kind, Reader, Tensor};
use crate::nn::weight_rows;
use crate::score::ranker::migrate::refit_hops;
use crate::score::{Blend, Embeddings, Tables};

const KIND: Kind = Kind { name: "model", version: 4 };

#[derive(Serialize, Deserialize)]
struct Content {
    score: Score,
    config: Config,
    #[serde(default)]
    evidence: Outline,
    epochs: Option<usize>,
}

/// How a user and an item are scored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Score {
    Dot,
    Blend(Blend),
}

impl Model {
    /// Writes the model file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::fs::write(path, |out| self.write(out))
    }

    /// The bytes of the model file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map(|()| bytes)
    }

    /// Reads a model file, or the one in a run's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(&open(path.as_ref())?, true)
    }

    /// The same, but without the ego embeddings, which saves a third to a half of the memory. The whole file is
    /// still checked. The result recommends like any model, and can neither be saved nor trained on.
    pub fn load_to_serve(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(&open(path.as_ref())?, false)
    }

    /// Reads the bytes of a model file.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::read(&Reader::from_bytes(bytes.into(), KIND)?, true)
    }

    /// The model file that `path` stands for: itself, or the one in it if it is a folder.
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(MODEL) } else { path.to_owned() }
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        let whole = !self.embeddings.ego.is_empty() || !self.config.trains();
        ensure!(whole, "a model that was loaded to serve has no ego embeddings, and cannot be saved");
        let mut all = Vec::new();
        all.extend([("user", &self.users), ("item", &self.items)].into_iter().flat_map(id_tensors));
        all.extend(
            [("train", &self.train), ("valid", &self.valid), ("test", &self.test)].into_iter().flat_map(pair_tensors),
        );
        for (name, NamedPairs { users, items, pairs }) in [("seen", &self.seen), ("inherited", &self.inherited)] {
            if !pairs.is_empty() {
                all.extend(id_tensors((&format!("{name}_user"), users)));
                all.extend(id_tensors((&format!("{name}_item"), items)));
                all.extend(pair_tensors((name, pairs)));
            }
        }
        all.extend(self.embeddings.tensors(&self.config));
        let score = self.blend.clone().map_or(Score::Dot, Score::Blend);
        let evidence = evidence::write(&self.evidence, &self.tables, &mut all);
        tensors::write(
            out,
            KIND,
            &Content { score, config: self.config.clone(), evidence, epochs: Some(self.epochs) },
            all,
        )
    }

    fn read(file: &Reader, with_ego: bool) -> Result<Self> {
        let Content { score, config, evidence, epochs } = file.content()?;
        let blend = if let Score::Blend(blend) = score { Some(blend) } else { None };
        let scores = blend.as_ref().map_or(config.trains(), Blend::is_sound);
        let fits = !config.model.has_weights() || (config.dim() <= MAX_DIM && config.layers() <= MAX_LAYERS);
        ensure!(scores && fits && (config.dim() > 0) == config.trains() && config.k > 0, file.damaged("its settings"));
        let (users, items) = (read_ids(file, "user")?, read_ids(file, "item")?);
        let pairs = |name| read_pairs(file, name, &users, &items);
        let named = |name: &str| {
            if !file.has(&format!("{name}_offsets")) {
                return Ok(NamedPairs::default());
            }
            let (users, items) = (read_ids(file, &format!("{name}_user"))?, read_ids(file, &format!("{name}_item"))?);
            anyhow::Ok(NamedPairs { pairs: read_pairs(file, name, &users, &items)?, users, items })
        };
        let (seen, inherited) = (named("seen")?, named("inherited")?);
        let (parts, embeddings) = rayon::join(
            || {
                anyhow::Ok((
                    pairs("train")?,
                    pairs("valid")?,
                    pairs("test")?,
                    evidence::read(file, evidence, [users.len(), items.len()])?,
                ))
            },
            || Embeddings::read(file, &config, [users.len(), items.len()], with_ego),
        );
        let ((train, valid, test, (evidence, tables)), embeddings) = (parts?, embeddings?.into());
        // Older formats have only the most epochs, of which validation seldom chose more than this.
        let epochs = epochs.unwrap_or(config.stopping.epochs.min(36));
        let (evidence, tables) = (evidence.into(), tables.into());
        let mut model = Self {
            config,
            embeddings,
            blend,
            users,
            items,
            train,
            valid,
            test,
            seen,
            inherited,
            evidence,
            tables,
            epochs,
        };
        if let Some(old) = model.blend.clone().filter(|_| file.version < 4) {
            model.tables = Tables::new(&model.graph(), Some(&old), None)?.into();
            model.blend = Some(refit_hops(&model.graph(), &old)?);
        }
        Ok(model)
    }
}

pub(super) fn id_tensors<'a>((name, ids): (&str, &'a Ids)) -> [Tensor<'a>; 2] {
    [Tensor::list(&format!("{name}_id_bytes"), ids.bytes()), Tensor::list(&format!("{name}_id_ends"), ids.ends())]
}

pub(super) fn read_ids(file: &Reader, name: &str) -> Result<Ids> {
    Ids::from_parts(file.list(&format!("{name}_id_bytes"))?, file.list(&format!("{name}_id_ends"))?)
        .with_context(|| file.damaged("its ids"))
}

pub(super) fn pair_tensors<'a>((name, pairs): (&str, &'a Csr)) -> [Tensor<'a>; 2] {
    [Tensor::list(&format!("{name}_offsets"), pairs.offsets()), Tensor::list(&format!("{name}_items"), pairs.indices())]
}

fn read_pairs(file: &Reader, name: &str, users: &Ids, items: &Ids) -> Result<Csr> {
    let (offsets, indices) = (file.list(&format!("{name}_offsets"))?, file.list(&format!("{name}_items"))?);
    ensure!(offsets.len() == users.len() + 1, file.damaged("its pairs"));
    Csr::from_parts(items.len(), offsets, indices).with_context(|| file.damaged("its pairs"))
}

fn open(given: &Path) -> Result<Reader> {
    let (path, shown) = (Model::file(given), given.display());
    ensure!(
        path.exists() || !given.join(CHECKPOINT).exists(),
        "the run in {shown} has no model yet; finish it with `train --resume {shown}`"
    );
    Reader::open(&path, KIND)
}

impl Embeddings {
    /// Those that the model has.
    pub(crate) fn tensors(&self, config: &Config) -> Vec<Tensor<'_>> {
        let (dim, width) = (config.dim(), config.width());
        let matrices = [
            ("table", &self.ego, dim),
            ("weights", &self.weights, dim),
            ("user_vectors", &self.users, width),
            ("item_vectors", &self.items, width),
            ("history_vectors", &self.history, width),
        ];
        let present = matrices.into_iter().filter(|(_, values, _)| !values.is_empty());
        present.map(|(name, values, columns)| Tensor::list(name, values).in_rows(columns)).collect()
    }

    pub(crate) fn read(file: &Reader, config: &Config, [users, items]: [usize; 2], with_ego: bool) -> Result<Self> {
        let (dim, width) = (config.dim(), config.width());
        let matrix =
            |name, rows, columns| if rows * columns > 0 { file.matrix(name, rows, columns) } else { Ok(Vec::new()) };
        let ego = || match with_ego || !config.trains() {
            true => matrix("table", users + items, dim),
            false => file.check::<f32>("table").map(|()| Vec::new()),
        };
        let others = || {
            anyhow::Ok(Self {
                ego: Vec::new(),
                weights: matrix("weights", weight_rows(config).len(), dim)?,
                users: matrix("user_vectors", users, width)?,
                items: matrix("item_vectors", items, width)?,
                history: matrix("history_vectors", if config.model.has_weights() { 0 } else { items }, width)?,
            })
        };
        let (ego, others) = rayon::join(ego, others);
        Ok(Self { ego: ego?, ..others? })
    }
}
