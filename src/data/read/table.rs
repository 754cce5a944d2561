//! The one path that the rows of every source take: find the columns, filter, and record.

use anyhow::{Context, Result, bail, ensure};

use super::columns::{Columns, ITEM, LABEL, RATING, Role, TIME, USER, WEIGHT};
use super::row::Row;
use super::sink::{Flaw, Sink};
use super::tally::mostly;
use super::times::{Clock, Instant, check_same_scale, is_date};
use super::values::{is_missing, parse_number, parse_rating};
use crate::data::report::quoted;
use crate::data::spelling::unguarded;
use crate::data::{Column, ReadOptions};
use crate::error::as_flags;

/// The first rows of a source, from which its layout is told.
pub const SAMPLE_ROWS: usize = 1000;

/// What reading one source is given.
pub struct Job<'a> {
    pub options: &'a ReadOptions,
    /// Whether every row must have a time.
    pub needs_times: bool,
    pub sink: &'a mut Sink,
}

/// What reading one source found.
pub struct Found {
    /// Its form and its columns, in words.
    pub form: String,
    /// Its rows of data.
    pub rows: usize,
    /// The names of its columns, where it has any.
    pub header: Option<Row>,
}

/// Takes a table's rows, and records the pairs of those that pass the filters.
pub struct Table<'a> {
    options: &'a ReadOptions,
    pub sink: &'a mut Sink,
    columns: &'a Columns,
    pub user: usize,
    pub item: usize,
    /// The column that `min_rating` tests, or else the one that can mark a row as a dislike.
    rating: Option<usize>,
    time: Option<(usize, Clock)>,
    weight: Option<usize>,
    needs_times: bool,
    conditions: Vec<usize>,
    /// Whether ids may have an apostrophe that guards them in a spreadsheet.
    pub guarded: bool,
    /// Whether the scale of `since` has been compared with a time.
    compared: bool,
    /// Whether the row in hand lies after `until`, and so has not been seen yet.
    is_late: bool,
    /// The rows that fail each condition, that are rated too low, that are too early, and that lack a time.
    failed: Vec<usize>,
    low_rated: usize,
    early: usize,
    late: usize,
    untimed: usize,
}

impl<'a> Table<'a> {
    /// Finds the columns. `sample` holds the first rows of data.
    pub fn new(columns: &'a Columns, sample: &[Row], Job { options, needs_times, sink }: Job<'a>) -> Result<Self> {
        let user = columns.find(&USER, &options.user_column, Some(0)).map_err(|error| {
            let catalogue = options.user_column.is_none() && columns.find(&ITEM, &None, None).is_ok();
            if catalogue { error.context("this may be a catalogue of items rather than interactions") } else { error }
        })?;
        let item = columns.find(&ITEM, &options.item_column, Some(1))?;
        let label = columns.label(user);
        ensure!(user != item, "{label} cannot be both the user and the item; see `user_column` and `item_column`");
        check_not_numbering(columns, sample, (&USER, &options.user_column, user))?;
        check_not_numbering(columns, sample, (&ITEM, &options.item_column, item))?;

        // Without a header, the order is `user item [rating] [time]`.
        let (width, in_order) = (columns.width - columns.first, user.max(item) == columns.first + 1);
        let values = |column: usize| sample.iter().map(move |row| row.get(column));
        let is_time = |value| parse_number(value).map_or_else(|| is_date(value), |number| number >= 1e7);
        let third_is_time = width == 3 && mostly(values(columns.first + 2), is_time);
        let rating = columns.find(&RATING, &options.rating_column, (in_order && !third_is_time).then_some(2));
        let rating = if options.min_rating.is_some() || options.rating_column.is_some() {
            Some(rating?)
        } else {
            // A column without a name could as well be a latitude.
            let is_small = |value| parse_number(value).is_none_or(|number| number.abs() <= 10.0);
            let plausible = |&column: &usize| columns.header.is_some() || width <= 4 && values(column).all(is_small);
            let weighs = |column: &usize| {
                options.weight_column.as_ref().is_some_and(|it| columns.locate(it).ok() == Some(*column))
            };
            columns.find(&LABEL, &None, None).or(rating).ok().filter(|column| plausible(column) && !weighs(column))
        };

        let needs_times = needs_times || options.since.is_some() || options.until.is_some();
        let time = columns.find(&TIME, &options.time_column, in_order.then_some(if third_is_time { 2 } else { 3 }));
        let time = match needs_times || options.time_column.is_some() {
            true => Some(time?),
            false => time.ok().filter(|&at| columns.header.is_some() || mostly(values(at), is_time)),
        };
        let conditions = options
            .conditions
            .iter()
            .map(|condition| columns.locate(&condition.column).with_context(|| format!("`where` {condition}")));
        let weight = options.weight_column.is_some().then(|| columns.find(&WEIGHT, &options.weight_column, None));
        let weight = weight.transpose()?;
        if let Some(unused) = columns.find(&WEIGHT, &None, None).ok().filter(|_| weight.is_none()) {
            let note = format!("{} is not used; --weight-column would count it as evidence", columns.label(unused));
            sink.report.notes.extend((!sink.report.notes.contains(&note)).then_some(note));
        }
        let mut table = Self {
            options,
            sink,
            columns,
            user,
            item,
            rating,
            time: None,
            weight,
            needs_times,
            conditions: conditions.collect::<Result<_>>()?,
            guarded: false,
            compared: false,
            is_late: false,
            failed: vec![0; options.conditions.len()],
            low_rated: 0,
            early: 0,
            late: 0,
            untimed: 0,
        };
        if let Some(column) = time.filter(|_| needs_times || !table.sink.timeless) {
            match Clock::new(values(column), options.date_order).with_context(|| columns.label(column)) {
                Ok(clock) => table.time = Some((column, clock)),
                Err(error) => table.give_up_times(error)?,
            }
        }
        Ok(table)
    }

