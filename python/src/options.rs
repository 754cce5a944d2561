//! Keywords, as the library's settings.

use anyhow::Result;
use mgcf_engine::config::Settings;
use mgcf_engine::data::{DataOptions, ReadOptions};
use mgcf_engine::options::{Options, Setting};
use mgcf_engine::train::Hardware;
use pyo3::prelude::*;

/// Names and values. Python has refused the names that the call does not take.
#[derive(FromPyObject)]
pub struct Keywords(Vec<(String, String)>);

impl Keywords {
    /// Those that belong to `T`.
    pub fn get<T: Options>(&self) -> Result<T> {
        let (mut options, mut own) =
            (T::default(), self.0.iter().filter(|(name, _)| T::ALL.iter().any(|it| it.name == name)));
        own.try_for_each(|(name, text)| options.set(name, text)).map(|()| options)
    }
}

/// Each setting's group, name and help, and whether it can be given several times.
#[pyfunction]
pub fn settings() -> Vec<(&'static str, &'static str, &'static str, bool)> {
    let groups =
        [("model", Settings::ALL), ("data", DataOptions::ALL), ("read", ReadOptions::ALL), ("hardware", Hardware::ALL)];
    groups
        .into_iter()
        .flat_map(|(group, all)| all.iter().map(move |it: &Setting| (group, it.name, it.help, it.repeats)))
        .collect()
}
