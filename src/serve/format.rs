//! The forms of output, and how each holds an id.

use std::path::Path;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use crate::data::spreadsheet_safe;
use crate::options::choice;

choice! {
    /// A form of output.
    pub enum Format {
        /// Aligned columns, for a terminal
        Table = "table",
        /// JSON Lines: one object a line
        Jsonl = "jsonl",
        /// Tab-separated, with ids verbatim, for databases
        Tsv = "tsv",
        /// Comma-separated, for spreadsheets: no id becomes a formula
        Csv = "csv",
    }
}

impl Format {
    /// The form that a file's extension stands for. A name without one gets JSON Lines.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str()? {
            "" | "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "tsv" => Some(Self::Tsv),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }

    /// What goes between two cells of a row.
    pub(super) fn separator(self) -> &'static str {
        match self {
            Self::Table => "  ",
            Self::Tsv => "\t",
            Self::Jsonl | Self::Csv => ",",
        }
    }

    /// Appends an id as one cell, or one JSON string. In files, distinct ids stay distinct.
    #[inline]
    pub(crate) fn push_id(self, id: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Table => out.extend_from_slice(printable(id).as_bytes()),
            Self::Jsonl => serde_json::to_writer(out, &unicode(id))?,
            Self::Tsv => {
                ensure!(
                    !id.iter().any(|byte| matches!(byte, b'\t' | b'\n' | b'\r')),
                    "the id {:?} has a tab or a line break, which TSV cannot hold; write .csv or .jsonl",
                    id.as_bstr()
                );
                out.extend_from_slice(id);
            }
            Self::Csv => push_spreadsheet_cell(id, out),
        }
        Ok(())
    }
}

/// An id as text. Each byte that is not UTF-8 becomes U+FFFD and two hex digits, and so does each byte of a U+FFFD
/// in the id, which makes this reversible.
fn unicode(id: &[u8]) -> String {
    let mut text = String::with_capacity(id.len());
    for (start, end, character) in id.char_indices() {
        match character {
            char::REPLACEMENT_CHARACTER => text.extend(id[start..end].iter().map(|byte| format!("\u{FFFD}{byte:02X}"))),
            _ => text.push(character),
        }
    }
    text
}

/// An id as text that cannot move the cursor, change colours or reorder its line.
pub(crate) fn printable(id: &[u8]) -> String {
    let mut text = String::new();
    for character in unicode(id).chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders { text.extend(character.escape_default()) } else { text.push(character) }
    }
    text
}

fn push_spreadsheet_cell(id: &[u8], out: &mut Vec<u8>) {
    let id = spreadsheet_safe(id);
    // Spreadsheets also split at semicolons, tabs and spaces, where a formula could start.
    if id.iter().any(|byte| b"\",; \t\r\n".contains(byte)) {
        out.push(b'"');
        id.replace_into("\"", "\"\"", out);
        out.push(b'"');
    } else {
        out.extend_from_slice(&id);
    }
}