    /// The column of times, if they are read.
    pub fn time_column(&self) -> Option<usize> {
        self.time.as_ref().map(|time| time.0)
    }

    /// The column of ratings, if it is read for nothing but their sign.
    pub fn idle_rating(&self) -> Option<usize> {
        let read_once = |column: &usize| self.used().iter().filter(|&used| used == column).count() == 1;
        self.rating.filter(read_once).filter(|_| self.options.min_rating.is_none() && self.sink.labels.are_ratings())
    }

    /// Every column that [`take`](Self::take) looks at.
    pub fn used(&self) -> Vec<usize> {
        let roles = [Some(self.user), Some(self.item), self.rating, self.weight, self.time_column()];
        roles.into_iter().flatten().chain(self.conditions.iter().copied()).collect()
    }

    #[inline]
    pub fn take(&mut self, row: &Row) -> Result<()> {
        self.take_at(row, None)
    }

    /// The same, with a `time` that the source knows without text.
    #[inline]
    pub fn take_at(&mut self, row: &Row, time: Option<Option<Instant>>) -> Result<()> {
        for ((&column, failed), condition) in self.conditions.iter().zip(&mut self.failed).zip(&self.options.conditions)
        {
            if !condition.values.iter().any(|value| value.as_bytes().eq_ignore_ascii_case(row.get(column))) {
                *failed += 1;
                return Ok(());
            }
        }
        let (mut user, mut item) = (row.get(self.user), row.get(self.item));
        for (id, column) in [(user, self.user), (item, self.item)] {
            if let Some(flaw) = Flaw::of(id, self.options) {
                return flaw.handle(id, || self.columns.label(column), self.options, &mut self.sink.report);
            }
        }
        row.check_on_one_line([self.user, self.item])?;
        if self.guarded {
            (user, item) = (unguarded(user), unguarded(item));
        }
        // The time comes first, so that the labels count only rows that are kept.
        match self.is_in_time(row, time)? {
            Some(time) if self.is_liked(row)? => {
                if let Some(column) = self.weight {
                    if is_missing(row.get(column)) {
                        return self.lacks(row, column).and_then(|()| self.sink.seen.push(user, item));
                    }
                    let weight = parse_rating(row.get(column)).with_context(|| self.columns.label(column))?;
                    self.sink.kept.weigh(weight.clamp(-1e30, 1e30) as f32);
                }
                if let Some(time) = time {
                    self.sink.kept.stamp(time);
                }
                self.sink.kept.push(user, item)
            }
            None if self.sink.repeats || std::mem::take(&mut self.is_late) => Ok(()),
            _ => self.sink.seen.push(user, item),
        }
    }

    #[inline]
    fn is_liked(&mut self, row: &Row) -> Result<bool> {
        let Some(column) = self.rating else { return Ok(true) };
        let rating = row.get(column);
        let is_low = match self.options.min_rating {
            Some(_) if is_missing(rating) => return self.lacks(row, column).map(|()| false),
            Some(least) => parse_rating(rating)? < least,
            None => self.sink.labels.is_dislike(rating, self.sink.kept.len()),
        };
        self.low_rated += usize::from(is_low);
        Ok(!is_low)
    }

