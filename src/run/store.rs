//! Writing a model into a run's folder.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::checkpoint::Checkpoint;
use super::{Run, report};
use crate::fs::folder::{CHECKPOINT, Folder, MODEL, REPORT, SUMMARY, read_json};
use crate::model::Model;
use crate::train::{Phase, Summary};

impl Run {
    /// Writes a model as a finished run, in the place of any that is in `path`.
    pub fn save(path: &Path, model: Arc<Model>, summary: Option<&Summary>) -> Result<()> {
        let folder = if path.exists() { lock_finished(path)? } else { Folder::create(path, |_| Ok(()))? };
        store(&folder, model, summary)
    }

    /// The summary in a run's folder, if there is one that can be read.
    pub fn summary(path: &Path) -> Option<Summary> {
        read_json(&path.join(SUMMARY)).ok()
    }
}

/// Takes a folder, unless it holds a run that is still to write a model.
pub fn lock_finished(path: &Path) -> Result<Folder> {
    let (folder, checkpoint) = (Folder::lock(path)?, path.join(CHECKPOINT));
    let is_unfinished = checkpoint.is_file() && Checkpoint::read(&checkpoint)?.0.progress.phase != Phase::Done;
    ensure!(
        !is_unfinished,
        "{0} holds an unfinished run that will replace its model; finish it with `train --resume {0}`",
        path.display()
    );
    Ok(folder)
}

/// Writes the model, and then its summary and report. Without a summary, those of an earlier model go.
pub fn store(folder: &Folder, model: Arc<Model>, summary: Option<&Summary>) -> Result<()> {
    model.save(folder.file(MODEL))?;
    let Some(summary) = summary else {
        let mut stale = [SUMMARY, REPORT].into_iter().map(|name| folder.file(name)).filter(|path| path.exists());
        return Ok(stale.try_for_each(std::fs::remove_file)?);
    };
    folder.write_json(SUMMARY, summary)?;
    folder.write(REPORT, report::render_with(summary, Some(model))?)
}
