//! Where data comes from, and how it becomes a [`Dataset`].

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::read::Reader;
use super::{Dataset, FileReport, ReadOptions, Shares, Split, Synth, k_core};

/// Everything that decides a [`Dataset`]: loading an equal source from unchanged files gives an equal result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// A file; a folder with `train.*` and perhaps `valid.*` and `test.*`; or `demo`.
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
    /// How to divide a single file. Where parts have their own files, only a missing validation part is cut from
    /// train, in the ratio of the first two shares.
    pub split: Split,
    /// Whether the validation pairs go to train.
    pub no_valid: bool,
    /// If false, test pairs are pooled with train, which is split 9:1:0.
    pub hold_out_test: bool,
}

/// The files of the parts.
struct Files {
    train: PathBuf,
    valid: Option<PathBuf>,
    test: Option<PathBuf>,
    /// Whether `train` is all the data rather than one part of it.
    single: bool,
}

impl Source {
    /// The data at `path`, with the default settings.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            data: path.into(),
            valid: None,
            test: None,
            read: ReadOptions::default(),
            min_user_count: 0,
            min_item_count: 0,
            split: Split::default(),
            no_valid: false,
            hold_out_test: true,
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
        for path in data.into_iter().chain(&mut source.valid).chain(&mut source.test) {
            *path = std::path::absolute(&path).with_context(|| format!("cannot locate {path:?}"))?;
        }
        Ok(source)
    }

    /// The files that loading would read now.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        let Files { train, valid, test, .. } = self.files()?;
        Ok((!self.is_demo()).then_some(train).into_iter().chain(valid).chain(test).collect())
    }

    /// Reads, filters and splits the data.
    pub fn load(&self) -> Result<Dataset> {
        let files = self.files()?;
        let split = Split { shares: self.shares(&files), ..self.split };
        let (pooled_valid, valid) = if self.no_valid { (files.valid, None) } else { (None, files.valid) };
        let (pooled_test, test) = if self.hold_out_test { (None, files.test) } else { (files.test, None) };

        let mut reader = Reader::new(&self.read);
        if self.is_demo() {
            ensure!(
                !self.read.uses_columns() && !split.needs_times(),
                "the demo data has no ratings, times or columns"
            );
            record_demo(&mut reader)?;
        } else {
            reader.read_main(&files.train, split.needs_times())?;
        }
        for path in pooled_valid.iter().chain(&pooled_test) {
            reader.read(path, split.needs_times())?;
        }
        let mut ends = [reader.recorder.len(); 3];
        for (path, end) in [&valid, &test].into_iter().zip(&mut ends[1..]) {
            path.iter().try_for_each(|path| reader.read(path, false))?;
            *end = reader.recorder.len();
        }

        let (mut log, mut report) = (reader.recorder.finish()?, reader.report);
        if self.min_user_count > 0 || self.min_item_count > 0 {
            let before = (log.users.len(), log.items.len(), log.pairs.len());
            k_core::filter(&mut log, &mut ends, self.min_user_count, self.min_item_count);
            report.drop("users left with too few pairs", before.0 - log.users.len());
            report.drop("items left with too few pairs", before.1 - log.items.len());
            report.drop("rows of those users and items", before.2 - log.pairs.len());
        }
        report.split = match split.shares {
            _ if files.single => split.to_string(),
            Shares { valid: 0.0, .. } => "as in the files".to_owned(),
            _ => format!("validation cut from train: {split}"),
        };
        for (pooled, part) in [(pooled_valid, "validation"), (pooled_test, "test")] {
            report.split.extend(pooled.map(|_| format!("; the {part} file is pooled with train")));
        }
        Dataset::assemble(log, ends, &split, report).with_context(|| self.data.display().to_string())
    }

    /// The shares in which the pairs of the training file are divided.
    fn shares(&self, files: &Files) -> Shares {
        let mut shares =
            if self.hold_out_test { self.split.shares } else { Shares { train: 9.0, valid: 1.0, test: 0.0 } };
        if !files.single {
            shares.test = 0.0;
        }
        if self.no_valid || files.valid.is_some() {
            shares.train += std::mem::take(&mut shares.valid);
        }
        shares
    }

    fn files(&self) -> Result<Files> {
        let (valid, test) = (self.valid.clone(), self.test.clone());
        if self.is_demo() || !self.data.is_dir() {
            return Ok(Files { train: self.data.clone(), single: valid.is_none() && test.is_none(), valid, test });
        }
        let find = |given: Option<PathBuf>, part| match (given, part_files(&self.data, part)?.as_slice()) {
            (None, [one, other, ..]) => bail!(
                "both {} and {} could be the {part} part; remove one, or name the files with `valid` and `test`",
                one.display(),
                other.display()
            ),
            (given, found) => Ok(given.or(found.first().cloned())),
        };
        let train = find(None, "train")?.with_context(|| {
            format!("{} holds no train.* file; to split a single file, name that file", self.data.display())
        })?;
        Ok(Files { train, valid: find(valid, "valid")?, test: find(test, "test")?, single: false })
    }
}

/// The files in `folder` that are named for `part`, in any case and with any extension.
pub(super) fn part_files(folder: &Path, part: &str) -> Result<Vec<PathBuf>> {
    let names = if part == "valid" { &["valid", "validation", "val", "dev"][..] } else { &[part] };
    let mut paths = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if path.file_prefix().is_some_and(|stem| names.iter().any(|name| stem.eq_ignore_ascii_case(name))) {
            paths.extend((!path.is_dir()).then_some(path));
        }
    }
    paths.sort();
    Ok(paths)
}

fn record_demo(reader: &mut Reader) -> Result<()> {
    let matrix = Synth::DEMO.generate()?;
    for (user, item) in matrix.pairs() {
        reader.recorder.push(user.to_string().as_bytes(), item.to_string().as_bytes())?;
    }
    reader.report.files.push(FileReport { path: "demo".into(), form: "generated".into(), rows: matrix.len() });
    Ok(())
}
