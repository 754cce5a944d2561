//! The first rows of a file, and the separator that they show.

use std::cmp::Reverse;

use bstr::ByteSlice;

use super::lines::{Lines, Text};
use super::rows::{Dialect, Rows, Separator, unwrapped};
use crate::data::ReadOptions;
use crate::data::read::columns;
use crate::data::read::row::Row;
use crate::data::read::tally::{commonest, mostly};
use crate::data::read::values::is_digits;

/// The most rows in a sample.
const ROWS: usize = crate::data::read::table::SAMPLE_ROWS;

/// The most rows above the data, beside comments: titles and the header.
pub const PREAMBLE: usize = 60;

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
        let mut rows: Vec<Row> = Vec::new();
        while let Some(row) = reader.next().ok().flatten().filter(|_| rows.len() <= ROWS) {
            // Of a long run of comments, only the last can be a header.
            if row.comment && rows.len() >= 10 && rows[rows.len() - 10..].iter().all(|row| row.comment) {
                rows.remove(rows.len() - 10);
            }
            rows.push(row.clone());
        }
        if text.is_cut && rows.len() > 1 {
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
