//! Text with a row of items for each user: adjacency lists, baskets and counted lists.

use std::io::BufRead;

use anyhow::{Result, ensure};

use super::{Body, Layout, Repeats, doubts};
use crate::data::read::cells::ensure_plain;
use crate::data::read::row::Row;
use crate::data::read::sink::{Flaw, Sink};
use crate::data::read::table::Job;
use crate::data::report::quoted;
use crate::data::{Format, ReadOptions};

/// Returns the form, in words.
pub fn read_adjacency(body: &mut Body<impl BufRead>, job: Job<'_>, sibling: Option<&Layout>) -> Result<String> {
    let Job { options, needs_times, sink } = job;
    let (mut users, mut numbered, pairs_before) = (Repeats::default(), 0, sink.kept.len());
    body.for_each(|row| {
        ensure_plain(options, needs_times, "adjacency lists", false)?;
        let user = row.get(0);
        ensure!(!user.is_empty(), "expected a user first, found {}", row.listed());
        if options.format.is_none() {
            doubts::check_list(row, &mut numbered)?;
        }
        users.see(user);
        ensure!(
            !users.found || options.format.is_some(),
            "the rows have many widths, and there is a second row for {}. {}",
            quoted(user),
            doubts::readings(&[Format::Baskets, Format::Adjacency, Format::Table])
        );
        match Flaw::of(user, options) {
            Some(flaw) => flaw.handle(user, || "the user's place".into(), options, &mut sink.report),
            None => record(user, row, 1, options, sink),
        }
    })?;
    ensure!(
        body.count == 0 || sink.kept.len() > pairs_before || sibling.is_some_and(|it| it.format == Format::Adjacency),
        "expected a user and an item, separated by a comma, semicolon, tab, bar, spaces or \"::\"; \
         found one field in every row"
    );
    Ok(format!("adjacency lists separated by {}", body.layout.separator.name()))
}

/// Whether a row is a count and then that many items.
pub fn is_counted(row: &Row) -> bool {
    atoi_simd::parse::<usize, true, false>(row.get(0)).is_ok_and(|count| count == row.filled() - 1)
}

/// Reads rows whose users go by their number, from 0.
pub fn read_baskets(body: &mut Body<impl BufRead>, Job { options, needs_times, sink }: Job<'_>) -> Result<String> {
    let counted = body.layout.format == Format::Counted;
    let form = if counted { "counted lists" } else { "baskets" };
    ensure_plain(options, needs_times, form, false)?;
    body.for_each(|row| {
        ensure!(!counted || is_counted(row), "expected a count and then that many items, found {}", row.listed());
        sink.unnamed_users += 1;
        record(itoa::Buffer::new().format(sink.unnamed_users - 1).as_bytes(), row, counted.into(), options, sink)
    })?;
    Ok(format!("{form} separated by {}, with a row for each user, numbered from 0", body.layout.separator.name()))
}

/// Records the items of a row, which start at column `first`.
fn record(user: &[u8], row: &Row, first: usize, options: &ReadOptions, sink: &mut Sink) -> Result<()> {
    row.check_on_one_line(0..row.width())?;
    let mut outcome = Ok(());
    let sound = |item: &&[u8]| {
        let Some(flaw) = Flaw::of(item, options) else { return true };
        if !item.is_empty() && outcome.is_ok() {
            outcome = flaw.handle(item, || "a list of items".into(), options, &mut sink.report);
        }
        false
    };
    sink.kept.push_list(user, row.fields().skip(first).filter(sound))?;
    outcome
}
