//! Telling from a sample where the data starts, and whether it is a table or adjacency lists.

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::columns::{Columns, has_given_name, is_usual_name};
use super::doubts::looks_like_ratings;
use super::rows::{Row, Separator};
use super::sample::{PREAMBLE, Sample, commonest};
use super::values::parse_number;
use crate::data::{Format, Header, ReadOptions};

/// The layout of one file.
#[derive(Clone)]
pub struct Layout {
    pub separator: Separator,
    /// `None` for adjacency lists.
    pub table: Option<Columns>,
    /// The rows up to this line are titles, comments and the header.
    pub preamble_end: u64,
}

impl Layout {
    /// The layout of a file and the sampled rows of its data. `sibling` is the layout of the training file, which
    /// settles what a held-out file leaves open.
    pub fn detect(sample: Sample, options: &ReadOptions, sibling: Option<&Layout>) -> Result<(Self, Vec<Row>)> {
        let separator = sample.dialect.separator;
        let (start, header) = preamble(&sample, options)?;
        let mut body = sample.rows;
        let preamble_end = start.checked_sub(1).map_or(0, |last| body[last].line);
        let header = header.then(|| body[start - 1].clone());
        body.drain(..start);
        body.retain(|row| !row.comment);

        let after_lists = sibling.is_some_and(|it| it.table.is_none() && it.separator == separator);
        let is_table = match options.format {
            Some(format) => format == Format::Table,
            None => header.is_some() || !are_lists(&body, after_lists),
        };
        let width = header.as_ref().map(Row::width).or(commonest(body.iter().map(Row::width)).0).unwrap_or(2);
        let table = is_table.then_some(Columns { header, width });
        Ok((Self { separator, table, preamble_end }, body))
    }
}

/// Whether rows without a header are adjacency lists. The whole file must bear the answer out as it is read.
fn are_lists(rows: &[Row], after_lists: bool) -> bool {
    let alike = commonest(rows.iter().map(Row::filled)).1;
    let (Some(width), same_width) = commonest(rows.iter().map(Row::width)) else { return true };
    let repeats = commonest(rows.iter().map(|row| row.get(0))).1 > 1;
    if repeats || width == 1 {
        // Either reading of a ragged file fails. This picks the one whose complaint is nearer the truth.
        return width == 1 || 2 * same_width < rows.len();
    }
    if after_lists {
        return !looks_like_ratings(rows, 2);
    }
    // Ratings or times that some rows lack must not turn a table of one-off users into lists.
    let narrow = rows.iter().all(|row| row.filled() <= 4);
    let nearly_alike = same_width == rows.len() || 10 * alike >= 9 * rows.len() || looks_like_ratings(rows, 2);
    alike < rows.len() && !(narrow && width > 2 && nearly_alike)
}

/// The index of the first row of data, and whether the row before it is a header.
fn preamble(sample: &Sample, options: &ReadOptions) -> Result<(usize, bool)> {
    let rows = &sample.rows;
    if rows.is_empty() || options.header == Some(Header::No) {
        return Ok((0, false));
    }
    let typical = Typical(rows[(rows.len() / 2).min(PREAMBLE)..].iter().filter(|row| !row.comment).collect());
    // Split at spaces, a title such as "Ratings by user and item" names both ids too.
    let is_sentence = |row: &Row| {
        let long = typical.0.iter().all(|other| other.filled() < row.filled());
        sample.dialect.separator == Separator::Blanks && long && !row.fields().all(is_usual_name)
    };
    let misfit = || sample.headers(options).find(|&at| !rows[at].comment && !is_sentence(&rows[at]));
    let header = sample.fitting_header(options).or_else(misfit);
    if let Some(at) = header {
        let is_data = |row: &&Row| !row.comment && row.filled() == rows[at].filled() && !typical.differs(row, 0);
        let above = rows[..at].iter().find(is_data).map(|row| row.line);
        ensure!(
            above.is_none(),
            "line {}: expected a header at the top, but found one below data on line {}; move it, or pass `header=no`",
            rows[at].line,
            above.unwrap_or(0)
        );
        return Ok((at + 1, true));
    }

    let (width, alike) = commonest(typical.0.iter().map(|row| row.filled()));
    let table_width = width.filter(|&width| width > 1 && 2 * alike > typical.0.len());
    let separated = sample.dialect.separator != Separator::Blanks && table_width.is_some();
    let is_title = |row: &Row| {
        let alone = row.filled() == 1 && row.get(0).chars().any(char::is_alphabetic);
        let words = typical.differs(row, 0) && (alone || typical.differs(row, 1) || row.fields().any(is_word));

        (alone && separated || words) && table_width != Some(row.filled())
    };
    let start = rows.iter().take(PREAMBLE).take_while(|row| row.comment || !row.broken && is_title(row)).count();
    // A header that is a field short or long must not pass for a title, lest its columns be taken in the wrong order.
    let has_labels = |row: &Row| separated && !row.comment && row.filled() > 1 && row.fields().any(is_usual_name);
    let first = rows[..start].iter().position(has_labels).unwrap_or(start);
    let is_header = rows.get(first).is_some_and(|row| {
        let guessed = table_width.is_some() && options.format != Some(Format::Adjacency) && typical.is_header(row);
        guessed || has_given_name(row, options) || options.header == Some(Header::Yes)
    });
    Ok(if is_header { (first + 1, true) } else { (start, false) })
}

fn is_word(field: &[u8]) -> bool {
    field.len() > 1 && field.chars().all(char::is_alphabetic)
}

/// Rows far enough down to be data.
struct Typical<'a>(Vec<&'a Row>);

impl Typical<'_> {
    /// Whether a field of `row` is text where the data has numbers, or has no digit where the data always has one.
    fn differs(&self, row: &Row, column: usize) -> bool {
        let values = self.0.iter().map(|row| row.get(column)).filter(|value| !value.is_empty());
        let always = |test: &dyn Fn(&[u8]) -> bool| values.clone().next().is_some() && values.clone().all(test);
        let has_digit = |value: &[u8]| value.iter().any(u8::is_ascii_digit);
        match row.get(column) {
            [] | [b'0'..=b'9', ..] => false,
            value if has_digit(value) => parse_number(value).is_none() && always(&|it| parse_number(it).is_some()),
            _ => always(&has_digit),
        }
    }

    /// Whether `row` labels the columns, though not with the names of both ids.
    fn is_header(&self, row: &Row) -> bool {
        let columns = 0..row.filled().min(100);
        let recurs = |at| self.0.iter().any(|other| other.line != row.line && other.get(at) == row.get(at));
        let named = columns.clone().any(|at| is_usual_name(row.get(at)) && !recurs(at));
        let differing = columns.filter(|&at| self.differs(row, at)).count();
        // A row with a number in it is data with an odd value, such as a missing rating.
        let numeric = row.fields().any(|field| parse_number(field).is_some());
        named || differing >= if numeric { 2 } else { 1 }
    }
}
