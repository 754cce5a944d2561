//! From lines to rows of fields.

use std::io::BufRead;
use std::ops::Range;

use anyhow::{Result, bail};
use bstr::ByteSlice;
use csv_core::{ReadFieldResult, ReaderBuilder};

use super::lines::Lines;
use crate::data::MAX_LINE;
use crate::data::report::quoted;

/// What stands between fields. Where several fit a file equally well, the earliest here is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Separator {
    Tab,
    Semicolon,
    Comma,
    Bar,
    Colons,
    /// Any run of spaces and tabs.
    Blanks,
}

impl Separator {
    pub const ALL: [Self; 6] = [Self::Tab, Self::Semicolon, Self::Comma, Self::Bar, Self::Colons, Self::Blanks];

    pub fn text(self) -> &'static str {
        ["\t", ";", ",", "|", "::", " "][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["tabs", "semicolons", "commas", "bars", "\"::\"", "spaces"][self as usize]
    }

    /// The one byte that stands for the separator after [`Self::normalise`]. No line holds a CR of its own.
    fn byte(self) -> u8 {
        if self == Self::Colons { b'\r' } else { self.text().as_bytes()[0] }
    }

    #[inline]
    fn normalise(self, line: &mut Vec<u8>) {
        match self {
            Self::Colons => *line = line.replace("::", "\r"),
            Self::Blanks => {
                line.truncate(without_empty_cells(line).len());
                line.iter_mut().for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
            }
            _ => {}
        }
    }
}

/// How a file's lines divide into fields.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub separator: Separator,
    /// Whether whole lines were quoted as one field, as a spreadsheet does with a file that it did not split.
    pub wrapped: bool,
}

/// The fields of one row.
#[derive(Clone, Default)]
pub struct Row {
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
    /// The line on which the row starts.
    pub line: u64,
    /// Whether the line began with `# ` or `% `, which is not part of the fields.
    pub comment: bool,
    /// Whether a quote was opened and not properly closed.
    pub broken: bool,
    /// Whether a quoted field goes on to a later line.
    continued: bool,
}

impl Row {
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
    #[inline]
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
#[inline]
pub fn trim(field: &[u8]) -> &[u8] {
    match field {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => field,
        _ => field.trim_with(char::is_whitespace),
    }
}

/// Whether a line is a comment. The space tells it from an id such as `#1001`.
#[inline]
pub fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#' | b'%'] | [b'#' | b'%', b' ', ..] | [b'#', b'#', ..])
}

/// What is inside `text`, if all of it is one quoted field.
pub fn unquoted(text: &[u8]) -> Option<Vec<u8>> {
    let inside = text.strip_prefix(b"\"")?;
    (closing_quote(inside)? + 1 == inside.len()).then(|| inside[..inside.len() - 1].replace("\"\"", "\""))
}

/// The line inside a wrapped line, which may be followed by empty cells.
pub fn unwrapped(line: &[u8]) -> Option<Vec<u8>> {
    unquoted(without_empty_cells(line))
}

/// A spreadsheet that took a whole line for one cell may add empty cells after it.
fn without_empty_cells(line: &[u8]) -> &[u8] {
    line.trim_end_with(|c| matches!(c, ',' | ';' | '\t' | ' '))
}

/// The first quote that is not doubled.
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = text.find_byte(b'"')?;
    while text.get(at + 1) == Some(&b'"') {
        at += 2 + text[at + 2..].find_byte(b'"')?;
    }
    Some(at)
}

/// The rows of a file, without the blank ones.
pub struct Rows<R> {
    lines: Lines<R>,
    dialect: Dialect,
    row: Row,
    line: Vec<u8>,
    csv: csv_core::Reader,
}

impl<R: BufRead> Rows<R> {
    pub fn new(lines: Lines<R>, dialect: Dialect) -> Self {
        let terminator = csv_core::Terminator::Any(b'\n');
        let csv = ReaderBuilder::new().delimiter(dialect.separator.byte()).terminator(terminator).build();
        Self { lines, dialect, row: Row::default(), line: Vec::new(), csv }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<&Row>> {
        while self.lines.next(&mut self.line)? {
            if self.dialect.wrapped
                && let Some(inside) = unwrapped(&self.line)
            {
                self.line = inside;
            }
            let row = &mut self.row;
            (row.line, row.broken, row.continued) = (self.lines.number, false, false);
            row.comment = is_comment(&self.line);
            if row.comment {
                self.line.remove(0);
                self.line.retain(|&byte| byte != b'"');
            }
            self.dialect.separator.normalise(&mut self.line);
            if !self.split_plain() {
                self.split_quoted()?;
            }
            if self.dialect.separator == Separator::Blanks {
                self.row.spans.retain(|span| !span.is_empty());
            }
            if self.row.broken || !self.row.get(0).is_empty() || self.row.filled() > 0 {
                return Ok(Some(&self.row));
            }
        }
        Ok(None)
    }

    /// Splits a line in place, unless it has a quote.
    #[inline]
    fn split_plain(&mut self) -> bool {
        let separator = self.dialect.separator.byte();
        let mut start = 0;
        self.row.spans.clear();
        for (at, &byte) in self.line.iter().enumerate() {
            if byte == separator {
                self.row.spans.push(start..at);
                start = at + 1;
            } else if byte == b'"' {
                return false;
            }
        }
        self.row.spans.push(start..self.line.len());
        std::mem::swap(&mut self.row.text, &mut self.line);
        true
    }

    /// Splits a line as CSV, with any further lines that a quoted field spans.
    fn split_quoted(&mut self) -> Result<()> {
        let Self { lines, dialect, row, line, csv } = self;
        let separator = dialect.separator.byte();
        let (mut start, mut end) = (0, 0);
        row.spans.clear();
        csv.reset();
        loop {
            line.push(b'\n');
            row.text.resize(end + line.len(), 0);
            let mut input = line.as_slice();
            while !input.is_empty() {
                // CSV takes a quote after a space literally, but people type `1, "tea"`.
                if start == end && separator != b' ' && input.trim_start_with(|c| c == ' ').starts_with(b"\"") {
                    input = input.trim_ascii_start();
                }
                let (result, read, written) = csv.read_field(input, &mut row.text[end..]);
                (input, end) = (&input[read..], end + written);
                if let ReadFieldResult::Field { record_end } = result {
                    row.spans.push(std::mem::replace(&mut start, end)..end);
                    if record_end {
                        return Ok(());
                    }
                }
            }
            // A stray quote would swallow the rows up to the next one, so a field of many lines must end cleanly.
            row.continued = true;
            let more = end <= MAX_LINE && lines.next(line)?;
            dialect.separator.normalise(line);
            let after_quote = closing_quote(line).and_then(|at| line.get(at + 1));
            if !more || after_quote.is_some_and(|&byte| byte != separator) {
                row.spans.push(start..end);
                row.broken = true;
                return Ok(());
            }
        }
    }
}
