//! Updating the model in a run's folder.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Run;
use super::places::claim_existing;
use super::store::{lock_finished, store};
use crate::data::Changes;
use crate::error::Invalid;
use crate::fs::folder::Folder;
use crate::model::Model;
use crate::train::{Hardware, Observer, Summary, Trained, Trainer};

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
            None => Some(lock_finished(path)?),
        };
        let Trained { model, summary } = Trainer::update(Model::load(path)?, changes, hardware, observer)?;
        let summary = summary.after(Self::summary(path));
        let folder = claimed.map_or_else(|| Folder::create(out.unwrap_or(path), |_| Ok(())), Ok)?;
        store(&folder, model.into(), Some(&summary)).map(|()| summary)
    }
}
