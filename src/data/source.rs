//! Where data comes from, and how it becomes a [`Dataset`].

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::files::Files;
use super::read::{Input, Reader, ZERO_LABELS, is_standard_input};
use super::{Dataset, FileReport, ReadOptions, Rules, Shares, Split, SplitBy, Synth, k_core, noise};

/// Everything that decides a [`Dataset`]: loading an equal source from unchanged files gives an equal result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// A file; a folder with `train.*` and perhaps `valid.*` and `test.*`; a folder of like files; `-` for standard
    /// input; or `demo`.
    pub data: PathBuf,
    /// A file of validation pairs, in place of the folder's.
    pub valid: Option<PathBuf>,
    /// A file of test pairs, in place of the folder's.
    pub test: Option<PathBuf>,
    /// How to read each file, and which rows to keep.
    pub read: ReadOptions,
    /// Users with fewer distinct items than this are dropped, until none is left.
    pub min_user_count: u32,
    /// Items with fewer distinct users than this are dropped, until none is left.
    pub min_item_count: u32,
    /// Users with more distinct items than this are dropped first.
    #[serde(default)]
    pub max_user_count: Option<u32>,
    /// Whether an item that a user has had counts as an answer, and is listed.
    #[serde(default)]
    pub repeats: bool,
    /// A catalogue of the items.
    #[serde(default)]
    pub items: Option<PathBuf>,
    /// How to divide a single file. Where parts have their own files, only a missing validation part is cut from
    /// train, in the ratio of the first two shares.
    pub split: Split,
    /// Whether the validation pairs go to train.
    pub no_valid: bool,
    /// If false, test pairs are pooled with train, which is split 9:1:0.
    pub hold_out_test: bool,
    /// The share of the training pairs that get a wrong item.
    #[serde(default)]
    pub noise: f64,
}

/// Tables in the place of a source's files.
#[derive(Clone, Debug, Default)]
pub struct InMemory {
    /// For the data, validation and test.
    pub parts: [Option<Vec<RecordBatch>>; 3],
    /// For the catalogue.
    pub items: Option<Vec<RecordBatch>>,
}

impl Source {
    /// As [`load`](Self::load), with those `tables` that there are.
    pub fn load_from(&self, tables: &InMemory) -> Result<Dataset> {
        let data = self.load_with(tables.parts.each_ref().map(Option::as_deref))?;
        tables.items.iter().try_fold(data, |data, items| data.with_items(&super::Rows::Table(items.clone())))
    }

