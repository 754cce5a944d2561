//! Text with a cell for every user and item: matrices and pivot tables.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::Body;
use crate::data::Format;
use crate::data::read::cells::Cells;
use crate::data::read::columns::{ITEM, USER, is_usual_name};
use crate::data::read::row::Row;
use crate::data::read::table::Job;
use crate::data::read::tally::{distinct, mostly};
use crate::data::read::values::{is_missing, parse_value};
use crate::data::report::quoted;

/// A cell's value, which is zero for a gap; `None` if it is text.
#[inline]
fn value(cell: &[u8]) -> Option<f64> {
    match cell {
        b"0" | b"0.0" => Some(0.0),
        _ if is_missing(cell) => Some(0.0),
        _ => parse_value(cell),
    }
}

/// Whether the columns of `rows` from `first` on hold numbers, with gaps between them in the way of a matrix.
pub fn holds_values(rows: &[Row], first: usize) -> bool {
    let width = rows.iter().map(Row::width).max().unwrap_or(0);
    let values = |row: &Row| Vec::from_iter((first..width).map(|column| value(row.get(column)))).into_iter();
    let gaps = rows.iter().flat_map(values).filter(|&value| value == Some(0.0)).count();
    // Lists that were padded have their gaps at the end, and a table has them in the same columns.
    let mixed = |column: usize| {
        let is_gap = |row: &Row| value(row.get(column)) == Some(0.0);
        rows.iter().any(is_gap) && !rows.iter().all(is_gap)
    };
    let starts_late = |row: &Row| values(row).skip_while(|&it| it != Some(0.0)).any(|it| it != Some(0.0));
    rows.len() >= 2
        && width >= first + 3
        && mostly(rows.iter(), |row| row.width() == width)
        && rows.iter().flat_map(values).all(|value| value.is_some())
        && 5 * gaps >= rows.len() * (width - first)
        && 4 * rows.iter().filter(|row| starts_late(row)).count() >= rows.len()
        && (first..width).filter(|&column| mixed(column)).count() >= 3
        && rows.iter().any(|row| value(row.get(first)) == Some(0.0) || value(row.get(first + 1)) == Some(0.0))
}

/// Whether the first column of a matrix holds values like the others, and so no ids.
pub fn lacks_ids(rows: &[Row]) -> bool {
    let largest = rows.iter().flat_map(|row| row.fields().skip(1).filter_map(value)).fold(0.0, f64::max);
    let firsts = || rows.iter().map(|row| row.get(0));
    !distinct(firsts()) && firsts().all(|cell| value(cell).is_some_and(|value| value <= largest))
}

/// Whether a row names the columns of a matrix from `first` on.
pub fn names_columns(row: &Row, first: usize) -> bool {
    let names = || (first..row.filled()).map(|column| row.get(column));
    distinct(names()) && !names().any(<[u8]>::is_empty) && !mostly(names().take(50), is_usual_name)
}

/// Returns the form, in words.
pub fn read(body: &mut Body<impl BufRead>, Job { options, needs_times, sink }: Job<'_>) -> Result<String> {
    let (layout, first_user) = (body.layout, sink.unnamed_users);
    let (header, first) = (layout.columns.header.as_ref(), usize::from(layout.format == Format::Pivot));
    let width = header.map_or(layout.columns.width, Row::filled);
    let corner = header.filter(|_| first == 1).map_or(&[][..], |header| header.get(0));
    let by_item = ITEM.is_called(corner) && !USER.is_called(corner);
    let (mut cells, mut rows) = (Cells::new(Job { options, needs_times, sink }, "a matrix", true)?, 0);
    body.for_each(|row| {
        let fits = (row.filled()..=row.width()).contains(&width);
        ensure!(fits, "expected {width} cells as in the other rows, found {}: {}", row.width(), row.listed());
        let (mut own, mut other) = (itoa::Buffer::new(), itoa::Buffer::new());
        let id = if first == 1 { row.get(0) } else { own.format(first_user + rows).as_bytes() };
        rows += 1;
        for (column, cell) in (first..width).map(|column| (column, row.get(column))) {
            let number = value(cell)
                .with_context(|| format!("expected a number in column {}, found {}", column + 1, quoted(cell)))?;
            if number != 0.0 {
                let name = header.map_or_else(|| other.format(column - first).as_bytes(), |header| header.get(column));
                if by_item { cells.take(name, id, cell) } else { cells.take(id, name, cell) }?;
            }
        }
        Ok(())
    })?;
    let (kind, each) = (["matrix", "pivot table"][first], ["user", "item"][usize::from(by_item)]);
    let form = format!("a {kind} separated by {}, with a row for each {each}", layout.separator.name());
    let form = cells.finish(form, rows).form;
    sink.unnamed_users += rows;
    Ok(form)
}
