//! Runs and studies.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mgcf_engine::data::{DataOptions, InMemory, Source};
use mgcf_engine::run::study::{Axis, Comparison, Contender, Notice, Study, Sweep};
use mgcf_engine::run::{Request, Run};
use pyo3::prelude::*;

use crate::call::{Watch, call};
use crate::model::Model;
use crate::options::Keywords;
use crate::tables::Given;

/// The data, validation, test and the catalogue.
#[derive(FromPyObject)]
pub struct Data(Given, Option<Given>, Option<Given>, Option<Given>);

impl Data {
    fn source(&self, keywords: &Keywords) -> Result<(Source, InMemory)> {
        let all = [Some(&self.0), self.1.as_ref(), self.2.as_ref(), self.3.as_ref()];
        let ([data, valid, test, items], [parts @ .., catalogue]) =
            (all.map(|it| it?.path()), all.map(|it| it?.batches()));
        // Like standard input, a table cannot be read again.
        let source = keywords.get::<DataOptions>()?.source(data.unwrap_or("-".into()), keywords.get()?);
        Ok((Source { valid, test, items, ..source }, InMemory { parts, items: catalogue }))
    }
}

#[derive(FromPyObject)]
pub enum Earlier {
    Model(Py<Model>),
    Path(PathBuf),
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    data: Data,
    keywords: Keywords,
    switches: (bool, bool),
    init: Option<Earlier>,
    out: Option<PathBuf>,
    watch: Watch,
) -> PyResult<Model> {
    let (is_final, overwrite) = switches;
    call(py, || {
        let (init, earlier) = match init {
            Some(Earlier::Model(model)) => (None, Some((*model.get().inner).clone())),
            Some(Earlier::Path(path)) => (Some(path), None),
            None => (None, None),
        };
        let ((source, tables), hardware) = (data.source(&keywords)?, keywords.get()?);
        ensure!(
            !is_final || !source.split.fixed_shares && source.split.test_from.is_none(),
            "`final` holds out no test, so it takes neither `split` nor `test_from`"
        );
        let request = Request { source, settings: keywords.get()?, init, overwrite };
        let request = if is_final { request.for_serving() } else { request };
        if let Some(out) = out {
            ensure!(earlier.is_none(), "with `out`, give `init` as the path of a saved model");
            return finish(Run::create_from(&out, &request, &tables, hardware)?, &out, &watch);
        }
        let trainer = request.trainer(&tables, earlier, hardware)?;
        Ok(watch.over(|observer| trainer.train_with(&mut |event| observer(Some(event))))?.into())
    })
}

#[pyfunction]
pub fn resume(py: Python<'_>, run: PathBuf, keywords: Keywords, watch: Watch) -> PyResult<Model> {
    call(py, || finish(Run::resume(&run, keywords.get()?)?, &run, &watch))
}

fn finish(run: Run, path: &Path, watch: &Watch) -> Result<Model> {
    watch.over(|observer| run.finish(&mut |event| observer(Some(event))))?;
    Model::open(path)
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    data: Data,
    keywords: Keywords,
    rows: (Vec<String>, Vec<PathBuf>, Vec<(String, Given)>),
    counts: (usize, Vec<usize>),
    out: PathBuf,
    watch: Watch,
) -> PyResult<String> {
    let ((models, settings_from, lists), (seeds, lengths)) = (rows, counts);
    call(py, || {
        let (source, tables) = data.source(&keywords)?;
        let model = |name: &String| {
            name.parse::<Contender>().map_err(|error| error.context(format!("invalid value {name:?} in `models`")))
        };
        let comparison = Comparison {
            source,
            settings: keywords.get()?,
            models: models.iter().map(model).collect::<Result<_>>()?,
            seeds,
            settings_from,
        };
        let study = comparison.prepare_from(&tables, keywords.get()?)?.at(&lengths)?;
        conclude(
            &lists.iter().try_fold(study, |study, (name, given)| study.with_lists(name, &given.rows()))?,
            &out,
            &watch,
        )
    })
}

#[pyfunction]
pub fn sweep(
    py: Python<'_>,
    data: Data,
    keywords: Keywords,
    grid: Vec<(String, Vec<String>)>,
    counts: (usize, Vec<usize>),
    out: PathBuf,
    watch: Watch,
) -> PyResult<String> {
    let (seeds, lengths) = counts;
    call(py, || {
        let (source, tables) = data.source(&keywords)?;
        let grid = grid.into_iter().map(|(name, values)| Axis { flag: name.replace('_', "-"), values }).collect();
        conclude(
            &Sweep { source, settings: keywords.get()?, grid, seeds }
                .prepare_from(&tables, keywords.get()?)?
                .at(&lengths)?,
            &out,
            &watch,
        )
    })
}

/// Makes the study's runs, and gives `results.json`.
fn conclude(study: &Study, out: &Path, watch: &Watch) -> Result<String> {
    let event = |notice: Notice<'_>| if let Notice::Training(event) = notice { Some(event) } else { None };
    Ok(serde_json::to_string(&watch.over(|observer| study.run(out, &mut |notice| observer(event(notice))))?)?)
}
