//! Reading files of interactions.

use std::path::Path;

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::log::Recorder;
use super::{Csr, Dataset, FileReport, Ids, ReadOptions, Report, Shares, Split};

/// Reads all pairs of one file, unsplit: its users, its items, the users x items matrix and the report.
pub fn read_pairs(path: impl AsRef<Path>, options: &ReadOptions) -> Result<(Ids, Ids, Csr, Report)> {
    let mut reader = Reader::new(options);
    reader.read(path.as_ref(), false)?;
    let log = reader.recorder.finish();
    let ends = [log.pairs.len(); 3];
    let whole = Split { shares: Shares { train: 1.0, valid: 0.0, test: 0.0 }, ..Split::default() };
    let data = Dataset::assemble(log, ends, &whole, reader.report)?;
    Ok((data.users, data.items, data.train, data.report))
}

/// Reads a file with one id a line.
pub fn read_id_list(path: impl AsRef<Path>) -> Result<Vec<Vec<u8>>> {
    Ok(std::fs::read(path)?.lines().map(<[u8]>::trim_ascii).filter(|id| !id.is_empty()).map(Vec::from).collect())
}

pub(super) fn parse_time(text: &[u8]) -> Result<i64> {
    Ok(text.to_str()?.parse::<jiff::Timestamp>()?.as_microsecond())
}

/// Reads the files of one data set into one log.
pub(super) struct Reader<'a> {
    options: &'a ReadOptions,
    pub recorder: Recorder,
    pub report: Report,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self { options, recorder: Recorder::default(), report: Report::default() }
    }

    pub fn read_main(&mut self, path: &Path, keep_times: bool) -> Result<()> {
        self.read(path, keep_times)
    }

    pub fn read(&mut self, path: &Path, keep_times: bool) -> Result<()> {
        anyhow::ensure!(!keep_times && !self.options.uses_columns(), "adjacency lists have no columns");
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        for line in text.lines() {
            let mut ids = line.split(u8::is_ascii_whitespace).filter(|id| !id.is_empty());
            let Some(user) = ids.next() else { continue };
            ids.try_for_each(|item| self.recorder.push(user, item))?;
        }
        let rows = text.lines().count();
        self.report.files.push(FileReport { path: path.display().to_string(), form: "adjacency lists".into(), rows });
        Ok(())
    }
}
