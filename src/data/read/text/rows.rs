//! From lines to rows of fields.

use std::io::BufRead;

use anyhow::Result;
use bstr::ByteSlice;
use csv_core::{ReadFieldResult, ReaderBuilder};

use super::lines::Lines;
use crate::data::MAX_LINE;
use crate::data::read::row::Row;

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
    /// The fields of the last row.
    width: usize,
    /// The rows so far that had separators and nothing else.
    pub empty: usize,
}

impl<R: BufRead> Rows<R> {
    pub fn new(lines: Lines<R>, dialect: Dialect) -> Self {
        let terminator = csv_core::Terminator::Any(b'\n');
        let csv = ReaderBuilder::new().delimiter(dialect.separator.byte()).terminator(terminator).build();
        Self { lines, dialect, row: Row::default(), line: Vec::new(), csv, width: 0, empty: 0 }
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
            if !self.split_plain::<true>() {
                if self.has_stray_quote()? {
                    self.split_plain::<false>();
                } else {
                    self.split_quoted()?;
                }
            }
            if self.dialect.separator == Separator::Blanks {
                self.row.spans.retain(|span| !span.is_empty());
            }
            if self.row.broken || !self.row.get(0).is_empty() || self.row.filled() > 0 {
                self.width = if self.row.comment { self.width } else { self.row.width() };
                return Ok(Some(&self.row));
            }
            self.empty += usize::from(self.row.width() > 1 && !self.row.comment);
        }
        Ok(None)
    }

    /// Whether a quote that the line leaves open is just text. Writers that use tabs, bars or colons seldom quote, so
    /// it is if the line is a whole row without it, and so is the next.
    fn has_stray_quote(&mut self) -> Result<bool> {
        let (separator, width) = (self.dialect.separator, self.width);
        let is_whole = |line: &[u8]| line.split(|&byte| byte == separator.byte()).count() == width;
        let opens = |field: &[u8]| field.starts_with(b"\"") && closing_quote(&field[1..]).is_none();
        if !matches!(separator, Separator::Tab | Separator::Bar | Separator::Colons)
            || !is_whole(&self.line)
            || !self.line.split(|&byte| byte == separator.byte()).any(opens)
        {
            return Ok(false);
        }
        let Some(mut next) = self.lines.peek()? else { return Ok(true) };
        separator.normalise(&mut next);
        Ok(is_whole(&next))
    }

    /// Splits a line in place, unless it has a quote and `QUOTES` count.
    #[inline]
    fn split_plain<const QUOTES: bool>(&mut self) -> bool {
        let separator = self.dialect.separator.byte();
        let mut start = 0;
        self.row.spans.clear();
        for (at, &byte) in self.line.iter().enumerate() {
            if byte == separator {
                self.row.spans.push(start..at);
                start = at + 1;
            } else if QUOTES && byte == b'"' {
                return false;
            }
        }
        self.row.spans.push(start..self.line.len());
        std::mem::swap(&mut self.row.text, &mut self.line);
        true
    }

    /// Splits a line as CSV, with any further lines that a quoted field spans.
    fn split_quoted(&mut self) -> Result<()> {
        let Self { lines, dialect, row, line, csv, width, .. } = self;
        let separator = dialect.separator.byte();
        let (mut start, mut end, mut lines_like_rows, mut other_lines) = (0, 0, 0, 0);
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
                        // Text of many lines does not have a row's number of separators in every one.
                        row.broken = lines_like_rows > 1 && other_lines == 0;
                        return Ok(());
                    }
                }
            }
            // A stray quote would swallow the rows up to the next one, so a field of many lines must end cleanly.
            row.continued = true;
            let more = end <= MAX_LINE && lines.next(line)?;
            dialect.separator.normalise(line);
            let like_row = line.split(|&byte| byte == separator).count() == *width && *width > 1;
            *if like_row { &mut lines_like_rows } else { &mut other_lines } += usize::from(!line.is_empty());
            let after_quote = closing_quote(line).and_then(|at| line.get(at + 1));
            if !more || after_quote.is_some_and(|&byte| byte != separator) {
                row.spans.push(start..end);
                row.broken = true;
                return Ok(());
            }
        }
    }
}
