//! One row of cells, from any kind of source.

use std::ops::Range;

use anyhow::{Result, bail};
use bstr::ByteSlice;

use crate::data::report::quoted;

/// The fields of one row.
#[derive(Clone, Default)]
pub struct Row {
    pub(super) text: Vec<u8>,
    pub(super) spans: Vec<Range<usize>>,
    /// The line on which the row starts.
    pub line: u64,
    /// Whether the line began with `# ` or `% `, which is not part of the fields.
    pub comment: bool,
    /// Whether a quote was opened and not properly closed.
    pub broken: bool,
    /// Whether a quoted field goes on to a later line.
    pub(super) continued: bool,
}

impl Row {
    /// A row of these fields.
    pub fn of(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut row = Self::default();
        fields.into_iter().for_each(|field| row.push(field.as_ref()));
        row
    }

    /// Takes all fields away, and moves to another line.
    #[inline]
    pub fn reset(&mut self, line: u64) {
        self.text.clear();
        self.spans.clear();
        self.line = line;
    }

    #[inline]
    pub fn push(&mut self, field: &[u8]) {
        self.spans.push(self.text.len()..self.text.len() + field.len());
        self.text.extend_from_slice(field);
    }

    /// Replaces a field by what `write` appends to its argument. Missing fields before it become empty.
    #[inline]
    pub fn set(&mut self, column: usize, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let start = self.text.len();
        write(&mut self.text)?;
        while self.spans.len() <= column {
            self.spans.push(0..0);
        }
        self.spans[column] = start..self.text.len();
        Ok(())
    }

    /// The number of fields, empty ones included.
    #[inline]
    pub fn width(&self) -> usize {
        self.spans.len()
    }

    /// The number of fields up to the last that is not empty.
    #[inline]
    pub fn filled(&self) -> usize {
        (0..self.width()).rfind(|&column| !self.get(column).is_empty()).map_or(0, |last| last + 1)
    }

    /// A field without the white space around it; empty beyond the last.
    #[inline(always)]
    pub fn get(&self, column: usize) -> &[u8] {
        self.spans.get(column).map_or(&[], |span| trim(&self.text[span.clone()]))
    }

    /// The fields up to the last that is not empty.
    pub fn fields(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.filled()).map(|column| self.get(column))
    }

    /// Checks columns of ids, in which a line break comes from a stray quote.
    #[inline]
    pub fn check_on_one_line(&self, columns: impl IntoIterator<Item = usize>) -> Result<()> {
        if self.continued
            && let Some(id) = columns.into_iter().map(|at| self.get(at)).find(|id| id.contains(&b'\n'))
        {
            bail!("expected an id on one line, found {}; is a quote misplaced?", quoted(id));
        }
        Ok(())
    }

    /// The first fields, for a message.
    pub fn listed(&self) -> String {
        let more = (self.filled() > 20).then(|| "...".to_owned());
        self.fields().take(20).map(quoted).chain(more).collect::<Vec<_>>().join(", ")
    }
}

/// Removes white space, such as the no-break spaces of a web page, from both ends.
#[inline(always)]
pub fn trim(field: &[u8]) -> &[u8] {
    match field {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => field,
        _ => trim_slowly(field),
    }
}

#[inline(never)]
fn trim_slowly(field: &[u8]) -> &[u8] {
    field.trim_with(char::is_whitespace)
}
