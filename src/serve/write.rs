//! Lists as text.

use std::io::Write;

use anyhow::Result;
use bstr::BStr;
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::{Format, List, Subject};
use crate::data::spelling::printable;

impl Subject {
    pub(super) fn columns(self) -> [&'static str; 4] {
        match self {
            Self::User | Self::Explained(_) => ["user", "rank", "item", "score"],
            Self::Item => ["item", "rank", "similar", "score"],
        }
    }

    /// How many reasons an item has room for.
    pub(super) fn reasons(self) -> usize {
        if let Self::Explained(count) = self { count } else { 0 }
    }
}

/// Writes blocks of lists, and returns the number of lists. While one block is written the thread pool makes and
/// formats the next, so at most two are in memory.
pub fn write_lists<'a>(
    out: &mut dyn Write,
    format: Format,
    subject: Subject,
    mut blocks: impl Iterator<Item = Result<Vec<List<'a>>>> + Send,
) -> Result<usize> {
    if format == Format::Parquet {
        return super::arrow::write_parquet(out, subject, blocks);
    }
    let (mut ready, mut count) = (Vec::<Vec<u8>>::new(), 0);
    let header = |titles: bool| {
        let reasons = (1..=subject.reasons()).flat_map(|n| [format!("because_{n}"), format!("contribution_{n}")]);
        let title = (titles && format == Format::Csv).then(|| "title".into());
        let columns: Vec<_> = subject.columns().map(String::from).into_iter().chain(reasons).chain(title).collect();
        matches!(format, Format::Tsv | Format::Csv)
            .then(|| format!("{}\n", columns.join(format.separator())).into_bytes())
    };
    loop {
        let mut next = None;
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                next = blocks.next().map(|lists| {
                    let lists = lists?;
                    let header = lists.first().filter(|_| count == 0).and_then(|list| header(list.has_titles()));
                    count += lists.len();
                    anyhow::Ok(header.into_iter().chain(encode(format, subject, &lists)?).collect())
                });
            });
            ready.drain(..).try_for_each(|piece| out.write_all(&piece))
        })?;
        match next {
            Some(pieces) => ready = pieces?,
            None => {
                return Ok(out.write_all(&header(false).filter(|_| count == 0).unwrap_or_default()).map(|()| count)?);
            }
        }
    }
}

