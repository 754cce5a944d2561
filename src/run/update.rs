//! Updating the model in a run's folder.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Run;
use super::checkpoint::Checkpoint;
use super::lifecycle::store;
use super::places::claim_existing;
use crate::data::Changes;
use crate::error::Invalid;
use crate::fs::folder::{CHECKPOINT, Folder, SUMMARY, read_json};
use crate::model::Model;
use crate::train::{Hardware, Observer, Phase, Summary, Trainer};

impl Run {
    /// Applies [`Trainer::update`] to the model in `path`, and writes the result to the new folder `out`, or else
    /// back. The model file is replaced in one step, so at any moment it is the old one or the new one.
    pub fn update(
        path: &Path,
        changes: &Changes,
        out: Option<&Path>,
        hardware: Hardware,
        observer: Observer<'_>,
    ) -> Result<Summary> {
        let out = out.filter(|out| !crate::fs::is_same_file(out, path));
        ensure!(
            out.is_some() || !path.is_file(),
            Invalid(format!("{} is a model without its run; name a folder with `out`", path.display()))
        );
        let claimed = match out {
            Some(out) => claim_existing(out, false)?,
            None => Some(Folder::lock(path)?),
        };
        let (model, checkpoint) = (Model::load(path)?, path.join(CHECKPOINT));
        let is_unfinished =
            out.is_none() && checkpoint.is_file() && Checkpoint::read(&checkpoint)?.0.progress.phase != Phase::Done;
        ensure!(
            !is_unfinished,
            "{0} holds an unfinished run that will replace its model; finish it with `train --resume {0}`",
            path.display()
        );
        let mut trained = Trainer::update(model, changes, hardware, observer)?;
        if let Ok(Summary { valid, valid_unblended, valid_popularity, valid_groups, sources, mut baselines, .. }) =
            read_json(&path.join(SUMMARY))
        {
            baselines.iter_mut().for_each(|baseline| baseline.test = None);
            trained.summary = Summary {
                valid,
                valid_unblended,
                valid_popularity,
                valid_groups,
                sources,
                baselines,
                ..trained.summary
            };
        }
        store(&claimed.map_or_else(|| Folder::create(out.unwrap_or(path), |_| Ok(())), Ok)?, trained)
    }
}
