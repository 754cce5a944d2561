//! The forms of output, and how each holds an id.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use crate::data::spelling::{printable, push_csv_cell, push_quoted, unicode};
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
        /// Parquet, with the columns of CSV
        Parquet = "parquet",
    }
}

impl Format {
    /// The form that a file's extension stands for. A name without one gets JSON Lines.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str()? {
            "" | "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            "tsv" => Some(Self::Tsv),
            "csv" => Some(Self::Csv),
            "parquet" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }

    /// What goes between two cells of a row.
    pub(super) fn separator(self) -> &'static str {
        match self {
            Self::Table => "  ",
            Self::Tsv => "\t",
            Self::Jsonl | Self::Csv | Self::Parquet => ",",
        }
    }

    /// Appends an id as one cell, or one JSON string. In files, distinct ids stay distinct.
    #[inline]
    pub(crate) fn push_id(self, id: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Table => out.extend_from_slice(printable(id).as_bytes()),
            Self::Jsonl => serde_json::to_writer(out, &unicode(id))?,
            Self::Parquet => bail!("only lists are written as Parquet; write .tsv, .csv or .jsonl"),
            Self::Tsv => {
                ensure!(
                    !id.iter().any(|byte| matches!(byte, b'\t' | b'\n' | b'\r')),
                    "the id {:?} has a tab or a line break, which TSV cannot hold; write .csv or .jsonl",
                    id.as_bstr()
                );
                // A reader would take the quotes off such an id, or the line for a comment.
                let misleads = matches!(id, [b'"', .., b'"']) || crate::data::is_comment(id);
                if misleads { push_quoted(id, out) } else { out.extend_from_slice(id) }
            }
            Self::Csv => push_csv_cell(id, out),
        }
        Ok(())
    }
}
