//! A run that lives in a folder, and can be stopped and resumed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::checkpoint::{Checkpoint, Content, Origin};
use super::places::{claim_existing, default_folder};
use super::store::store;
use crate::backend::{DeviceChoice, Opening};
use crate::config::{Config, Preset, Settings};
use crate::data::{Dataset, InMemory, Source};
use crate::fs;
use crate::fs::folder::{CHECKPOINT, Folder, MODEL, SUMMARY, read_json};
use crate::fs::tensors::Reader;
use crate::model::Model;
use crate::train::{Hardware, Observer, Phase, Progress, Summary, Trained, Trainer};

/// A copy of the model that a run started from, while that run is to replace it.
const INIT: &str = ".init.safetensors";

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

impl Request {
    /// The same request for the model to serve: nothing is held out for a test, and it is refitted on everything.
    pub fn for_serving(mut self) -> Self {
        (self.source.hold_out_test, self.settings.refit) = (false, true);
        self
    }

    /// The source, with the paper's protocol if the preset is the paper's.
    fn effective_source(&self) -> Source {
        if self.settings.preset == Preset::Paper { self.source.as_in_papers() } else { self.source.clone() }
    }

    /// Reads the data, and sets up the same training without a folder. `earlier` stands in for `init`.
    pub fn trainer(&self, tables: &InMemory, earlier: Option<Model>, hardware: Hardware) -> Result<Trainer> {
        self.settings.check()?;
        let (device, source) = (Opening::start(hardware.device)?, self.effective_source());
        let earlier = earlier.map(Ok).or_else(|| self.init.as_ref().map(Model::load)).transpose()?;
        Trainer::on(device, hardware.pool()?.install(|| source.load_from(tables))?, &self.settings, hardware, earlier)
    }

