//! Reading rows of separated fields.
//!
//! A [`Sample`] of the first rows gives the separator and the [`Layout`]. The file is then streamed once, and every
//! row must agree with that layout.

mod doubts;
mod layout;
mod lines;
mod lists;
mod matrix;
mod rows;
mod sample;
mod tabular;

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

pub use self::layout::Layout;
pub use self::lines::{Lines, Text};
pub use self::rows::{Rows, Separator, is_comment, unquoted};
pub use self::sample::Sample;
use super::row::Row;
use super::table::{Found, Job};
use crate::data::Format;
use crate::data::ids::Interner;

/// Reads a file. `sibling` is the layout of the training file, unless this `is_main`.
pub fn read(text: Text, job: Job<'_>, sibling: Option<&Layout>, is_main: bool) -> Result<(Found, Layout)> {
    let Job { options, needs_times, sink } = job;
    let sample = Sample::best(&text, options);
    let (dialect, sibling) = (sample.dialect, sibling.filter(|_| !is_main));
    let (layout, sample) = Layout::detect(sample, options, sibling)?;
    let mut body = Body { rows: Rows::new(text.lines(), dialect), layout: &layout, skipped: 0, count: 0 };
    let job = Job { options, needs_times, sink };
    let form = match layout.format {
        Format::Table => tabular::read(&mut body, &sample, job, sibling, is_main),
        Format::Blocks => tabular::read_blocks(&mut body, &sample, job),
        Format::Adjacency => lists::read_adjacency(&mut body, job, sibling),
        Format::Baskets | Format::Counted => lists::read_baskets(&mut body, job),
        Format::Pivot | Format::Matrix => matrix::read(&mut body, job),
    }?;
    if options.format.is_none() {
        doubts::check_ends(sink.kept.ids()?[0])?;
    }
    sink.report.drop("title and comment lines", body.skipped);
    sink.report.drop("empty rows", body.rows.empty);
    let header = layout.columns.header.clone().filter(|_| layout.format == Format::Table);
    Ok((Found { form, rows: body.count, header }, layout))
}

/// The rows of a file that hold data.
struct Body<'a, R> {
    rows: Rows<R>,
    layout: &'a Layout,
    /// Title and comment lines so far.
    skipped: usize,
    /// Rows of data so far.
    count: usize,
}

impl<R: BufRead> Body<'_, R> {
    fn for_each(&mut self, mut take: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let header = self.layout.header_line;
        while let Some(row) = self.rows.next()? {
            let line = row.line;
            ensure!(!row.broken, "line {line}: expected a closing quote and then a separator, found {}", row.listed());
            if line <= self.layout.preamble_end || row.comment {
                self.skipped += usize::from(Some(line) != header);
            } else {
                self.count += 1;
                take(row).with_context(|| format!("line {line}"))?;
            }
        }
        Ok(())
    }
}

/// Watches for the first id that comes twice.
#[derive(Default)]
struct Repeats {
    seen: Interner,
    found: bool,
}

impl Repeats {
    #[inline]
    fn see(&mut self, id: &[u8]) {
        if !self.found {
            let known = self.seen.ids.len();
            if (self.seen.index(id) as usize) < known {
                *self = Self { seen: Interner::default(), found: true };
            }
        }
    }
}
