//! Reading a catalogue of items.

use anyhow::{Context, Result, ensure};

use super::columns::ITEM;
use super::json;
use super::open::{Opened, open};
use super::row::Row;
use super::text::{Rows, Sample};
use super::values::is_missing;
use crate::data::ids::Interner;
use crate::data::report::quoted;
use crate::data::spelling::unguarded;
use crate::data::{Catalogue, FileReport, Ids, ReadOptions, Report};

/// Reads the catalogue of a log that has these `items`, which tell its column of ids and whether it has a header.
pub fn read_catalogue(
    given: &super::Rows,
    items: &Ids,
    options: &ReadOptions,
    report: &mut Report,
) -> Result<Catalogue> {
    let name = if let super::Rows::Path(path) = given { path.display().to_string() } else { "the catalogue".into() };
    let path = name.clone();
    let read = || {
        let (header, rows) = read_rows(given, items)?;
        let width = header.as_ref().map_or_else(|| rows.iter().map(Row::filled).max().unwrap_or(0), Row::filled);
        let is_known = |row: &Row, column| items.find(unguarded(row.get(column))).is_some();
        let known = |column| rows.iter().filter(|row| is_known(row, column)).count();
        // A column of years or counts can hold many ids by chance, so a name comes first.
        let named = header.iter().flat_map(|header| (0..width).filter(|&at| is_id_name(header.get(at))));
        let id = named.filter(|&at| known(at) > 0).min_by_key(|&at| std::cmp::Reverse(known(at))).unwrap_or(0);
        ensure!(
            known(id) > 0,
            "no item of the log is in it: the log has ids like {}, and the catalogue like {}",
            quoted(items.iter().next().unwrap_or_default()),
            quoted(rows.first().map_or(&[], |row| row.get(id)))
        );

        let others: Vec<usize> = (0..width).filter(|&at| at != id).collect();
        let name =
            |at: usize| header.as_ref().map_or((at + 1).to_string(), |it| String::from_utf8_lossy(it.get(at)).into());
        let names: Vec<String> = others.iter().map(|&at| name(at)).collect();
        let by_name = |word: &&str| names.iter().position(|name| name.to_lowercase().contains(*word));
        let title = if header.is_some() {
            ["title", "name", "description"].iter().find_map(by_name)
        } else {
            (width > 1).then_some(0)
        };
        let (mut ids, mut cells) = (Interner::default(), vec![Ids::default(); others.len()]);
        for row in &rows {
            let (cell, count) = (unguarded(row.get(id)), ids.ids.len());
            if cell.is_empty() || is_missing(cell) && !options.literal_ids {
                report.drop("rows of the catalogue without an id", 1);
            } else if (ids.index(cell) as usize) < count {
                report.drop("later rows of the catalogue for the same item", 1);
            } else {
                for (cells, cell) in cells.iter_mut().zip(others.iter().map(|&at| row.get(at))) {
                    cells.push(if is_missing(cell) { b"" } else { cell });
                }
            }
        }
        let catalogue = Catalogue { ids: ids.ids, names, title, cells };
        let absent = items.iter().filter(|id| catalogue.ids.find(id).is_none()).count();
        report.notes.extend((absent > 0).then(|| format!("items of the log that the catalogue lacks: {absent}")));
        let columns = catalogue.names.iter().map(|name| quoted(name.as_bytes())).collect::<Vec<_>>().join(", ");
        let title =
            title.map(|at| format!("; titles in {}", quoted(catalogue.names[at].as_bytes()))).unwrap_or_default();
        let form = format!("a catalogue with ids in column {}, and the columns {columns}{title}", id + 1);
        report.files.push(FileReport { path, form, rows: rows.len() });
        Ok(catalogue)
    };
    read().with_context(|| name)
}

fn is_id_name(label: &[u8]) -> bool {
    label.len() > 1 && (ITEM.is_called(label) || label.eq_ignore_ascii_case(b"id"))
}

/// The header, if there is one, and the rows below it.
pub(super) fn read_rows(given: &super::Rows, items: &Ids) -> Result<(Option<Row>, Vec<Row>)> {
    let mut rows = Vec::new();
    let mut keep = |row: &Row| {
        rows.push(row.clone());
        Ok(())
    };
    let all = |header: &Row| (0..header.width()).collect::<Vec<_>>();
    let path = match given {
        super::Rows::Path(path) => path,
        super::Rows::Table(batches) => {
            let batches = super::arrow::Batches::in_memory(batches, &all)?;
            let header = batches.header.clone();
            batches.for_each(keep)?;
            return Ok((Some(header), rows));
        }
    };
    let header = match open(path)? {
        Opened::Zip(_) => anyhow::bail!("expected a table, found an archive or a workbook; save it as CSV"),
        Opened::Parquet(file) => {
            let batches = file.parquet(&all)?;
            let header = batches.header.clone();
            batches.for_each(keep)?;
            Some(header)
        }
        Opened::Text(text, _) if json::starts(&text.head) => {
            let mut records = json::Records::new(text.lines())?;
            records.tags = true;
            let header = records.header();
            records.for_each(&all(&header), keep)?;
            Some(header)
        }
        Opened::Text(text, _) => {
            let dialect = Sample::best(&text, &ReadOptions::default()).dialect;
            let mut lines = Rows::new(text.lines(), dialect);
            while let Some(row) = lines.next()? {
                ensure!(!row.broken, "line {}: expected a closing quote and then a separator", row.line);
                if !row.comment {
                    keep(row)?;
                }
            }
            let titles = rows.iter().take_while(|row| row.filled() < 2 && items.find(row.get(0)).is_none()).count();
            rows.drain(..titles.min(rows.len().saturating_sub(1)));
            let has_digit = |row: &Row| row.get(0).iter().any(u8::is_ascii_digit);
            let is_header = |row: &&Row| {
                let differs = !has_digit(row) && rows[1..].iter().take(100).all(has_digit);
                items.find(row.get(0)).is_none() && (differs || row.fields().any(is_id_name))
            };
            let header = rows.first().filter(is_header).is_some().then(|| rows.remove(0));
            if let Some((header, row)) =
                header.as_ref().and_then(|it| Some((it, rows.iter().find(|row| row.filled() > it.width())?)))
            {
                anyhow::bail!(
                    "line {}: expected {} fields, found {}; quote a field that holds a separator",
                    row.line,
                    header.width(),
                    row.listed()
                );
            }
            header
        }
    };
    Ok((header, rows))
}