    /// `runs/DATA-MODEL`, with a number if that is taken.
    pub fn unused_folder(&self) -> PathBuf {
        let model = self.settings.model.name();
        let names = std::iter::once(model.to_owned()).chain((2u64..).map(|number| format!("{model}-{number}")));
        names.map(|name| default_folder(&self.source, &name)).find(|path| !path.exists()).expect("numbers go on")
    }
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
        Self::create_from(path, request, &InMemory::default(), hardware)
    }

    /// The same, with tables in the place of files. Such a run cannot be resumed.
    pub fn create_from(path: &Path, request: &Request, tables: &InMemory, hardware: Hardware) -> Result<Self> {
        Self::create_with(path, request, hardware, |source| hardware.pool()?.install(|| source.load_from(tables)))
    }

    /// The same, with the data from `load`, which must give what [`Source::load`] would. It serves callers that
    /// have read the data already.
    pub(crate) fn create_with(
        path: &Path,
        request: &Request,
        hardware: Hardware,
        load: impl FnOnce(&Source) -> Result<Dataset>,
    ) -> Result<Self> {
        request.settings.check()?;
        let source = request.effective_source();
        let existing = claim_existing(path, request.overwrite)?;
        let device = Opening::start(hardware.device)?;
        let (data, earlier) = (load(&source)?, request.init.as_ref().map(Model::load).transpose()?);
        let trainer = Trainer::on(device, data, &request.settings, hardware, earlier)?;
        // The run's own model is replaced at its end, so a resumed run needs a copy to start from.
        let own = request.init.as_deref().map(Model::file).filter(|init| fs::is_same_file(init, &path.join(MODEL)));
        if let Some(own) = &own {
            fs::write(path.join(INIT), |out| Ok(std::io::copy(&mut std::fs::File::open(own)?, out).map(drop)?))?;
        }
        let init = own.map(|_| path.join(INIT)).or(request.init.clone());
        let origin = Origin {
            source: source.absolute()?,
            init: init.map(std::path::absolute).transpose()?,
            fingerprint: trainer.fingerprint(),
            evidence: Some(trainer.evidence_fingerprint()),
            device: trainer.device(),
            config: trainer.config().clone(),
        };
        let progress = Progress::default();
        let begin =
            |folder: &Path| Checkpoint::new(folder.join(CHECKPOINT), origin.clone()).write(&progress, Vec::new());
        let folder = match existing {
            Some(folder) => begin(path).map(|()| folder)?,
            None => Folder::create(path, begin)?,
        };
        let checkpoint = Checkpoint::new(folder.file(CHECKPOINT), origin);
        Ok(Self { folder, checkpoint, progress, saved: None, trainer: Some(trainer) })
    }

    /// Takes up the run in `path`. With [`DeviceChoice::Auto`] it stays on the kind of device that it began on.
    pub fn resume(path: &Path, hardware: Hardware) -> Result<Self> {
        Self::resume_with(path, hardware, |source| {
            ensure!(!source.is_stream(), "it came from memory, standard input or a pipe, so the run cannot be resumed");
            hardware.pool()?.install(|| source.load())
        })
    }

    /// The same, with the data from `load`, which is not called if the run is finished.
    pub(crate) fn resume_with(
        path: &Path,
        hardware: Hardware,
        load: impl FnOnce(&Source) -> Result<Dataset>,
    ) -> Result<Self> {
        ensure!(path.join(CHECKPOINT).is_file(), "{} is not a run: it has no {CHECKPOINT}", path.display());
        let folder = Folder::lock(path)?;
        let (Content { mut origin, progress }, file) = Checkpoint::read(&folder.file(CHECKPOINT))?;
        let mut trainer = None;
        if progress.phase != Phase::Done {
            if hardware.device != DeviceChoice::Auto {
                origin.device = hardware.device;
            }
            let device = Opening::start(origin.device)?;
            let mut data = load(&origin.source).context("cannot read the run's data")?;
            let earlier = origin.init.as_ref().map(Model::load).transpose()?;
            if let Some(earlier) = &earlier {
                data.keep_in_train(&earlier.learned_pairs()?);
            }
            let found = Trainer::with_config(device, data, origin.config.clone(), earlier, hardware)?;
            ensure!(
                found.fingerprint() == origin.fingerprint
                    && origin.evidence.is_none_or(|hash| hash == found.evidence_fingerprint()),
                "the data in {}{} has changed since the run began; put it back, or start a new run",
                origin.source.data.display(),
                origin.init.as_ref().map(|path| format!(" or the model in {}", path.display())).unwrap_or_default()
            );
            trainer = Some(found);
        }
        let checkpoint = Checkpoint::new(folder.file(CHECKPOINT), origin);
        Ok(Self { folder, checkpoint, progress, saved: Some(file), trainer })
    }

    /// The [fingerprint](Dataset::fingerprint) of the data and the settings of the run in `path`, if there is one.
    /// A run that started from an earlier model is an error, since these do not describe it.
    pub(crate) fn begun_with(path: &Path) -> Result<Option<(u64, Config)>> {
        let checkpoint = path.join(CHECKPOINT);
        if !checkpoint.is_file() {
            return Ok(None);
        }
        let origin = Checkpoint::read(&checkpoint)?.0.origin;
        ensure!(origin.init.is_none(), "{} started from an earlier model", path.display());
        Ok(Some((origin.fingerprint, origin.config)))
    }

    /// Where the run in `path` reads its data from. The paths do not depend on the working directory.
    pub fn source(path: &Path) -> Result<Source> {
        Ok(Checkpoint::read(&path.join(CHECKPOINT))?.0.origin.source)
    }

    /// Whether its model was written already.
    pub fn is_finished(&self) -> bool {
        self.trainer.is_none()
    }

    /// Trains to the end, and writes the model, `summary.json` and `report.html`. A run that was already finished
    /// just gives its summary.
    pub fn finish(self, observer: Observer<'_>) -> Result<Summary> {
        let Self { folder, mut checkpoint, progress, saved, trainer } = self;
        let Some(trainer) = trainer else {
            ensure!(folder.file(MODEL).is_file(), "the run is finished, but its model is lost; train it again");
            return read_json(&folder.file(SUMMARY)).context("the run is finished, but its summary is lost");
        };
        let trained = trainer.go_on(observer, Some(&mut checkpoint), progress, saved)?;
        let Trained { model, summary } = trained;
        store(&folder, model.into(), Some(&summary))?;
        checkpoint.write(&Progress { phase: Phase::Done, ..Progress::default() }, Vec::new())?;
        let _ = std::fs::remove_file(folder.file(INIT));
        Ok(summary)
    }
}
