//! Reading a list of users or of items.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::columns::{ITEM, Role, USER};
use super::json;
use super::open::{Opened, open};
use super::row::{Row, trim};
use super::text::{Rows, Sample, Separator, Text, unquoted};
use crate::data::report::quoted;
use crate::data::spelling::unguarded;
use crate::data::{Ids, ReadOptions};

/// What the ids of a list stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdKind {
    /// Users.
    User,
    /// Items.
    Item,
}

/// Reads ids in order: one a line, perhaps quoted, or the column of a table that is named for their `kind`, where
/// each counts once. The `known` ids tell an id that holds a comma from a row of two columns.
pub fn read_id_list(path: impl AsRef<Path>, kind: IdKind, known: &Ids) -> Result<Vec<Vec<u8>>> {
    let role = if kind == IdKind::User { &USER } else { &ITEM };
    let mut ids = read(path.as_ref(), role, known).with_context(|| path.as_ref().display().to_string())?;
    ids.retain(|id| !id.is_empty());
    for id in ids.iter_mut().filter(|id| known.find(id).is_none()) {
        *id = unguarded(id).to_vec();
    }
    Ok(ids)
}

fn read(path: &Path, role: &Role, known: &Ids) -> Result<Vec<Vec<u8>>> {
    let (mut ids, mut listed) = (Vec::new(), foldhash::HashSet::default());
    let mut take = |row: &Row, column: usize| {
        ids.extend(listed.insert(row.get(column).to_vec()).then(|| row.get(column).to_vec()));
        Ok(())
    };
    let find = |header: &Row| match role.usual(header)[..] {
        [column] => Ok(column),
        [] if header.width() == 1 => Ok(0),
        _ => bail!("expected one column of {}s, found {}", role.name, header.listed()),
    };
    match open(path)? {
        Opened::Zip(_) => bail!("expected one id a line, found an archive or a workbook"),
        Opened::Parquet(file) => {
            let batches = file.parquet(&|header| find(header).into_iter().collect())?;
            let column = find(&batches.header)?;
            batches.for_each(|row| take(row, column))?;
        }
        Opened::Text(text, _) if json::starts(&text.head) => {
            let records = json::Records::new(text.lines())?;
            let column = find(&records.header())?;
            records.for_each(&[column], |row| take(row, column))?;
        }
        Opened::Text(text, _) => {
            let sample = Sample::best(&text, &ReadOptions::default());
            let is_header = |row: &&Row| {
                let names =
                    role.usual(row).into_iter().any(|at| row.get(at).len() > 1 && known.find(row.get(at)).is_none());
                names && !row.comment && (row.filled() == 1 || sample.dialect.separator != Separator::Blanks)
            };
            let Some(header) = sample.rows.iter().take(5).find(is_header).filter(|header| {
                sample
                    .rows
                    .iter()
                    .take_while(|row| row.line < header.line)
                    .all(|row| row.comment || row.filled() < header.filled())
            }) else {
                return lines(text, &sample, role, known, 0);
            };
            if header.filled() == 1 {
                return lines(text, &sample, role, known, header.line);
            }
            let (column, mut rows) = (find(header)?, Rows::new(text.lines(), sample.dialect));
            while let Some(row) = rows.next()? {
                if row.line > header.line && !row.comment {
                    take(row, column)?;
                }
            }
        }
    }
    Ok(ids)
}

/// The lines after line `skipped`, each as one id.
fn lines(text: Text, sample: &Sample, role: &Role, known: &Ids, skipped: u64) -> Result<Vec<Vec<u8>>> {
    let (mut lines, mut line, mut ids) = (text.lines(), Vec::new(), Vec::new());
    while lines.next(&mut line)? {
        let inside = unquoted(trim(&line));
        ids.extend((lines.number > skipped).then(|| trim(inside.as_deref().unwrap_or(&line)).to_vec()));
    }
    let is_row = |row: &&Row| row.filled() > 1 && row.fields().any(|field| known.find(field).is_some());
    if let Some(row) = sample.rows.iter().find(is_row).filter(|_| ids.iter().all(|id| known.find(id).is_none())) {
        bail!(
            "line {}: expected one id a line, found the columns {}; keep one, or add a header that calls one {}",
            row.line,
            row.listed(),
            quoted(role.name.as_bytes())
        );
    }
    Ok(ids)
}
