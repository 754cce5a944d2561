//! Reading the rows of a table.

use anyhow::{Context, Result, bail, ensure};

use super::columns::{Columns, ITEM, RATING, TIME, USER};
use super::rows::Row;
use super::sample::mostly;
use super::values::{Clock, check_same_scale, is_date, parse_number, parse_rating};
use crate::data::log::Recorder;
use crate::data::{Format, ReadOptions, Report};

/// Takes a table's rows, and records the pairs of those that pass the filters.
pub struct Table<'a> {
    options: &'a ReadOptions,
    columns: &'a Columns,
    pub user: usize,
    pub item: usize,
    /// The rating and time columns, if they are needed.
    rating: Option<usize>,
    time: Option<(usize, Clock)>,
    keep_times: bool,
    /// The column of each `--where`, and how many rows it dropped.
    conditions: Vec<(usize, usize)>,
    /// The fields up to the last that can hold a value.
    filled: usize,
    headers: usize,
    missing: usize,
    low_rated: usize,
    early: usize,
}

impl<'a> Table<'a> {
    /// Finds the columns. `sample` holds the first rows of data.
    pub fn new(columns: &'a Columns, sample: &[Row], options: &'a ReadOptions, keep_times: bool) -> Result<Self> {
        let user = columns.find(&USER, &options.user_column, Some(0)).map_err(|error| {
            let catalogue = options.user_column.is_none() && columns.find(&ITEM, &None, None).is_ok();
            if catalogue { error.context("this may be a catalogue of items rather than interactions") } else { error }
        })?;
        let item = columns.find(&ITEM, &options.item_column, Some(1))?;
        ensure!(
            user != item,
            "{} cannot be both the user and the item; see `user_column` and `item_column`",
            columns.label(user)
        );

        // Without a header, the order is `user item [rating] [time]`.
        let is_time = |value| parse_number(value).map_or_else(|| is_date(value), |number| number >= 1e7);
        let third_is_time = || columns.width == 3 && mostly(sample.iter().map(|row| row.get(2)), is_time);
        let in_order = user.max(item) == 1;
        let mut rating = None;
        if options.min_rating.is_some() || options.rating_column.is_some() {
            rating =
                Some(columns.find(&RATING, &options.rating_column, (in_order && !third_is_time()).then_some(2))?);
        }
        let needs_time = keep_times || options.since.is_some();
        let mut time = None;
        if needs_time || options.time_column.is_some() {
            let position = in_order.then(|| if third_is_time() { 2 } else { 3 });
            let column = columns.find(&TIME, &options.time_column, position)?;
            let clock = || Clock::new(sample.iter().map(|row| row.get(column)), options.date_order);
            time = needs_time.then(clock).transpose().with_context(|| columns.label(column))?.map(|it| (column, it));
        }
        let conditions = options.conditions.iter().map(|condition| {
            Ok((columns.locate(&condition.column).with_context(|| format!("`where` {condition}"))?, 0))
        });
        let widest = || sample.iter().filter(|row| row.width() == columns.width).map(Row::filled).max();
        Ok(Self {
            options,
            columns,
            user,
            item,
            rating: rating.filter(|_| options.min_rating.is_some()),
            time,
            keep_times,
            conditions: conditions.collect::<Result<_>>()?,
            filled: columns.header.as_ref().map(Row::filled).or_else(widest).unwrap_or(columns.width),
            headers: 0,
            missing: 0,
            low_rated: 0,
            early: 0,
        })
    }

    /// Whether the rows hold more than the two ids.
    pub fn is_wide(&self) -> bool {
        self.filled > 2
    }

    #[inline]
    pub fn take(&mut self, row: &Row, recorder: &mut Recorder) -> Result<()> {
        if row.width() != self.columns.width {
            self.check_odd_width(row)?;
        }
        let (user, item) = (row.get(self.user), row.get(self.item));
        if self.columns.header.as_ref().is_some_and(|it| it.get(self.user) == user && it.get(self.item) == item) {
            self.headers += 1;
            return Ok(());
        }
        for ((column, dropped), condition) in self.conditions.iter_mut().zip(&self.options.conditions) {
            if !condition.values.iter().any(|value| value.as_bytes().eq_ignore_ascii_case(row.get(*column))) {
                *dropped += 1;
                return Ok(());
            }
        }
        let needed = [Some(self.user), Some(self.item), self.rating, self.time.as_ref().map(|time| time.0)];
        if let Some(column) = needed.into_iter().flatten().find(|&column| row.get(column).is_empty()) {
            self.missing += 1;
            ensure!(
                self.options.skip_missing,
                "expected a value in {}, found none; `skip_missing` drops such rows",
                self.columns.label(column)
            );
            return Ok(());
        }
        if let Some((column, least)) = self.rating.zip(self.options.min_rating)
            && parse_rating(row.get(column))? < least
        {
            self.low_rated += 1;
            return Ok(());
        }
        if let Some((column, clock)) = &mut self.time {
            let time = clock.parse(row.get(*column))?;
            if let Some(since) = self.options.since.filter(|_| recorder.len() == 0 && self.early == 0) {
                check_same_scale(since.0, time, row.get(*column))?;
            }
            if self.options.since.is_some_and(|since| time < since.0) {
                self.early += 1;
                return Ok(());
            }
            recorder.times.extend(self.keep_times.then_some(time));
        }
        row.check_on_one_line([self.user, self.item])?;
        recorder.push(user, item)
    }

    fn check_odd_width(&self, row: &Row) -> Result<()> {
        let only_empty_cells_differ = (row.filled()..=row.width()).contains(&self.filled);
        // Surplus fields under a header mean that columns have shifted, which no flag makes right.
        let shifted = self.columns.header.is_some() && row.filled() > self.filled;
        if only_empty_cells_differ || self.options.format == Some(Format::Table) && !shifted {
            return Ok(());
        }
        let (like, advice) = match &self.columns.header {
            Some(header) if shifted => (
                format!("the header on line {}", header.line),
                "Quote a field that holds a separator, or pass `format=adjacency` for lists",
            ),
            Some(header) => (format!("the header on line {}", header.line), "`format=table` allows short rows"),
            None => ("the other rows".to_owned(), "If that is right, pass `format=table` or `format=adjacency`"),
        };
        bail!("expected {} fields as in {like}, found {}: {}. {advice}", self.filled, row.width(), row.listed())
    }

    /// The columns in use, in words.
    pub fn describe(&self) -> String {
        let time = self.time.as_ref().map(|time| time.0);
        let roles = [(USER, Some(self.user)), (ITEM, Some(self.item)), (RATING, self.rating), (TIME, time)];
        let used =
            roles.iter().filter_map(|(role, at)| Some(format!("{} in {}", role.name, self.columns.label((*at)?))));
        used.collect::<Vec<_>>().join(", ")
    }

    pub fn report_drops(&self, report: &mut Report) {
        report.drop("repeats of the header", self.headers);
        for ((_, dropped), condition) in self.conditions.iter().zip(&self.options.conditions) {
            report.drop(&format!("rows that fail --where {condition}"), *dropped);
        }
        report.drop("rows with a missing value", self.missing);
        report.drop("rows below --min-rating", self.low_rated);
        report.drop("rows before --since", self.early);
    }
}
