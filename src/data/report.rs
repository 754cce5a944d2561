//! What was read, how, and what was left out.

use std::fmt;

use bstr::ByteSlice;
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::spelling::printable;
use super::{Csr, Ids};

/// A folder can have thousands.
pub(crate) const SHOWN_FILES: usize = 5;

/// An account of one data set, for people to check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The files, in the order read.
    pub files: Vec<FileReport>,
    /// How pairs were divided; empty if they were not.
    pub split: String,
    /// Everything that was left out.
    pub dropped: Vec<Dropped>,
    /// Distinct users in all parts.
    pub users: usize,
    /// Distinct items in all parts.
    pub items: usize,
    /// The first few user ids, quoted for display.
    pub sample_users: Vec<String>,
    /// The first few item ids, quoted for display.
    pub sample_items: Vec<String>,
    /// Training pairs.
    pub train: usize,
    /// Validation pairs.
    pub valid: usize,
    /// Test pairs.
    pub test: usize,
    /// Users with a validation pair.
    pub valid_users: usize,
    /// Users with a held-out pair and no training pair.
    pub cold_users: usize,
    /// Items with a held-out pair and no training pair.
    pub cold_items: usize,
    /// Held-out pairs moved into train because an earlier model trained on them.
    pub kept_in_train: usize,
    /// The first and the last time of the rows that were kept, as they were understood.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<[String; 2]>,
    /// Users whose split falls among pairs of one time, where the order of the rows decided.
    pub tied_users: usize,
    /// Rows that were kept although their time is missing or a placeholder.
    pub untimed_rows: usize,
    /// The share of the validation pairs, before any were left out, whose user had the item already.
    pub repeat_share: f64,
    /// Anything else that the reader should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// How one file was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileReport {
    /// The path as it was given.
    pub path: String,
    /// Its form, separator and columns, in words.
    pub form: String,
    /// Its rows of data, before any filter.
    pub rows: usize,
}

/// One kind of thing that was left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// What and why, such as `repeated pairs`.
    pub what: String,
    /// How many.
    pub count: usize,
}

impl Report {
    /// Adds to the count of `what`.
    pub(super) fn drop(&mut self, what: &str, count: usize) {
        match self.dropped.iter_mut().find(|dropped| dropped.what == what) {
            Some(dropped) => dropped.count += count,
            None if count > 0 => self.dropped.push(Dropped { what: what.to_owned(), count }),
            None => {}
        }
    }

    pub(super) fn note_times(&mut self, log: &super::log::Log) {
        self.times = log.span().map(|span| span.map(|time| time.describe(span[1].is_count())));
    }

    /// What was dropped, as the end of a sentence.
    pub(super) fn dropped_in_brief(&self) -> String {
        self.dropped.iter().map(|dropped| format!("; dropped {}: {}", dropped.what, dropped.count)).collect()
    }

    /// Counts the ids and the pairs of the three parts.
    pub(super) fn count(&mut self, users: &Ids, items: &Ids, [train, valid, test]: [&Csr; 3]) {
        let samples = |ids: &Ids| ids.iter().take(4).map(quoted).collect();
        (self.users, self.sample_users) = (users.len(), samples(users));
        (self.items, self.sample_items) = (items.len(), samples(items));
        (self.train, self.valid, self.test) = (train.len(), valid.len(), test.len());
        self.valid_users = valid.occupied_rows().len();

        let cold = |trained: bool, held_out: bool| held_out && !trained;
        let has = |part: &Csr, user| !part.row(user).is_empty();
        self.cold_users = (0..users.len()).filter(|&u| cold(has(train, u), has(valid, u) || has(test, u))).count();
        let [train, valid, test] = [train, valid, test].map(Csr::column_counts);
        self.cold_items = (0..items.len()).filter(|&i| cold(train[i] > 0, valid[i] + test[i] > 0)).count();
    }
}

/// Bytes from a file as they appear in a message: in quotes, cut short, and with control characters escaped.
pub(super) fn quoted(text: &[u8]) -> String {
    match text.char_indices().nth(60) {
        Some((cut, ..)) => format!("{:?}...", text[..cut].as_bstr()),
        None => format!("{:?}", text.as_bstr()),
    }
}

impl fmt::Display for Report {
    /// Writes one fact a line, with no line break at the end.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let n = |count: usize| HumanCount(count as u64);
        for file in self.files.iter().take(SHOWN_FILES) {
            let rows = if file.rows == 1 { "row" } else { "rows" };
            writeln!(f, "Read     {}: {} {rows}; {}", printable(file.path.as_bytes()), n(file.rows), file.form)?;
        }
        if let Some(rest) = self.files.get(SHOWN_FILES..).filter(|rest| !rest.is_empty()) {
            writeln!(f, "Read     {} more files: {} rows", n(rest.len()), n(rest.iter().map(|file| file.rows).sum()))?;
        }
        for dropped in &self.dropped {
            writeln!(f, "Dropped  {}: {}", printable(dropped.what.as_bytes()), n(dropped.count))?;
        }
        writeln!(f, "Users    {}, such as {}", n(self.users), self.sample_users.join(", "))?;
        writeln!(f, "Items    {}, such as {}", n(self.items), self.sample_items.join(", "))?;
        if let Some([first, last]) = &self.times {
            writeln!(f, "Times    {first} to {last}")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "Note     {note}"))?;
        if self.split.is_empty() {
            return write!(f, "Pairs    {}", n(self.train));
        }
        writeln!(f, "Split    {}", self.split)?;
        write!(f, "Pairs    {} train, {} valid, {} test", n(self.train), n(self.valid), n(self.test))?;
        for (what, count) in [
            ("held-out users without a training pair", self.cold_users),
            ("held-out items without a training pair", self.cold_items),
            ("held-out pairs moved to train because the earlier model trained on them", self.kept_in_train),
            ("users who are split among pairs of one time, by the order of the rows", self.tied_users),
            ("rows without a time, which count as the oldest", self.untimed_rows),
        ] {
            if count > 0 {
                write!(f, "\nNote     {what}: {}", n(count))?;
            }
        }
        Ok(())
    }
}
