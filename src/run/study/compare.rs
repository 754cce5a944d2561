//! Planning a comparison of models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::plan::{self, Entry, Kind, Study, repeated};
use super::{Contender, Results, Row, settings};
use crate::config::{ModelKind, Settings};
use crate::data::{InMemory, Source};
use crate::error::{as_flags, checking};
use crate::train::Hardware;

/// Several models, each trained over several seeds on one split.
#[derive(Clone, Debug)]
pub struct Comparison<M = ModelKind> {
    /// The data, which must have test pairs.
    pub source: Source,
    /// The settings of every model that takes them. Their `model` is not used, and their `seed` is the first.
    pub settings: Settings,
    /// The models or [`Contender`]s, in the table's order.
    pub models: Vec<M>,
    /// The runs of each model that is trained.
    pub seeds: usize,
    /// Folders of finished sweeps on the same split. Each gives its model every setting but `k`, `seed` and `refit`.
    pub settings_from: Vec<PathBuf>,
}

/// What a sweep chose.
struct Choice<'a> {
    folder: &'a Path,
    fingerprint: String,
    model: ModelKind,
    row: Row,
}

impl<'a> Choice<'a> {
    fn read(folder: &'a Path) -> Result<Self> {
        let shown = folder.display();
        let results = Results::load(folder).with_context(|| format!("{shown} holds no finished sweep"))?;
        ensure!(results.kind == Kind::Sweep, "{shown} holds a comparison, not a sweep");
        let row = results.chosen().with_context(|| format!("the sweep in {shown} chose nothing: its runs failed"))?;
        Ok(Self {
            folder,
            model: row.model.context("the sweep names no model")?,
            row: row.clone(),
            fingerprint: results.fingerprint,
        })
    }

    fn settings(&self, &Settings { k, seed, refit, .. }: &Settings) -> Result<Settings> {
        let mut settings = Settings { model: self.model, k, seed, refit, ..Settings::default() };
        self.row.settings.iter().try_for_each(|(name, value)| settings::set(&mut settings, name, value))?;
        settings.check()?;
        Ok(settings)
    }
}

impl<M: Clone + Into<Contender>> Comparison<M> {
    /// Checks the request and reads the data. A wrong request gives a [`Invalid`](crate::error::Invalid).
    pub fn prepare(&self, hardware: Hardware) -> Result<Study> {
        self.prepare_from(&InMemory::default(), hardware)
    }

    /// The same, with tables in the place of files.
    pub fn prepare_from(&self, tables: &InMemory, hardware: Hardware) -> Result<Study> {
        let rows: Vec<Contender> = self.models.iter().cloned().map(Into::into).collect();
        let (seeds, mut remarks, choices) = checking(|| {
            ensure!(!rows.is_empty(), "name at least one model");
            if let Some(name) = repeated(rows.iter().map(|row| row.name().to_lowercase())) {
                bail!("`models` names {name} twice");
            }
            Ok((
                plan::seeds(self.settings.seed, self.seeds, rows.len())?,
                self.check_flags(&rows)?,
                self.choices(&rows)?,
            ))
        })?;
        let mut study = Study::load(Kind::Compare, (&self.source, tables), seeds, hardware)?;
        checking(|| {
            ensure!(!study.data.test.is_empty(), "the data has no test pairs, so there is nothing to compare on");
            for Choice { folder, fingerprint, model, row } in &choices {
                let (shown, model) = (folder.display(), model.name());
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
        for row in &rows {
            let choice = choices.iter().find(|choice| choice.model == row.model);
            let (settings, _) = checking(|| {
                row.settings(&choice.map_or(Ok(self.settings.clone()), |choice| choice.settings(&self.settings))?)
            })?;
            study.entries.push(Entry { name: row.name().into(), ..Entry::new(settings, &study.data)? });
        }
        Ok(Study { remarks, ..study })
    }

    /// Checks each row's flags, and says which of the shared ones do not apply to which rows.
    fn check_flags(&self, rows: &[Contender]) -> Result<Vec<String>> {
        let mut passed_over = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            let (_, unused) = row.settings(&self.settings)?;
            unused.into_iter().for_each(|flag| passed_over.entry(flag).or_default().push(row.name()));
        }
        let remark = |(flag, names): (&str, Vec<&str>)| {
            let remark = format!("`{flag}` does not apply to {}", names.join(" or "));
            ensure!(names.len() < rows.len(), remark);
            Ok(as_flags(&format!("The flag {remark}.")))
        };
        passed_over.into_iter().map(remark).collect()
    }

    fn choices(&self, rows: &[Contender]) -> Result<Vec<Choice<'_>>> {
        let choices = self.settings_from.iter().map(|folder| Choice::read(folder)).collect::<Result<Vec<_>>>()?;
        if let Some(model) = repeated(choices.iter().map(|choice| choice.model)) {
            bail!("`settings_from` names two sweeps of {}", model.name());
        }
        if let Some(Choice { folder, model, .. }) =
            choices.iter().find(|it| rows.iter().all(|row| row.model != it.model))
        {
            bail!("the sweep in {} is of {}, which is not in `models`", folder.display(), model.name());
        }
        Ok(choices)
    }
}
