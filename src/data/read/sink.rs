//! Where the rows of every source end up.

use anyhow::{Result, bail};
use bstr::ByteSlice;

use super::values::{is_digits, is_missing, is_rounded, parse_value};
use crate::data::log::Log;
use crate::data::recorder::Recorder;
use crate::data::report::quoted;
use crate::data::{Ids, ReadOptions, Report};

pub const ZERO_LABELS: &str = "rows labelled 0 beside rows labelled 1 (--min-rating 0 keeps them)";

/// The rows of one data set, as they are read.
#[derive(Default)]
pub struct Sink {
    /// The interactions.
    pub kept: Recorder,
    /// Rows that are no interactions, but show that a user has seen an item.
    pub seen: Recorder,
    pub labels: Labels,
    pub report: Report,
    /// Whether times have been given up on, since they were not needed and could not be read.
    pub timeless: bool,
    /// Whether that is an error, although the rows need not have any times.
    pub insists_on_times: bool,
    /// The users so far who have no id in their file, and go by the number of their row.
    pub unnamed_users: usize,
    /// Whether users may take an item again, so that rows outside the period are no reason to leave it out.
    pub repeats: bool,
    /// Whether returns are left for later, when more rows are at hand.
    pub keeps_returns: bool,
    /// Whether a typed table had its users, and its items, as text.
    pub text_ids: [bool; 2],
}

/// Watches a column of ratings for whether it only says yes or no.
#[derive(Default)]
pub struct Labels {
    zeros: Vec<u32>,
    pub has_ones: bool,
    has_others: bool,
}

impl Labels {
    /// Whether no rating below zero is all that is left to look for.
    pub fn are_ratings(&self) -> bool {
        self.has_others
    }

    /// Takes note of the rating of `row`, and says whether it is negative.
    #[inline(always)]
    pub fn is_dislike(&mut self, rating: &[u8], row: usize) -> bool {
        if self.has_others && rating.first() != Some(&b'-') {
            return false;
        }
        match parse_value(rating) {
            Some(0.0) => self.zeros.push(row as u32),
            Some(1.0) => self.has_ones = true,
            Some(..0.0) => return true,
            _ => self.has_others |= !is_missing(rating),
        }
        false
    }
}

impl Sink {
    /// The log, whose parts end at these rows, with what was seen and the report.
    pub fn finish(self, ends: [usize; 3], options: &ReadOptions) -> Result<(Log, Recorder, Report)> {
        let Self { kept, mut seen, labels, mut report, keeps_returns, .. } = self;
        let mut log = Log { ends, ..kept.finish()? };
        if !options.literal_ids {
            [("users", &log.users), ("items", &log.items)].into_iter().try_for_each(check_one_spelling)?;
        }
        if labels.has_ones && !labels.has_others && !labels.zeros.is_empty() {
            let [.., rows] = log.set_aside(&mut seen, |row, _| labels.zeros.binary_search(&(row as u32)).is_err())?;
            report.drop(ZERO_LABELS, rows);
        }
        if !log.weights.is_empty() && !keeps_returns {
            cancel_returns(&mut log, &mut seen, &mut report)?;
        }
        Ok((log, seen, report))
    }
}

/// Sets aside the pairs whose weights add up to zero or less, as a purchase and its return do.
pub fn cancel_returns(log: &mut Log, seen: &mut Recorder, report: &mut Report) -> Result<()> {
    let pairs = log.matrix();
    let (place, mut totals) = (|(user, item)| pairs.position(user, item).unwrap_or(0), vec![0.0f64; pairs.len()]);
    log.pairs.iter().zip(&log.weights).for_each(|(&pair, &weight)| totals[place(pair)] += f64::from(weight));
    let [.., rows] = log.set_aside(seen, |_, pair| totals[place(pair)] > 1e-9)?;
    report.drop("rows of pairs whose weights add up to zero or less", rows);
    Ok(())
}

/// What is wrong with an id.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    Missing,
    Rounded,
}

impl Flaw {
    #[inline(always)]
    pub fn of(id: &[u8], options: &ReadOptions) -> Option<Self> {
        match () {
            () if options.literal_ids => id.is_empty().then_some(Self::Missing),
            () if is_missing(id) => Some(Self::Missing),
            () => (is_rounded(id) && (options.format.is_none() || options.skip_missing)).then_some(Self::Rounded),
        }
    }

    /// Counts the row as dropped, or fails. `place` says where the `value` is.
    #[cold]
    pub fn handle(
        self,
        value: &[u8],
        place: impl Fn() -> String,
        options: &ReadOptions,
        report: &mut Report,
    ) -> Result<()> {
        match self {
            Self::Missing if options.skip_missing => report.drop("rows with a missing value", 1),
            Self::Rounded if options.skip_missing => report.drop("rows with a rounded id", 1),
            Self::Missing if value.is_empty() => {
                bail!("expected a value in {}, found none; `skip_missing` drops such rows", place())
            }
            Self::Missing => bail!(
                "expected a value in {}, found {}; `skip_missing` drops such rows, and `literal_ids` takes any text as an id",
                place(),
                quoted(value)
            ),
            Self::Rounded => bail!(
                "the id {} is a number that a spreadsheet or a column of floats has rounded, which merges distinct ids; export the column as \
                 text, or drop such rows with `skip_missing`",
                quoted(value)
            ),
        }
        Ok(())
    }
}

/// Checks that no whole number is there both with and without a decimal point.
fn check_one_spelling((kind, ids): (&str, &Ids)) -> Result<()> {
    if !ids.bytes().contains_str(".0") {
        return Ok(());
    }
    let whole = |id| {
        <[u8]>::split_once_str(id, ".0").filter(|(whole, rest)| is_digits(whole) && rest.iter().all(|&it| it == b'0'))
    };
    if let Some((whole, id)) = ids.iter().filter_map(|id| Some((whole(id)?.0, id))).find(|it| ids.find(it.0).is_some())
    {
        bail!(
            "both {} and {} occur as {kind}, as when a column with gaps is saved as floats; spell them alike, or pass \
             `literal_ids` if they really differ",
            quoted(whole),
            quoted(id)
        );
    }
    Ok(())
}
