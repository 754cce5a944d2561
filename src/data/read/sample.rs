//! The first rows of a file, and the separator that they show.

use std::cmp::Reverse;
use std::hash::Hash;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::columns;
use super::lines::{Lines, Text};
use super::rows::{Dialect, Row, Rows, Separator, unwrapped};
use crate::data::ReadOptions;

/// The most rows in a sample.
const ROWS: usize = 1000;

/// The most rows above the data: titles, comments and the header.
pub const PREAMBLE: usize = 50;

/// The first rows of a file, as one dialect splits them.
pub struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
}

impl Sample {
    /// Samples `text` in the dialect that fits it best.
    pub fn best(text: &Text, options: &ReadOptions) -> Self {
        let lines =
            text.head.split(|byte| b"\r\n".contains(byte)).filter(|line| line.iter().any(u8::is_ascii_alphanumeric));
        let wrapped = mostly(lines.take(ROWS), |line| unwrapped(line).is_some());
        let present =
            |separator: &Separator| *separator == Separator::Blanks || text.head.contains_str(separator.text());
        let separators = Separator::ALL.into_iter().filter(present);
        let samples: Vec<Self> = separators.map(|separator| Self::take(text, Dialect { separator, wrapped })).collect();
        let most_split = samples.iter().map(|sample| sample.split_rows().count()).max().unwrap_or(0);
        samples.into_iter().max_by_key(|sample| sample.merit(options, most_split)).expect("blanks are always tried")
    }

    fn take(text: &Text, dialect: Dialect) -> Self {
        let mut reader = Rows::new(Lines::new(text.head.as_slice()), dialect);
        let mut rows: Vec<Row> = std::iter::from_fn(|| reader.next().ok()?.cloned()).take(ROWS + 1).collect();
        if text.is_cut() && rows.len() > 1 {
            rows.pop();
        }
        Self { dialect, rows }
    }

    fn split_rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().filter(|row| row.filled() > 1 && !row.comment)
    }

    /// The evidence for this separator, strongest first. Spaces occur in titles and dates, so they are the last resort.
    fn merit(&self, options: &ReadOptions, most_split: usize) -> impl Ord + use<> {
        let separator = self.dialect.separator;
        let header = self.fitting_header(options).is_some();
        if separator == Separator::Blanks {
            return (header, true, false, 0, Reverse(separator));
        }
        let rows = self.split_rows();
        let splits = 2 * rows.clone().count() > most_split && !self.hides_blanks();
        let other_separator = |id: &[u8]| Separator::ALL[..5].iter().any(|other| id.contains_str(other.text()));
        let clean_ids = !mostly(rows.clone(), |row| row.fields().take(2).any(other_separator));
        (header, splits, clean_ids, commonest(rows.map(Row::width)).1, Reverse(separator))
    }

    /// Whether spaces do the real separating, as in `1 2 4,5` or in a user, a tab and a list of items.
    fn hides_blanks(&self) -> bool {
        let rows = self.split_rows();
        let spaced_start = |row: &Row| {
            let words: Vec<_> = row.get(0).fields().map(is_digits).collect();
            matches!(words[..], [true, true, _, ..] | [_, _, .., true])
        };
        let list = |row: &&Row| row.filled() == 2 && row.get(1).contains(&b' ') && row.get(1).fields().all(is_digits);
        match self.dialect.separator {
            Separator::Tab => 4 * rows.clone().filter(list).count() > rows.count(),
            _ => mostly(rows, spaced_start),
        }
    }

    /// The rows near the top that name a user column and an item column.
    pub fn headers(&self, options: &ReadOptions) -> impl Iterator<Item = usize> {
        (0..self.rows.len().min(PREAMBLE)).filter(|&at| columns::names_both_ids(&self.rows[at], options))
    }

    /// The first of those that is as wide as the rows below it.
    pub fn fitting_header(&self, options: &ReadOptions) -> Option<usize> {
        self.headers(options).find(|&at| {
            let header = &self.rows[at];
            let below = commonest(self.rows[at + 1..].iter().map(Row::width)).0;
            below.is_none_or(|width| (header.filled()..=header.width()).contains(&width))
        })
    }
}

/// Whether more than half of `things` pass.
pub fn mostly<T>(things: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    things.map(|thing| if test(thing) { 1 } else { -1 }).sum::<i64>() > 0
}

/// The most frequent value, the earliest of equals, and how often it occurs.
pub fn commonest<T: Hash + Eq>(values: impl Iterator<Item = T>) -> (Option<T>, usize) {
    let mut counts = HashMap::default();
    for (at, value) in values.enumerate() {
        counts.entry(value).or_insert((0, Reverse(at))).0 += 1;
    }
    counts.into_iter().max_by_key(|entry| entry.1).map_or((None, 0), |(value, (count, _))| (Some(value), count))
}

pub fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}