    /// The row's time, if it has one; `None` if the row is dropped for it.
    #[inline]
    fn is_in_time(&mut self, row: &Row, known: Option<Option<Instant>>) -> Result<Option<Option<Instant>>> {
        let Some((column, clock)) = &mut self.time else { return Ok(Some(None)) };
        let column = *column;
        let time = match known.map_or_else(|| clock.parse(row.get(column)), Ok) {
            Ok(Some(time)) => time,
            Ok(None) if self.needs_times => return self.lacks(row, column).map(|()| None),
            Ok(None) => {
                self.untimed += 1;
                return Ok(Some(None));
            }
            Err(error) => return self.give_up_times(error).map(|()| Some(None)),
        };
        let (since, until) = (self.options.since, self.options.until);
        if since.is_none() && until.is_none() {
            return Ok(Some(Some(time)));
        }
        if !std::mem::replace(&mut self.compared, true) {
            for (name, bound) in [("since", since), ("until", until)] {
                bound.iter().try_for_each(|bound| check_same_scale(name, bound.0, time))?;
            }
        }
        let is_early = since.is_some_and(|since| time.microseconds() < since.0);
        self.is_late = until.is_some_and(|until| time.microseconds() >= until.0);
        self.early += usize::from(is_early);
        self.late += usize::from(self.is_late);
        Ok((!is_early && !self.is_late).then_some(Some(time)))
    }

    /// Drops a row whose rating or time is missing, or fails.
    #[cold]
    fn lacks(&mut self, row: &Row, column: usize) -> Result<()> {
        let found = if row.get(column).is_empty() { "none".into() } else { quoted(row.get(column)) };
        let label = self.columns.label(column);
        ensure!(
            self.options.skip_missing,
            "expected a value in {label}, found {found}; `skip_missing` drops such rows"
        );
        self.sink.report.drop("rows with a missing value", 1);
        Ok(())
    }

    /// Goes on without times, unless they were asked for.
    #[cold]
    fn give_up_times(&mut self, error: anyhow::Error) -> Result<()> {
        if self.needs_times {
            return Err(error);
        }
        (self.time, self.sink.timeless, self.untimed) = (None, true, 0);
        self.sink.kept.unstamp();
        self.sink.report.notes.push(as_flags(&format!("times are not used: {error:#}")));
        Ok(())
    }

    /// Reports what was dropped, and returns the columns that were used, in words.
    pub fn finish(self) -> String {
        let time = self.time_column();
        let report = &mut self.sink.report;
        for (failed, condition) in self.failed.iter().zip(&self.options.conditions) {
            report.drop(&format!("rows that fail --where {condition}"), *failed);
        }
        let tested = self.options.min_rating.is_some();
        let low =
            if tested { "rows below --min-rating" } else { "rows rated below 0 (a lower --min-rating keeps them)" };
        report.drop(low, self.low_rated);
        report.drop("rows before --since", self.early);
        report.drop("rows from --until on", self.late);
        report.untimed_rows += self.untimed;
        let rating = self.rating.filter(|_| tested || self.low_rated > 0);
        let roles =
            [(USER, Some(self.user)), (ITEM, Some(self.item)), (RATING, rating), (WEIGHT, self.weight), (TIME, time)];
        let used =
            roles.iter().filter_map(|(role, at)| Some(format!("{} in {}", role.name, self.columns.label((*at)?))));
        used.collect::<Vec<_>>().join(", ")
    }
}

/// Checks that a column which was chosen by its name does not just number or name the rows, while another could be
/// meant.
fn check_not_numbering(
    columns: &Columns,
    sample: &[Row],
    (role, given, at): (&Role, &Option<Column>, usize),
) -> Result<()> {
    let other = columns.header.as_ref().and_then(|header| role.runner_up(header, at));
    let Some(other) = other.filter(|_| given.is_none() && sample.len() >= 10) else { return Ok(()) };
    let values = |column: usize| sample.iter().map(move |row| row.get(column));
    let numbers: Vec<_> = values(at).map(parse_number).collect();
    let counts =
        numbers.windows(2).all(|two| two[1] == Some(1.0) || two[0].is_some() && two[1] == two[0].map(|it| it + 1.0));
    if counts || super::tally::distinct(values(at)) && !super::tally::distinct(values(other)) {
        let (name, [first, second]) = (role.name, [at, other].map(|column| column + 1));
        bail!(
            "{} seems to number the rows, so {} may be the {name}; pass `{name}_column={second}` if it is, or \
             `{name}_column={first}` if not",
            columns.label(at),
            columns.label(other)
        );
    }
    Ok(())
}
