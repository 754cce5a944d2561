//! A model, with the summary of its run if that is known.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use mgcf_engine::data::spelling::{push_from_unicode, unicode};
use mgcf_engine::data::{Changes, ReadOptions};
use mgcf_engine::run::{Run, report};
use mgcf_engine::serve::{Evaluator, device_for, export};
use mgcf_engine::train::{Hardware, Summary, Trained, Trainer};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::{Watch, call, check_signals, in_parallel};
use crate::options::Keywords;
use crate::tables::Given;

#[pyclass(frozen, module = "mgcf_engine._native")]
pub struct Model {
    pub inner: Arc<mgcf_engine::model::Model>,
    summary: Option<Summary>,
}

impl From<Trained> for Model {
    fn from(Trained { model, summary }: Trained) -> Self {
        Self { inner: model.into(), summary: Some(summary) }
    }
}

impl Model {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { inner: in_parallel(|| mgcf_engine::model::Model::load(path))?.into(), summary: Run::summary(path) })
    }
}

/// The bytes of ids that Python has as text.
pub fn ids(texts: &[String]) -> Vec<Vec<u8>> {
    let id = |text: &String| {
        let mut bytes = Vec::new();
        push_from_unicode(text.trim(), &mut bytes);
        bytes
    };
    texts.iter().map(id).collect()
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        call(py, || Self::open(&path))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8], summary: Option<&str>) -> PyResult<Self> {
        call(py, || {
            let inner = in_parallel(|| mgcf_engine::model::Model::from_bytes(bytes))?.into();
            Ok(Self { inner, summary: summary.map(serde_json::from_str).transpose()? })
        })
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &call(py, || self.inner.to_bytes())?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf, as_file: bool) -> PyResult<()> {
        call(py, || {
            if as_file {
                self.inner.save(&path)
            } else {
                in_parallel(|| Run::save(&path, self.inner.clone(), self.summary.as_ref()))
            }
        })
    }

    fn summary(&self, py: Python<'_>) -> PyResult<Option<String>> {
        call(py, || Ok(self.summary.as_ref().map(serde_json::to_string).transpose()?))
    }

    fn report(&self, py: Python<'_>) -> PyResult<Option<String>> {
        call(py, || {
            self.summary.as_ref().map(|summary| report::render_with(summary, Some(self.inner.clone()))).transpose()
        })
    }

    /// The ids, and whether they stand for integers.
    fn ids(&self, of_users: bool) -> (Vec<String>, bool) {
        let ids = if of_users { &self.inner.users } else { &self.inner.items };
        (
            ids.iter().map(unicode).collect(),
            !self.inner.evidence.rules.text_ids[usize::from(!of_users)] && ids.are_integers(),
        )
    }

    fn title(&self, item: String) -> Option<String> {
        self.inner.title(&ids(&[item])[0]).map(ToString::to_string)
    }

    fn embeddings<'py>(&self, py: Python<'py>, of_users: bool) -> Bound<'py, PyBytes> {
        let embeddings = &self.inner.embeddings;
        PyBytes::new(py, bytemuck::cast_slice(if of_users { &embeddings.users } else { &embeddings.items }))
    }

    fn export(&self, py: Python<'_>, folder: PathBuf, overwrite: bool) -> PyResult<Vec<PathBuf>> {
        call(py, || export(&self.inner, &folder, overwrite))
    }

    fn evaluate(&self, py: Python<'_>, rows: Option<Given>, ks: Vec<usize>, keywords: Keywords) -> PyResult<String> {
        call(py, || {
            let (read, hardware): (ReadOptions, Hardware) = (keywords.get()?, keywords.get()?);
            let evaluator = match &rows {
                Some(rows) => in_parallel(|| Evaluator::with_rows(&self.inner, &rows.rows(), &read))?.0,
                None => Evaluator::new(&self.inner)?,
            };
            let (pool, stops) = (hardware.pool()?, std::sync::atomic::AtomicBool::new(false));
            let score = || {
                let device = device_for(hardware.device, &self.inner, evaluator.held_out().users)?.0;
                let proceed =
                    |_, _| if stops.load(Relaxed) { Err(mgcf_engine::error::Interrupted.into()) } else { Ok(()) };
                evaluator.score_watched(&device, &evaluator.lengths(&ks), |_, _| Ok(()), proceed)
            };
            let (sender, receiver) = std::sync::mpsc::channel();
            let evaluation = pool.in_place_scope(|scope| {
                scope.spawn(move |_| _ = sender.send(score()));
                loop {
                    match receiver.recv_timeout(std::time::Duration::from_millis(50)) {
                        Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {
                            check_signals().inspect_err(|_| stops.store(true, Relaxed))?
                        }
                        received => break received?,
                    }
                }
            })?;
            Ok(serde_json::to_string(&evaluation)?)
        })
    }

    fn update(
        &self,
        py: Python<'_>,
        changes: (Given, Option<Given>, Vec<String>),
        keywords: Keywords,
        watch: Watch,
    ) -> PyResult<Self> {
        let (rows, items, removed) = changes;
        call(py, || {
            let (read, hardware) = (keywords.get()?, keywords.get()?);
            let changes = Changes {
                rows: rows.rows(),
                read,
                items: items.map(|items| items.rows()),
                removed_users: ids(&removed),
            };
            let Trained { model, summary } = watch.over(|observer| {
                Trainer::update((*self.inner).clone(), &changes, hardware, &mut |event| observer(Some(event)))
            })?;
            Ok(Trained { model, summary: summary.after(self.summary.clone()) }.into())
        })
    }
}
