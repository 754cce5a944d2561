//! Planning a sweep over a grid of settings.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::plan::{self, Entry, Kind, Study, repeated};
use super::settings;
use crate::config::Settings;
use crate::data::{InMemory, Source};
use crate::error::checking;
use crate::train::Hardware;

/// One flag of a grid, and its values. It parses from `layers=1,2,3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    /// A flag of `train`, without its leading dashes.
    pub flag: String,
    /// Its values, as that flag takes them.
    pub values: Vec<String>,
}

impl FromStr for Axis {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (flag, values) = text.split_once('=').context("expected a flag and its values, such as layers=1,2,3")?;
        Ok(Self { flag: flag.replace('_', "-"), values: values.split(',').map(|value| value.trim().into()).collect() })
    }
}

/// One model, trained with every combination of a grid's values on one split.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The data, which must have validation pairs.
    pub source: Source,
    /// The model, and the settings that the grid does not replace. Their `seed` is the first.
    pub settings: Settings,
    /// The flags to vary. In the table, the last varies fastest.
    pub grid: Vec<Axis>,
    /// The runs of each combination.
    pub seeds: usize,
}

impl Sweep {
    /// Checks the request and reads the data. A wrong request gives a [`Invalid`](crate::error::Invalid).
    pub fn prepare(&self, hardware: Hardware) -> Result<Study> {
        self.prepare_from(&InMemory::default(), hardware)
    }

    /// The same, with tables in the place of files.
    pub fn prepare_from(&self, tables: &InMemory, hardware: Hardware) -> Result<Study> {
        let rows = self.grid.iter().fold(1, |rows, axis| axis.values.len().saturating_mul(rows));
        let (seeds, combinations) =
            checking(|| Ok((plan::seeds(self.settings.seed, self.seeds, rows)?, self.combinations()?)))?;
        let mut study = Study::load(Kind::Sweep, (&self.source, tables), seeds, hardware)?;
        for settings in combinations {
            let entry = Entry::new(settings, &study.data)?;
            // Resolved and sorted, so that another spelling or order of the grid finds the same folder.
            let varied = entry.values.iter().filter(|(name, _)| self.grid.iter().any(|axis| axis.flag == **name));
            let name = varied.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",");
            study.entries.push(Entry { name, ..entry });
        }
        checking(|| {
            ensure!(
                !study.data.valid.is_empty(),
                "a sweep chooses on validation, and the data has no validation pairs"
            );
            match repeated(study.entries.iter().map(|entry| &entry.name)) {
                Some(name) => bail!("two of the grid's combinations come to {name}"),
                None => Ok(()),
            }
        })?;
        Ok(Study { grid: self.grid.iter().map(|axis| axis.flag.clone()).collect(), ..study })
    }

    fn combinations(&self) -> Result<Vec<Settings>> {
        ensure!(!self.grid.is_empty(), "the grid is empty");
        let names = settings::names();
        for Axis { flag, values } in &self.grid {
            ensure!(names.contains(flag), "`grid` cannot vary {flag:?}; it takes {}", names.join(", "));
            ensure!(!values.is_empty(), "`grid` gives {flag} no values");
        }
        if let Some(flag) = repeated(self.grid.iter().map(|axis| &axis.flag)) {
            bail!("`grid` names {flag} twice");
        }
        let mut combinations = vec![self.settings.clone()];
        for Axis { flag, values } in &self.grid {
            for settings in std::mem::take(&mut combinations) {
                for value in values {
                    let mut settings = settings.clone();
                    settings::set(&mut settings, flag, value)?;
                    combinations.push(settings);
                }
            }
        }
        combinations.iter().try_for_each(Settings::check)?;
        Ok(combinations)
    }
}
