//! Forms that are no table, such as matrices and baskets, as the rows of one.

use std::sync::LazyLock;

use anyhow::Result;

use super::columns::Columns;
use super::row::Row;
use super::table::{Found, Job, Table};
use crate::data::ReadOptions;

static RATED: LazyLock<Columns> = LazyLock::new(|| Columns::named(Row::of(["user", "item", "rating"])));

/// Takes pairs, perhaps with a value, from a form whose columns cannot be chosen.
pub struct Cells<'a> {
    table: Table<'a>,
    row: Row,
}

impl<'a> Cells<'a> {
    /// `form` names the source in messages.
    pub fn new(job: Job<'a>, form: &str, has_values: bool) -> Result<Self> {
        ensure_plain(job.options, job.needs_times, form, has_values)?;
        Ok(Self { table: Table::new(&RATED, &[], job)?, row: Row::default() })
    }

    #[inline]
    pub fn take(&mut self, user: &[u8], item: &[u8], value: &[u8]) -> Result<()> {
        self.row.reset(0);
        [user, item, value].into_iter().for_each(|field| self.row.push(field));
        self.table.take(&self.row)
    }

    /// The same, for a user and an item that go by numbers.
    #[inline]
    pub fn take_numbered(&mut self, user: u64, item: u64, value: &[u8]) -> Result<()> {
        self.take(itoa::Buffer::new().format(user).as_bytes(), itoa::Buffer::new().format(item).as_bytes(), value)
    }

    pub fn finish(self, form: String, rows: usize) -> Found {
        self.table.finish();
        Found { form, rows, header: None }
    }
}

/// Fails if the settings need a column that a `form` lacks.
pub fn ensure_plain(options: &ReadOptions, needs_times: bool, form: &str, has_values: bool) -> Result<()> {
    let needs_more = options.columns().next().is_some() || options.since.or(options.until).is_some() || needs_times;
    anyhow::ensure!(
        !needs_more && (has_values || options.min_rating.is_none()),
        "expected a table with the columns that the flags need, found {form}, with only ids{}",
        if has_values { " and values" } else { "" }
    );
    Ok(())
}
