//! Files to load, and results as text.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use mgcf_engine::data::{Csr, Dataset, Source};
use tempfile::TempDir;

/// A temporary folder with these files.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| drop(put(folder.path(), name, text)));
    folder
}

pub fn put(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    std::fs::write(folder.join(name), bytes).unwrap();
    folder.join(name)
}

/// Loads one file with the settings that `set` changes.
pub fn load_with(bytes: impl AsRef<[u8]>, set: impl FnOnce(&mut Source)) -> Result<Dataset> {
    let folder = folder(&[]);
    let mut source = Source::new(put(folder.path(), "data.csv", bytes));
    set(&mut source);
    source.load()
}

pub fn load(bytes: impl AsRef<[u8]>) -> Result<Dataset> {
    load_with(bytes, |_| {})
}

/// The pairs of one part as sorted `user>item` words.
pub fn words(data: &Dataset, part: &Csr) -> String {
    let word = |(user, item)| format!("{}>{}", data.users.get(user).as_bstr(), data.items.get(item).as_bstr());
    let mut words: Vec<String> = part.pairs().map(word).collect();
    words.sort();
    words.join(" ")
}

pub fn parts(data: &Dataset) -> [String; 3] {
    data.parts().map(|part| words(data, part))
}

/// The pairs of all parts.
pub fn all(data: &Dataset) -> String {
    words(data, &data.train.union(&data.valid).union(&data.test))
}

/// How many things whose description holds `what` were dropped.
pub fn dropped(data: &Dataset, what: &str) -> usize {
    data.report.dropped.iter().filter(|dropped| dropped.what.contains(what)).map(|dropped| dropped.count).sum()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, needles: &[&str]) {
    let message = mgcf_engine::error::as_flags(&format!("{:#}", result.expect_err(&needles.join(" ... "))));
    assert!(needles.iter().all(|needle| message.contains(needle)), "{message:?} lacks some of {needles:?}");
}
