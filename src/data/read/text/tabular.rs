//! Text with one interaction a row: tables, and the blocks of the Netflix Prize.

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};

use super::{Body, Layout, Repeats, Separator, doubts};
use crate::data::Format;
use crate::data::read::columns::Columns;
use crate::data::read::row::Row;
use crate::data::read::table::{Job, Table};

/// Returns the form, in words.
pub fn read(
    body: &mut Body<impl BufRead>,
    sample: &[Row],
    job: Job<'_>,
    sibling: Option<&Layout>,
    is_main: bool,
) -> Result<String> {
    let (Job { options, needs_times, sink }, own, separator) = (job, &body.layout.columns, body.layout.separator);
    let sibling = sibling.filter(|it| it.format == Format::Table && it.columns.width == own.width);
    // A held-out file that was cut from the training file has that file's columns, but not its header.
    let columns = sibling.map(|it| &it.columns).filter(|_| own.header.is_none()).unwrap_or(own);
    let mut table = Table::new(columns, sample, Job { options, needs_times, sink })?;
    table.guarded = matches!(separator, Separator::Comma | Separator::Semicolon) && !options.literal_ids;
    let told = options.format.is_some() || options.user_column.is_some() || options.item_column.is_some();
    let guessed = !told && columns.header.is_none() && columns.first == 0 && sibling.is_none();
    if guessed {
        doubts::check_column_order(sample, columns.width)?;
    }

    let widest = || sample.iter().filter(|row| row.width() == columns.width).map(Row::filled).max();
    let filled = columns.header.as_ref().map(Row::filled).or_else(widest).unwrap_or(columns.width);
    let names = columns.header.as_ref().map(|header| [header.get(table.user), header.get(table.item)]);
    let (mut users, mut headers) = (Repeats::default(), 0);
    body.for_each(|row| {
        users.see(row.get(table.user));
        if row.width() != columns.width {
            check_odd_width(row, columns, filled, options.format)?;
        }
        if names.is_some_and(|[user, item]| row.get(table.user) == user && row.get(table.item) == item) {
            headers += 1;
            return Ok(());
        }
        table.take(row)
    })?;
    if let Some(first) = sample.first().filter(|_| !users.found && options.format.is_none()) {
        if guessed && filled > 2 {
            let cause = "this could be a catalogue, as the rows have one width and no user repeats";
            return Err(doubts::ambiguous(first, cause, &[Format::Table, Format::Adjacency, Format::Baskets]));
        }
        if is_main {
            doubts::check_one_row_each(sample, table.item, columns.header.is_some())?;
        }
    }
    let used = table.finish();
    sink.report.drop("repeats of the header", headers);
    Ok(format!("a table separated by {}, with {used}", separator.name()))
}

/// `filled` counts the fields up to the last that can hold a value.
fn check_odd_width(row: &Row, columns: &Columns, filled: usize, format: Option<Format>) -> Result<()> {
    let only_empty_cells_differ = (row.filled()..=row.width()).contains(&filled);
    // Surplus fields under a header mean that columns have shifted, which no flag makes right.
    let shifted = columns.header.is_some() && row.filled() > filled;
    if only_empty_cells_differ || format == Some(Format::Table) && !shifted {
        return Ok(());
    }
    let (like, advice) = match &columns.header {
        Some(header) if shifted => (
            format!("the header on line {}", header.line),
            "Quote a field that holds a separator, or pass `format=adjacency` if each row is a user and many items"
                .into(),
        ),
        Some(header) => (
            format!("the header on line {}", header.line),
            "Is the file cut off? `format=table` allows short rows".into(),
        ),
        None => ("the other rows".to_owned(), doubts::readings(&[Format::Table, Format::Adjacency, Format::Baskets])),
    };
    bail!("expected {filled} fields as in {like}, found {}: {}. {advice}", row.width(), row.listed())
}

/// The item that a row such as `17:` starts the block of.
pub fn block_item(row: &Row) -> Option<&[u8]> {
    row.get(0).strip_suffix(b":").filter(|item| row.filled() == 1 && !item.is_empty() && !item.contains(&b' '))
}

/// Each row of a block is a user, and perhaps a rating and a time.
pub fn read_blocks(body: &mut Body<impl BufRead>, sample: &[Row], job: Job<'_>) -> Result<String> {
    let (mut item, mut blocks) = (None, 0);
    let mut expand = |row: &Row, out: &mut Row| {
        if let Some(next) = block_item(row) {
            item = Some(next.to_vec());
            return Ok(false);
        }
        out.reset(row.line);
        out.push(row.get(0));
        out.push(item.as_deref().context("expected an item and a colon before the first user")?);
        (1..row.width()).for_each(|column| out.push(row.get(column)));
        anyhow::Ok(true)
    };
    let mut row = Row::default();
    let sample = Vec::from_iter(
        sample.iter().filter_map(|it| expand(it, &mut row).ok().filter(|&kept| kept).map(|_| row.clone())),
    );
    let columns = Columns { header: None, width: sample.first().map_or(2, Row::filled), first: 0 };
    let mut table = Table::new(&columns, &sample, job)?;
    body.for_each(|line| {
        if !expand(line, &mut row)? {
            blocks += 1;
            return Ok(());
        }
        let fits = (row.filled()..=row.width()).contains(&columns.width);
        ensure!(fits, "expected {} fields as in the other rows, found {}", columns.width - 1, line.listed());
        table.take(&row)
    })?;
    table.finish();
    body.count -= blocks;
    Ok(format!("blocks of users under each item, separated by {}", body.layout.separator.name()))
}