/// A block's text, in pieces.
fn encode(format: Format, subject: Subject, lists: &[List<'_>]) -> Result<Vec<Vec<u8>>> {
    if format == Format::Table {
        return Ok(vec![table(subject, lists)?]);
    }
    let piece = |lists: &[List<'_>]| {
        let mut out = Vec::with_capacity(lists.iter().map(|list| 32 * list.hits.len()).sum());
        lists.iter().try_for_each(|list| match format {
            Format::Jsonl => json_line(subject, list, &mut out),
            _ => rows(format, subject, list, &mut out),
        })?;
        Ok(out)
    };
    lists.par_chunks(lists.len().div_ceil(4 * rayon::current_num_threads()).max(1)).map(piece).collect()
}

fn json_line(subject: Subject, list: &List<'_>, out: &mut Vec<u8>) -> Result<()> {
    write!(out, "{{\"{}\": ", subject.columns()[0])?;
    match list.id {
        Some(id) => Format::Jsonl.push_id(id, out)?,
        None => out.extend_from_slice(b"null"),
    }
    let id = |(id, _): (&BStr, f32), out: &mut Vec<u8>| Format::Jsonl.push_id(id, out);
    let number = |(_, number): (&BStr, f32), out: &mut Vec<u8>| Ok(serde_json::to_writer(out, &number)?);
    out.extend_from_slice(b", \"items\": ");
    json_array(list.items(), out, id)?;
    out.extend_from_slice(b", \"scores\": ");
    json_array(list.items(), out, number)?;
    if list.has_titles() {
        out.extend_from_slice(b", \"titles\": ");
        json_array(list.items(), out, |(item, score), out| id((list.title(item).unwrap_or_default(), score), out))?;
    }
    if subject.reasons() > 0 {
        out.extend_from_slice(b", \"because\": ");
        json_array(0..list.hits.len(), out, |place, out| json_array(list.because(place), out, id))?;
        out.extend_from_slice(b", \"contributions\": ");
        json_array(0..list.hits.len(), out, |place, out| json_array(list.because(place), out, number))?;
    }
    out.extend_from_slice(if list.fallback { b", \"fallback\": true}\n" } else { b"}\n" });
    Ok(())
}

fn json_array<T>(
    values: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    push: impl Fn(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(b'[');
    for (place, value) in values.enumerate() {
        out.extend_from_slice(if place > 0 { b", " } else { b"" });
        push(value, out)?;
    }
    out.push(b']');
    Ok(())
}

/// One row for each item. A fallback's scores are left empty, which marks it, and so are reasons that an item lacks.
fn rows(format: Format, subject: Subject, list: &List<'_>, out: &mut Vec<u8>) -> Result<()> {
    let (mut id, separator) = (Vec::new(), format.separator().as_bytes()[0]);
    format.push_id(list.id.unwrap_or_default(), &mut id)?;
    for ((item, score), rank) in list.items().zip(1..) {
        out.extend_from_slice(&id);
        out.push(separator);
        out.extend_from_slice(itoa::Buffer::new().format(rank).as_bytes());
        out.push(separator);
        format.push_id(item, out)?;
        out.push(separator);
        if !list.fallback {
            out.extend_from_slice(zmij::Buffer::new().format(score).as_bytes());
        }
        let mut reasons = list.because(rank - 1);
        for reason in (0..subject.reasons()).map(|_| reasons.next()) {
            out.push(separator);
            format.push_id(reason.unwrap_or_default().0, out)?;
            out.push(separator);
            if let Some((_, contribution)) = reason {
                out.extend_from_slice(zmij::Buffer::new().format(contribution).as_bytes());
            }
        }
        if format == Format::Csv && list.has_titles() {
            out.push(separator);
            format.push_id(list.title(item).unwrap_or_default(), out)?;
        }
        out.push(b'\n');
    }
    Ok(())
}

/// A title that fits in a table.
fn short(title: &BStr) -> String {
    let title = printable(title);
    title.char_indices().nth(48).map_or_else(|| title.clone(), |(end, _)| format!("{}...", &title[..end]))
}

fn titled(list: &List<'_>, item: &[u8]) -> String {
    list.title(item).map_or_else(|| printable(item), |title| format!("{} {}", printable(item), short(title)))
}

/// A block under its own heading, with columns as wide as its cells.
fn table(subject: Subject, lists: &[List<'_>]) -> Result<Vec<u8>> {
    let cells = |list: &List<'_>, place: usize| {
        let (id, hit) = (
            list.id.map_or(
                "(history)".into(),
                |id| if subject == Subject::Item { titled(list, id) } else { printable(id) },
            ),
            list.hits[place],
        );
        let score = if list.fallback { "fallback".into() } else { format!("{:.4}", hit.score()) };
        let reasons = list.because(place).map(|(item, contribution)| {
            format!("{} ({contribution:.4})", list.title(item).map_or_else(|| printable(item), short))
        });
        (
            [id, (place + 1).to_string(), titled(list, list.model.items.get(hit.item())), score],
            reasons.collect::<Vec<_>>().join(", "),
        )
    };
    // Making the cells twice takes far less memory than keeping them.
    let body = lists.iter().flat_map(|list| (0..list.hits.len()).map(move |place| cells(list, place)));
    let because = if subject.reasons() > 0 { "because" } else { "" };
    let rows = std::iter::once((subject.columns().map(String::from), because.into())).chain(body);
    let widths = rows.clone().fold([0; 4], |widths, (row, _)| std::array::from_fn(|n| widths[n].max(row[n].width())));
    let mut out = Vec::new();
    for (row, reasons) in rows {
        let [a, b, c, d] = std::array::from_fn(|n| " ".repeat(widths[n] - row[n].width()));
        let [id, rank, item, score] = row;
        let gap = if reasons.is_empty() { "" } else { "  " };
        writeln!(out, "{id}{a}  {b}{rank}  {item}{c}  {d}{score}{gap}{reasons}")?;
    }
    Ok(out)
}
