//! Where runs and their outputs may go.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Run;
use crate::data::Source;
use crate::error::Invalid;
use crate::fs::folder::{CHECKPOINT, Folder, LOCK, MODEL, REPORT, SUMMARY};
use crate::model::Model;
use crate::train::Summary;

/// `runs/DATA-WHAT`.
pub fn default_folder(source: &Source, what: &str) -> PathBuf {
    let data = source.data.file_prefix().filter(|name| *name != "-").unwrap_or("data".as_ref()).display();
    Path::new("runs").join(format!("{data}-{what}"))
}

/// Takes `path` for a new run if it exists already, unless that would replace a run without leave.
pub(super) fn claim_existing(path: &Path, overwrite: bool) -> Result<Option<Folder>> {
    if !path.exists() {
        return Ok(None);
    }
    ensure!(path.is_dir(), "{} is a file; a run needs a folder", path.display());
    let (folder, shown) = (Folder::lock(path)?, path.display());
    let taken = [MODEL, SUMMARY, REPORT].into_iter().find(|name| folder.file(name).exists());
    match taken {
        _ if overwrite => {}
        Some(name) => {
            bail!("{shown} already holds a {name}; choose another `out`, or replace the run with `overwrite`")
        }
        None if folder.file(CHECKPOINT).exists() => {
            bail!(
                "{shown} holds an unfinished run; go on with `train --resume {shown}`, or replace it with `overwrite`"
            )
        }
        None => {}
    }
    Ok(Some(folder))
}

/// Fails if writing `file` would replace a file of the run, the data that it was trained on, or one of `inputs`.
pub fn ensure_spares<'a>(file: &Path, run: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    if !file.is_file() {
        return Ok(());
    }
    let spare = |path: &Path, what: &str| {
        let same = crate::fs::is_same_file(file, path);
        ensure!(!same, Invalid(format!("{} is {what}; write to another file", file.display())));
        Ok(())
    };
    let model = Model::file(run);
    spare(&model, "the model")?;
    for name in [MODEL, CHECKPOINT, SUMMARY, REPORT, LOCK] {
        spare(&model.with_file_name(name), "one of the run's own files")?;
    }
    // A model file can travel without the other files. The summary has paths as they were typed, and the checkpoint
    // has whole ones, of which a folder's files are looked for anew.
    let summary = std::fs::read(model.with_file_name(SUMMARY)).unwrap_or_default();
    let typed = serde_json::from_slice::<Summary>(&summary).into_iter().flat_map(|summary| summary.data.files);
    let whole = Run::source(&model.with_file_name(".")).and_then(|source| source.paths()).unwrap_or_default();
    for data in typed.map(|file| file.path.into()).chain(whole) {
        spare(&data, "data that the model was trained on")?;
    }
    inputs.into_iter().try_for_each(|input| spare(input, "an input of this command"))
}