    /// The data at `path`, with the default settings.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            data: path.into(),
            valid: None,
            test: None,
            read: ReadOptions::default(),
            min_user_count: 0,
            min_item_count: 0,
            max_user_count: None,
            repeats: false,
            items: None,
            split: Split::default(),
            no_valid: false,
            hold_out_test: true,
            noise: 0.0,
        }
    }

    /// Whether this is the generated data. A file or folder of that name is reached as `./demo`.
    pub fn is_demo(&self) -> bool {
        self.data.as_os_str() == "demo"
    }

    /// The same source, with paths that do not depend on the working directory.
    pub fn absolute(&self) -> Result<Self> {
        let mut source = self.clone();
        let data = (!self.is_demo()).then_some(&mut source.data);
        for path in data.into_iter().chain(&mut source.valid).chain(&mut source.test).chain(&mut source.items) {
            if is_standard_input(path) {
                continue;
            }
            *path = std::path::absolute(&path).with_context(|| format!("cannot locate {path:?}"))?;
        }
        Ok(source)
    }

    /// The same source with the paper's protocol, which splits at random unless it is told otherwise.
    pub fn as_in_papers(&self) -> Self {
        let automatic = self.split.by == SplitBy::Auto && !self.split.needs_times();
        Self {
            split: Split { by: if automatic { SplitBy::Random } else { self.split.by }, ..self.split },
            ..self.clone()
        }
    }

    /// Whether it has a file that can be read only once, such as standard input.
    pub fn is_stream(&self) -> bool {
        let is_stream = |path: &PathBuf| {
            is_standard_input(path) || path.starts_with("/dev/stdin") || path.metadata().is_ok_and(|it| !it.is_file())
        };
        self.paths().is_ok_and(|paths| paths.iter().any(is_stream))
    }

    /// The files that loading would read now.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        Ok(self.files()?.parts.into_iter().flatten().chain(self.items.clone()).collect())
    }

    /// Reads, filters and splits the data.
    pub fn load(&self) -> Result<Dataset> {
        self.load_with([None; 3])
    }

    /// The same, with tables in memory in the place of the files of the data, validation and test.
    pub fn load_with(&self, tables: [Option<&[RecordBatch]>; 3]) -> Result<Dataset> {
        noise::check(self.noise)?;
        let files = if tables[0].is_some() { self.given_files()? } else { self.files()? };
        let mut parts = files.parts.each_ref().map(|paths| Vec::from_iter(paths.iter().map(|path| Input::File(path))));
        for (part, table) in parts.iter_mut().zip(tables) {
            table.into_iter().for_each(|batches| *part = vec![Input::Batches(batches)]);
        }
        let single = files.single && tables[1].is_none() && tables[2].is_none();
        let [train, mut valid, mut test] = parts;
        let split = Split { shares: self.shares(single, !valid.is_empty()), ..self.split };
        let pooled_valid = if self.no_valid { std::mem::take(&mut valid) } else { Vec::new() };
        let pooled_test = if self.hold_out_test { Vec::new() } else { std::mem::take(&mut test) };

        let mut reader = Reader::new(&self.read);
        reader.sink.repeats = self.repeats;
        if train.is_empty() {
            let plain = !self.read.uses_columns() && !split.needs_times();
            ensure!(plain, "the demo data has no ratings, times or columns");
            record_demo(&mut reader)?;
        } else {
            reader.read_main(&train, split.needs_times())?;
        }
        [&pooled_valid, &pooled_test].into_iter().try_for_each(|part| reader.read(part, split.needs_times()))?;
        let mut ends = [reader.rows(); 3];
        for (part, end) in [&valid, &test].into_iter().zip(&mut ends[1..]) {
            reader.read(part, false)?;
            *end = reader.rows();
        }

        let text_ids = reader.sink.text_ids;
        let (mut log, mut seen, mut report) = reader.finish(ends)?;
        let rules = Rules {
            read: self.read.clone(),
            least: [self.min_user_count, self.min_item_count],
            most: self.max_user_count,
            repeats: self.repeats,
            text_ids: [text_ids[0] && log.users.are_integers(), text_ids[1] && log.items.are_integers()],
            labelled: report.dropped.iter().any(|dropped| dropped.what == ZERO_LABELS),
        };
        k_core::apply(&rules, &mut log, &mut seen, &mut report)?;
        let mut data = Dataset::assemble(log, &split, rules, report)
            .with_context(|| if tables[0].is_some() { "the table".into() } else { self.data.display().to_string() })?;
        let account = &mut data.report.split;
        *account = match split.shares {
            _ if single => std::mem::take(account),
            Shares { valid: 0.0, .. } => "as in the files".to_owned(),
            _ => format!("validation cut from train: {account}"),
        };
        for (pooled, part) in [(pooled_valid, "validation"), (pooled_test, "test")] {
            account.extend(pooled.first().map(|_| format!("; the {part} file is pooled with train")));
        }
        data.corrupt(self.noise, split.seed);
        data.seen = seen.into_pairs()?;
        let Some(path) = &self.items else { return Ok(data) };
        data.with_items(&super::Rows::Path(path.clone()))
    }

    /// The shares in which the pairs of the training file are divided.
    fn shares(&self, single: bool, has_valid: bool) -> Shares {
        let mut shares =
            if self.hold_out_test { self.split.shares } else { Shares { train: 9.0, valid: 1.0, test: 0.0 } };
        if !single {
            shares.test = 0.0;
        }
        if self.no_valid || has_valid {
            shares.train += std::mem::take(&mut shares.valid);
        }
        shares
    }

    fn files(&self) -> Result<Files> {
        if self.is_demo() { self.given_files() } else { Files::find(&self.data, self.held_out()) }
    }

    /// The files of the held-out parts alone.
    fn given_files(&self) -> Result<Files> {
        let mut files = Files::find("".as_ref(), self.held_out())?;
        files.parts[0].clear();
        Ok(files)
    }

    fn held_out(&self) -> [Option<&Path>; 2] {
        [self.valid.as_deref(), self.test.as_deref()]
    }
}

fn record_demo(reader: &mut Reader) -> Result<()> {
    let matrix = Synth::DEMO.generate()?;
    for (user, item) in matrix.pairs() {
        reader.sink.kept.push(user.to_string().as_bytes(), item.to_string().as_bytes())?;
    }
    reader.sink.report.files.push(FileReport { path: "demo".into(), form: "generated".into(), rows: matrix.len() });
    Ok(())
}
