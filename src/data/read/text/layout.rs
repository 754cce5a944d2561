//! Telling from a sample where the data starts, and whether it is a table or adjacency lists.

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::doubts::{self, looks_like_ratings};
use super::lists::is_counted;
use super::matrix::{holds_values, lacks_ids, names_columns};
use super::rows::Separator;
use super::sample::{PREAMBLE, Sample};
use super::tabular::block_item;
use crate::data::read::columns::{Columns, ITEM, USER, has_given_name, is_usual_name, names_both_ids};
use crate::data::read::row::Row;
use crate::data::read::tally::{commonest, distinct};
use crate::data::read::values::{is_digits, parse_number, parse_value};
use crate::data::{Format, Header, ReadOptions};

/// The layout of one file.
#[derive(Clone)]
pub struct Layout {
    pub separator: Separator,
    pub format: Format,
    /// Those of a table or a matrix.
    pub columns: Columns,
    /// The rows up to this line are titles, comments and the header.
    pub preamble_end: u64,
    pub header_line: Option<u64>,
}

/// Where the data of a sample starts, and what is known of it from there.
struct Start {
    row: usize,
    header: Option<Row>,
    format: Option<Format>,
}

impl Layout {
    /// The layout of a file and the sampled rows of its data. `sibling` is the layout of the training file, which
    /// settles what a held-out file leaves open.
    pub fn detect(mut sample: Sample, options: &ReadOptions, sibling: Option<&Layout>) -> Result<(Self, Vec<Row>)> {
        let separator = sample.dialect.separator;
        let inherited = sibling.map(|it| it.format).filter(|it| !matches!(it, Format::Table | Format::Adjacency));
        let format = options.format.or(inherited);
        name_row_names(&mut sample.rows, options);
        let Start { row: start, mut header, format } = match special_start(&sample.rows, format, options)? {
            Some(start) => start,
            None => {
                let (row, has_header) = preamble(&sample, options)?;
                Start { row, header: has_header.then(|| sample.rows[row - 1].clone()), format }
            }
        };
        let mut body = sample.rows;
        let (preamble_end, header_line) =
            (start.checked_sub(1).map_or(0, |last| body[last].line), header.as_ref().map(|it| it.line));
        body.drain(..start);
        body.retain(|row| !row.comment);

        let after_lists = sibling.is_some_and(|it| it.format == Format::Adjacency && it.separator == separator);
        let format = match format {
            Some(format) => format,
            None if header.is_some() => Format::Table,
            None => without_header(&body, after_lists)?,
        };
        let width = header.as_ref().map(Row::width).or(commonest(body.iter().map(Row::width)).0).unwrap_or(2);
        // Names that only number the columns say nothing of them.
        let first = header.as_ref().filter(|_| format == Format::Table).and_then(numbered_from);
        header.take_if(|_| first.is_some());
        let columns = Columns { header, width, first: first.unwrap_or(0) };
        Ok((Self { separator, format, columns, preamble_end, header_line }, body))
    }
}

/// R's `write.table` starts each row with its name, and gives that column none. This gives it an empty one.
fn name_row_names(rows: &mut [Row], options: &ReadOptions) {
    let Some(at) = rows.iter().position(|row| !row.comment) else { return };
    let Some((header, body)) = rows[at..].split_first_mut().filter(|(_, body)| body.len() >= 2) else { return };
    let firsts = || body.iter().map(|row| row.get(0));
    if !body.iter().all(|row| row.filled() == header.width() + 1) || !distinct(firsts()) {
        return;
    }
    let counts = firsts().zip(1u32..).all(|(name, number)| parse_number(name) == Some(number.into()));
    let numbered = firsts().all(is_digits) && (counts || !distinct(body.iter().map(|row| row.get(1))));
    if numbered && names_both_ids(header, options) || holds_values(body, 1) && names_columns(header, 0) {
        let line = header.line;
        *header = Row::of([&b""[..]].into_iter().chain(header.fields()));
        header.line = line;
    }
}

/// The column at which a row counts 0, 1, 2 to its end, as pandas names columns that have no names.
fn numbered_from(row: &Row) -> Option<usize> {
    let first = usize::from(row.get(0).is_empty());
    let counts = row.fields().skip(first).zip(0u32..).all(|(name, number)| name == number.to_string().as_bytes());
    (counts && row.filled() >= first + 2).then_some(first)
}

