//! Making a study's runs, one after another.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Error, Result, ensure};

use super::plan::{Entry, Study};
use super::results::Results;
use crate::config::Settings;
use crate::error::Interrupted;
use crate::run::{Request, Run};
use crate::train::Summary;
use crate::train::{Event, Observer};

/// Something that happened in a study.
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// It is a run's turn.
    Begins {
        /// Its number, from 1.
        number: usize,
        /// The number of all runs.
        runs: usize,
        /// Its folder.
        path: &'a Path,
    },
    /// Something happened in that run. A run that was finished already has no events.
    Training(Event),
    /// That run is finished.
    Finished(&'a Summary),
    /// That run failed, and the study goes on.
    Failed(&'a Error),
}

impl Study {
    /// Makes the runs that `path` lacks, and writes the tables, the page and `results.json` there.
    ///
    /// Finished runs are kept and unfinished ones resumed; runs of other data or settings give a
    /// [`Invalid`](crate::error::Invalid). A run that fails is no error here: see [`Results::failures`]. `Break` from the
    /// observer gives an [`Interrupted`], after a checkpoint.
    pub fn run(&self, path: &Path, observer: &mut dyn FnMut(Notice<'_>) -> ControlFlow<()>) -> Result<Results> {
        let folder = self.claim(path)?;
        let mut summaries = Vec::new();
        for entry in &self.entries {
            for &seed in &self.seeds {
                let path = path.join(entry.folder(seed));
                let begins = Notice::Begins { number: summaries.len() + 1, runs: self.runs(), path: &path };
                ensure!(observer(begins).is_continue(), Interrupted);
                let result = self.train(&path, entry, seed, &mut |event| observer(Notice::Training(event)));
                let notice = match &result {
                    Ok(summary) => Notice::Finished(summary),
                    Err(error) if error.is::<Interrupted>() => return Err(Interrupted.into()),
                    Err(error) => Notice::Failed(error),
                };
                ensure!(observer(notice).is_continue(), Interrupted);
                summaries.push(result);
            }
        }
        let results = Results::new(self, &summaries);
        results.save(&folder)?;
        Ok(results)
    }

    fn train(&self, path: &Path, entry: &Entry, seed: u64, observer: Observer<'_>) -> Result<Summary> {
        let run = match Run::begun_with(path)? {
            Some(found) => {
                self.ensure_same(path, found, entry, seed)?;
                Run::resume_with(path, self.hardware, |_| Ok(self.data.clone()))?
            }
            None => {
                let settings = Settings { seed, ..entry.settings.clone() };
                let request = Request { source: self.source.clone(), settings, init: None, overwrite: false };
                Run::create_with(path, &request, self.hardware, |_| Ok(self.data.clone()))?
            }
        };
        run.finish(observer)
    }
}
