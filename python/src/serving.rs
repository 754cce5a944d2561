//! Lists, as flat arrays.

use anyhow::{Context, Result};
use mgcf_engine::data::Histories;
use mgcf_engine::data::spelling::unicode;
use mgcf_engine::options::Value;
use mgcf_engine::serve::{self, Device, Found, List, device_for};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::{call, check_signals, in_parallel};
use crate::model::{Model, ids};
use crate::tables::Given;

/// Up to this many lists are made on the caller's thread.
const FEW: usize = 8;

/// `only`, `only_where` and `except`.
#[derive(FromPyObject)]
pub struct Filter(Option<Vec<String>>, Vec<String>, Vec<String>);

impl Filter {
    fn parse(&self) -> Result<serve::Filter> {
        let only_where =
            self.1.iter().map(|text| text.parse().context("invalid value for `only_where`")).collect::<Result<_>>()?;
        Ok(serve::Filter { only: self.0.as_deref().map(ids), only_where, except: ids(&self.2) })
    }
}

fn open(device: &str, model: &Model, queries: usize) -> Result<Device> {
    Ok(device_for(Value::parse(device).context("invalid value for `device`")?, &model.inner, queries)?.0)
}

/// Lists end to end. Each row is an item and its score, and then as many pairs for its reasons, or two gaps.
#[derive(Default)]
struct Flat {
    ids: Vec<String>,
    lengths: Vec<u32>,
    rows: Vec<(u32, f32)>,
}

type Arrays<'py> = (Vec<String>, Bound<'py, PyBytes>, Bound<'py, PyBytes>);

impl Flat {
    fn collect<'a>(
        count: usize,
        reasons: usize,
        mut blocks: impl Iterator<Item = Result<Vec<List<'a>>>> + Send,
    ) -> Result<Self> {
        let mut flat = Self::default();
        while let Some(lists) =
            if count > FEW { check_signals().and_then(|()| in_parallel(|| Ok(blocks.next())))? } else { blocks.next() }
        {
            for list in lists? {
                flat.ids.push(list.id.map(|id| unicode(id)).unwrap_or_default());
                flat.lengths.push(list.hits.len() as u32);
                for (place, hit) in list.hits.iter().enumerate() {
                    flat.rows.push((hit.item(), if list.fallback { f32::NAN } else { hit.score() }));
                    let own = list.reasons.get(place).into_iter().flatten().map(|hit| (hit.item(), hit.score()));
                    flat.rows.extend(own.chain(std::iter::repeat((u32::MAX, f32::NAN))).take(reasons));
                }
            }
        }
        Ok(flat)
    }

    fn arrays(self, py: Python<'_>) -> Arrays<'_> {
        let words: Vec<[u32; 2]> = self.rows.into_iter().map(|(item, score)| [item, score.to_bits()]).collect();
        (
            self.ids,
            PyBytes::new(py, bytemuck::cast_slice(&self.lengths)),
            PyBytes::new(py, bytemuck::cast_slice(&words)),
        )
    }
}

#[pyclass(frozen, module = "mgcf_engine._native")]
pub struct Recommender {
    inner: serve::Recommender,
    reasons: usize,
}

#[pymethods]
impl Recommender {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Model,
        filter: Filter,
        exclude: Option<&str>,
        reasons: usize,
        place: (String, usize),
    ) -> PyResult<Self> {
        let (device, queries) = place;
        call(py, || {
            let filter = filter.parse()?;
            let build = || {
                serve::Recommender::on(
                    &open(&device, model, queries)?,
                    model.inner.clone(),
                    filter.apply(&model.inner)?.as_ref(),
                )
            };
            let mut inner = in_parallel(build)?.explaining(reasons);
            if let Some(exclude) = exclude {
                inner = inner.excluding(Value::parse(exclude).context("invalid value for `exclude`")?);
            }
            Ok(Self { inner, reasons })
        })
    }

    fn users<'py>(
        &self,
        py: Python<'py>,
        users: Option<Vec<String>>,
        k: usize,
        fallback: bool,
    ) -> PyResult<Arrays<'py>> {
        let flat = call(py, || {
            let Some(users) = users.as_deref().map(ids) else {
                return Flat::collect(usize::MAX, self.reasons, self.inner.for_all(k));
            };
            if !fallback {
                self.inner.ensure_users(&users)?;
            }
            Flat::collect(users.len(), self.reasons, self.inner.for_users(&users, k))
        })?;
        Ok(flat.arrays(py))
    }

    fn history<'py>(&self, py: Python<'py>, items: Vec<String>, k: usize) -> PyResult<Arrays<'py>> {
        let list = || Ok(vec![self.inner.for_history(&ids(&items), k)?.0]);
        Ok(call(py, || Flat::collect(1, self.reasons, std::iter::once(list())))?.arrays(py))
    }

    fn histories<'py>(&self, py: Python<'py>, rows: Given, k: usize) -> PyResult<Arrays<'py>> {
        let flat = call(py, || {
            let model = self.inner.model();
            let histories = Histories::read(&rows.rows(), &model.evidence.rules, &model.items)?;
            Flat::collect(histories.users.len(), self.reasons, self.inner.for_histories(&histories, k))
        })?;
        Ok(flat.arrays(py))
    }
}

#[pyclass(frozen, module = "mgcf_engine._native")]
pub struct Similar(serve::Similar);

#[pymethods]
impl Similar {
    #[new]
    fn new(py: Python<'_>, model: &Model, filter: Filter, of_users: bool, place: (String, usize)) -> PyResult<Self> {
        let (device, queries) = place;
        call(py, || {
            let (filter, inner) = (filter.parse()?, &model.inner);
            let users = |only: &Vec<Vec<u8>>| {
                let mut indices: Vec<u32> = only.iter().filter_map(|id| inner.users.find(id)).collect();
                indices.sort_unstable();
                Found { indices, unknown: Vec::new() }
            };
            let only = if of_users { filter.only.as_ref().map(users) } else { filter.apply(inner)? };
            Ok(Self(in_parallel(|| {
                serve::Similar::of(of_users, &open(&device, model, queries)?, inner.clone(), only.as_ref())
            })?))
        })
    }

    fn to<'py>(&self, py: Python<'py>, items: Option<Vec<String>>, k: usize) -> PyResult<Arrays<'py>> {
        let flat = call(py, || match items {
            Some(items) => Flat::collect(items.len(), 0, self.0.to_each(&ids(&items), k)?),
            None => Flat::collect(usize::MAX, 0, self.0.to_all(k)),
        })?;
        Ok(flat.arrays(py))
    }
}