/// The start of a form whose first rows would mislead the search for a table's header.
fn special_start(rows: &[Row], format: Option<Format>, options: &ReadOptions) -> Result<Option<Start>> {
    let comments = rows.iter().take_while(|row| row.comment).count();
    let may_be = |wanted| format.is_none_or(|format| format == wanted);
    let start =
        |row, header: Option<&Row>, format| Ok(Some(Start { row, header: header.cloned(), format: Some(format) }));
    let mut blocks = rows.iter().enumerate().filter(|(_, row)| block_item(row).is_some()).map(|(at, _)| at);
    if let Some(at) = blocks.next().filter(|&at| {
        may_be(Format::Blocks) && rows[comments..at].iter().all(|row| row.filled() == 1 || is_word(row.get(0)))
    }) {
        // One word and a colon above a table is a title.
        let numbered = block_item(&rows[at]).is_some_and(|item| item.iter().any(u8::is_ascii_digit));
        if format.is_some()
            || (numbered || blocks.next().is_some())
                && !rows.iter().take(PREAMBLE).any(|row| names_both_ids(row, options))
        {
            return start(at, None, Format::Blocks);
        }
    }
    if matches!(format, Some(Format::Baskets | Format::Counted | Format::Blocks)) {
        let header = rows.get(comments).filter(|_| options.header == Some(Header::Yes));
        return Ok(Some(Start { row: comments + usize::from(header.is_some()), header: header.cloned(), format }));
    }

    // Titles are narrower than the rows of a matrix or a table.
    let width = commonest(rows.iter().map(Row::width)).0.unwrap_or(0);
    let has_word = |row: &Row| row.fields().flat_map(|field| field.fields()).any(is_word);
    let is_title = |row: &&Row| row.comment || has_word(row) && (row.width() != width || row.filled() == 1);
    let at = rows.iter().take(PREAMBLE).take_while(is_title).count();
    let Some((top, below)) = rows[at..].split_first() else { return Ok(None) };
    let below = &below[..below.len().min(200)];
    let heads = |first, guess: bool| options.header.map_or(guess && names_columns(top, first), |it| it == Header::Yes);
    let top_is_values =
        top.fields().all(|cell| cell.is_empty() || parse_value(cell).is_some()) && !names_columns(top, 0);
    match format {
        Some(Format::Pivot) if heads(1, true) => return start(at + 1, Some(top), Format::Pivot),
        Some(Format::Matrix) if heads(0, !top_is_values) => return start(at + 1, Some(top), Format::Matrix),
        Some(format @ (Format::Pivot | Format::Matrix)) => return start(at, None, format),
        None if options.columns().next().is_none() && !names_both_ids(top, options) && holds_values(below, 1) => {
            let corner = top.get(0);
            let has_corner = corner.is_empty()
                || USER.is_called(corner)
                || ITEM.is_called(corner)
                || corner.eq_ignore_ascii_case(b"id");
            let (has_ids, no_ids) = (distinct(below.iter().map(|row| row.get(0))), lacks_ids(below));
            return match () {
                () if has_ids && has_corner && heads(1, true) => start(at + 1, Some(top), Format::Pivot),
                () if no_ids && top_is_values => start(at, None, Format::Matrix),
                () if no_ids && heads(0, true) => start(at + 1, Some(top), Format::Matrix),
                () if has_ids || no_ids => Err(doubts::ambiguous(
                    top,
                    "the rows are mostly numbers and gaps",
                    &[Format::Pivot, Format::Matrix, Format::Table],
                )),
                () => Ok(None),
            };
        }
        _ => {}
    }

    let Some(first) = numbered_from(top).filter(|_| may_be(Format::Table) && options.header.is_none()) else {
        return Ok(None);
    };
    if below.is_empty() || !below.iter().all(|row| row.width() == top.width()) {
        return Ok(None);
    }
    // The row is data if the ids count from 0, and others have its user or its item.
    let recurs = (0..2).any(|column| rows[at + 1..].iter().any(|row| row.get(column) == top.get(column)));
    if first == 1 || !recurs && !distinct(below.iter().map(|row| row.get(0))) {
        return start(at + 1, Some(top), Format::Table);
    }
    ensure!(
        top.filled() == 2 || distinct(rows[at..].iter().map(|row| row.get(0))),
        "line {}: {} could be data, or the header that pandas writes for columns without names; pass `header=no` or \
         `header=yes`",
        top.line,
        top.listed()
    );
    Ok(None)
}

/// The form of rows that have no header.
fn without_header(rows: &[Row], after_lists: bool) -> Result<Format> {
    let varied = commonest(rows.iter().map(Row::filled)).1 < rows.len();
    if varied && rows.len() >= 5 && rows.iter().all(is_counted) && !distinct(rows.iter().map(|row| row.get(0))) {
        return Ok(Format::Counted);
    }
    if !after_lists {
        doubts::check_not_baskets(rows)?;
    }
    Ok(if are_lists(rows, after_lists) { Format::Adjacency } else { Format::Table })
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
