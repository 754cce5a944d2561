//! A run that lives in a folder, and can be stopped and resumed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::checkpoint::{Checkpoint, Content, Origin, Progress};
use super::{Hardware, Observer, Trainer};
use crate::backend::DeviceChoice;
use crate::config::Settings;
use crate::data::Source;
use crate::store::folder::{CHECKPOINT, Folder, MODEL, REPORT, SUMMARY};
use crate::store::tensors::Reader;
use crate::store::{Model, report};
use crate::summary::Summary;

/// What a new run should do.
#[derive(Clone, Debug)]
pub struct Request {
    /// The data.
    pub source: Source,
    /// The settings.
    pub settings: Settings,
    /// The run or model file to start from.
    pub init: Option<PathBuf>,
    /// Whether to replace a run that is in the folder. Its model stays until the new one is complete.
    pub overwrite: bool,
}

/// A run, with the sole right to write to its folder.
pub struct Run {
    folder: Folder,
    checkpoint: Checkpoint,
    progress: Progress,
    saved: Option<Reader>,
    /// Absent if the run is finished.
    trainer: Option<Trainer>,
}

impl Run {
    /// Reads the data and sets up a run in `path`. A request that cannot be met leaves nothing behind.
    pub fn create(path: &Path, request: &Request, hardware: Hardware) -> Result<Self> {
        request.settings.check()?;
        let existing = Folder::claim_existing(path, request.overwrite)?;
        let data = hardware.pool()?.install(|| request.source.load())?;
        let trainer = match &request.init {
            Some(earlier) => Trainer::from_model(data, &request.settings, hardware, Model::load(earlier)?)?,
            None => Trainer::new(data, &request.settings, hardware)?,
        };
        let origin = Origin {
            source: request.source.absolute()?,
            init: request.init.as_ref().map(std::path::absolute).transpose()?,
            fingerprint: trainer.data.fingerprint(),
            device: trainer.device(),
            config: trainer.config.clone(),
        };
        let progress = Progress::default();
        let begin = |folder: &Path| Checkpoint::new(folder.join(CHECKPOINT), origin.clone()).save_bare(&progress);
        let folder = match existing {
            Some(folder) => begin(path).map(|()| folder)?,
            None => Folder::create(path, begin)?,
        };
        let checkpoint = Checkpoint::new(folder.file(CHECKPOINT), origin);
        Ok(Self { folder, checkpoint, progress, saved: None, trainer: Some(trainer) })
    }

    /// Takes up the run in `path`. With [`DeviceChoice::Auto`] it stays on the kind of device that it began on.
    pub fn resume(path: &Path, mut hardware: Hardware) -> Result<Self> {
        ensure!(path.join(CHECKPOINT).is_file(), "{} is not a run: it has no {CHECKPOINT}", path.display());
        let folder = Folder::lock(path)?;
        let (Content { mut origin, progress }, file) = Checkpoint::read(&folder.file(CHECKPOINT))?;
        let mut trainer = None;
        if !progress.finished {
            let mut data = hardware.pool()?.install(|| origin.source.load()).context("cannot read the run's data")?;
            let earlier = origin.init.as_ref().map(Model::load).transpose()?;
            if let Some(earlier) = &earlier {
                data.keep_in_train(&earlier.users, &earlier.items, &earlier.trained_pairs());
            }
            ensure!(
                data.fingerprint() == origin.fingerprint,
                "the data in {} has changed since the run began; put it back, or start a new run",
                origin.source.data.display()
            );
            if hardware.device != DeviceChoice::Auto {
                origin.device = hardware.device;
            }
            hardware.device = origin.device;
            trainer = Some(Trainer::with_config(data, origin.config.clone(), earlier, hardware)?);
        }
        let checkpoint = Checkpoint::new(folder.file(CHECKPOINT), origin);
        Ok(Self { folder, checkpoint, progress, saved: file.has("table").then_some(file), trainer })
    }

    /// Trains to the end, and writes the model, `summary.json` and `report.html`. A run that was already finished
    /// just gives its summary.
    pub fn finish(self, observer: Observer<'_>) -> Result<Summary> {
        let Self { folder, mut checkpoint, progress, saved, trainer } = self;
        let Some(trainer) = trainer else {
            let path = folder.file(SUMMARY);
            let read = || -> Result<_> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
            return read().with_context(|| format!("the run is finished, but {} cannot be read", path.display()));
        };
        let trained = trainer.go_on(observer, Some(&mut checkpoint), progress, saved)?;
        trained.model.save(folder.file(MODEL))?;
        crate::atomic::write(folder.file(SUMMARY), |out| {
            Ok(writeln!(out, "{}", serde_json::to_string_pretty(&trained.summary)?)?)
        })?;
        crate::atomic::write(folder.file(REPORT), |out| {
            Ok(out.write_all(report::render(&trained.summary)?.as_bytes())?)
        })?;
        checkpoint.save_bare(&Progress { finished: true, ..Progress::default() })?;
        Ok(trained.summary)
    }
}
