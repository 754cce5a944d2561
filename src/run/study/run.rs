//! Making a study's runs, one after another.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Error, Result, ensure};

use super::breakdown::{Strata, Tally};
use super::lists::test_set;
use super::plan::{Entry, Kind, Study};
use super::{Results, Row, Trial, caption};
use crate::backend::Device;
use crate::config::Settings;
use crate::error::Interrupted;
use crate::metrics::Metrics;
use crate::model::Model;
use crate::run::{Request, Run};
use crate::serve::Evaluator;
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
        let (strata, ks, k) = (Strata::new(&self.data), self.ks(), self.entries[0].config.k);
        // Only then do a run's test scores need more than its summary has.
        let rescores = !self.data.test.is_empty() && (self.kind == Kind::Compare || ks.len() > 1);
        let (pool, mut device) = (self.hardware.pool()?, None);
        let (mut rows, mut tallies, mut finished, mut number) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for entry in &self.entries {
            let (mut runs, mut tally) = (Vec::new(), Tally::new(&strata, k));
            for &seed in self.seeds_of(entry) {
                let path = path.join(entry.folder(seed));
                number += 1;
                ensure!(observer(Notice::Begins { number, runs: self.runs(), path: &path }).is_continue(), Interrupted);
                let mut result = self.train(&path, entry, seed, &mut |event| observer(Notice::Training(event)));
                if rescores {
                    result = result.and_then(|summary| {
                        let test = pool.install(|| self.rescore(&path, &mut device, &ks, &mut tally))?;
                        Ok(Summary { test, ..summary })
                    });
                }
                let notice = match &result {
                    Ok(summary) => Notice::Finished(summary),
                    Err(error) if error.is::<Interrupted>() => return Err(Interrupted.into()),
                    Err(error) => Notice::Failed(error),
                };
                ensure!(observer(notice).is_continue(), Interrupted);
                runs.push(Trial::new(entry, seed, &result));
                finished.extend(result);
            }
            rows.push(Row::trained(entry, runs, &tally));
            tallies.push(tally);
        }
        let mut remarks = self.remarks.clone();
        for given in &self.given {
            let mut tally = Tally::new(&strata, k);
            let (test, remark) = given.score(&self.data, &ks, &mut tally)?;
            rows.push(Row::given(&given.name, &test, &tally));
            tallies.push(tally);
            remarks.push(remark);
        }
        let mut results = Results::new(self, rows, &tallies, finished.first());
        if ks.len() > 1 {
            results.test_popularity = test_set(&self.data).popularity(&ks)?.unwrap_or_default();
        }
        results.strata = if self.kind == Kind::Compare { strata.all.clone() } else { Vec::new() };
        results.caption = caption::write(self, &results, &finished, remarks);
        results.save(&folder)?;
        Ok(results)
    }

    /// The test scores of a finished run at every length. The `device` is opened once, when the first run has ended.
    fn rescore(
        &self,
        run: &Path,
        device: &mut Option<Device>,
        ks: &[usize],
        tally: &mut Tally<'_>,
    ) -> Result<Option<Metrics>> {
        let model = Model::load_to_serve(run)?;
        let device = match device {
            Some(device) => device,
            None => device.insert(Device::choose(self.hardware.device, 0)?.0),
        };
        Ok(Evaluator::new(&model)?.score_lists(device, ks, tally.run())?.map(|(scores, _)| scores))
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
