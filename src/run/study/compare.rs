//! Planning a comparison of models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::plan::{self, Entry, Kind, Study, repeated};
use super::{Results, Row, settings};
use crate::config::{ModelKind, Settings};
use crate::data::{InMemory, Source};
use crate::error::{as_flags, checking};
use crate::train::Hardware;

/// Several models, each trained over several seeds on one split.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The data, which must have test pairs.
    pub source: Source,
    /// The settings of every model that takes them. Their `model` is not used, and their `seed` is the first.
    pub settings: Settings,
    /// The models, in the table's order.
    pub models: Vec<ModelKind>,
    /// The runs of each model.
    pub seeds: usize,
    /// Folders of finished sweeps on the same split. Each gives its model every setting but `k`, `seed` and `refit`.
    pub settings_from: Vec<PathBuf>,
}

/// What a sweep chose.
struct Choice<'a> {
    folder: &'a Path,
    fingerprint: String,
    row: Row,
}

impl<'a> Choice<'a> {
    fn read(folder: &'a Path) -> Result<Self> {
        let shown = folder.display();
        let results = Results::load(folder).with_context(|| format!("{shown} holds no finished sweep"))?;
        ensure!(results.kind == Kind::Sweep, "{shown} holds a comparison, not a sweep");
        let row = results.chosen().with_context(|| format!("the sweep in {shown} chose nothing: its runs failed"))?;
        Ok(Self { folder, row: row.clone(), fingerprint: results.fingerprint })
    }

    fn settings(&self, &Settings { k, seed, refit, .. }: &Settings) -> Result<Settings> {
        let mut settings = Settings { model: self.row.model, k, seed, refit, ..Settings::default() };
        self.row.settings.iter().try_for_each(|(name, value)| settings::set(&mut settings, name, value))?;
        settings.check()?;
        Ok(settings)
    }
}

impl Comparison {
    /// Checks the request and reads the data. A wrong request gives a [`Invalid`](crate::error::Invalid).
    pub fn prepare(&self, hardware: Hardware) -> Result<Study> {
        self.prepare_from(&InMemory::default(), hardware)
    }

    /// The same, with tables in the place of files.
    pub fn prepare_from(&self, tables: &InMemory, hardware: Hardware) -> Result<Study> {
        let (seeds, mut remarks, choices) = checking(|| {
            ensure!(!self.models.is_empty(), "name at least one model");
            if let Some(model) = repeated(&self.models) {
                bail!("`models` names {} twice", model.name());
            }
            Ok((plan::seeds(self.settings.seed, self.seeds, self.models.len())?, self.check_flags()?, self.choices()?))
        })?;
        let mut study = Study::load(Kind::Compare, (&self.source, tables), seeds, hardware)?;
        checking(|| {
            ensure!(!study.data.test.is_empty(), "the data has no test pairs, so there is nothing to compare on");
            for Choice { folder, fingerprint, row } in &choices {
                let (shown, model) = (folder.display(), row.model.name());
                ensure!(
                    *fingerprint == study.fingerprint_text(),
                    "the sweep in {shown} used other data or another split, so its validation pairs may be test \
                     pairs here; give both commands the same data flags"
                );
                remarks.push(format!(
                    "The settings of {model} come from the sweep in {shown}, which chose {} on validation, and not \
                     from flags.",
                    row.name
                ));
            }
            Ok(())
        })?;
        for &model in &self.models {
            let settings = match choices.iter().find(|choice| choice.row.model == model) {
                Some(choice) => checking(|| choice.settings(&self.settings))?,
                None => self.settings.for_model(model).0,
            };
            study.entries.push(Entry::new(settings, &study.data)?);
        }
        Ok(Study { remarks, ..study })
    }

    /// Checks each model's flags, and says which do not apply to which models.
    fn check_flags(&self) -> Result<Vec<String>> {
        let mut passed_over = BTreeMap::<_, Vec<_>>::new();
        for &model in &self.models {
            let (settings, unused) = self.settings.for_model(model);
            settings.check()?;
            unused.into_iter().for_each(|flag| passed_over.entry(flag).or_default().push(model.name()));
        }
        let remark = |(flag, models): (&str, Vec<&str>)| {
            let remark = format!("`{flag}` does not apply to {}", models.join(" or "));
            ensure!(models.len() < self.models.len(), remark);
            Ok(as_flags(&format!("The flag {remark}.")))
        };
        passed_over.into_iter().map(remark).collect()
    }

    fn choices(&self) -> Result<Vec<Choice<'_>>> {
        let choices = self.settings_from.iter().map(|folder| Choice::read(folder)).collect::<Result<Vec<_>>>()?;
        if let Some(model) = repeated(choices.iter().map(|choice| choice.row.model)) {
            bail!("`settings_from` names two sweeps of {}", model.name());
        }
        if let Some(Choice { folder, row, .. }) = choices.iter().find(|choice| !self.models.contains(&choice.row.model))
        {
            bail!("the sweep in {} is of {}, which is not in `models`", folder.display(), row.model.name());
        }
        Ok(choices)
    }
}
