//! Choosing the cutoffs of a split by time.

use anyhow::{Context, Result, ensure};

use super::log::Log;
use super::read::{Instant, check_same_scale};
use super::{Csr, Report, Split, SplitBy};

const DAY: i64 = 86_400_000_000;
/// A period should have this many returning users, or on a small log this share of all users.
const RETURNING: (usize, f64) = (1500, 0.12);
/// It has between these shares of the rows.
const SHARES: [f64; 2] = [0.02, 0.15];
/// With fewer returning users than this, a score would be noise, and nothing could be fitted.
const FEWEST_RETURNING: usize = 50;

/// The last times of train and of validation.
pub(super) type Cutoffs = [Instant; 2];

/// Takes the time from rows that lie far beyond all others, as a mistyped year does. They would set the end of the log.
pub(super) fn forget_far_times(log: &mut Log, report: &mut Report) {
    let Some([first, last]) = log.span().filter(|span| !span[1].is_count()) else { return };
    let step = log.times.len().div_ceil(1 << 16);
    let mut times: Vec<_> =
        log.times.iter().step_by(step).filter(|&&it| it >= first).map(|it| it.microseconds()).collect();
    times.sort_unstable();
    let Some(&high) = times.get(times.len().saturating_sub(1) * 98 / 100) else { return };
    let fence = high.saturating_add((high - times[times.len() / 50]).max(365 * DAY));
    if last.microseconds() > fence {
        let far = log.times.iter_mut().filter(|time| time.microseconds() > fence).map(|time| *time = Instant::NONE);
        report
            .notes
            .push(format!("rows whose time is far beyond the others, and which count as the oldest: {}", far.count()));
    }
}

impl Split {
    /// The cutoffs for `all`, the pairs of the rows that are to be split, whose `firsts` are the rows of their first
    /// times. `Err` says why an automatic split cannot use any.
    pub(super) fn cutoffs(
        &self,
        all: &Csr,
        firsts: &[u32],
        log: &Log,
        repeats: bool,
    ) -> Result<Result<Cutoffs, &'static str>> {
        let dated = self.valid_from.is_some() || self.test_from.is_some();
        let automatic = self.by == SplitBy::Auto && !dated;
        // The rows that can be answers, latest first.
        let row = |row: u32| (log.times[row as usize], log.pairs[row as usize].0);
        let mut rows: Vec<_> = if repeats {
            (0..log.ends[0] as u32).map(row).collect()
        } else {
            firsts.iter().copied().map(row).collect()
        };
        rayon::slice::ParallelSliceMut::par_sort_unstable_by(&mut rows[..], |a, b| b.0.cmp(&a.0));
        let (last, count) = (rows[0].0, rows.len());
        let tied = rows.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len).max().unwrap_or(0);
        // Places in each user's own sequence tie too, and are no clock that all share.
        if automatic && (2 * tied > count || last.is_count() && 25 * tied > count) {
            return Ok(Err("too many times tie"));
        }
        ensure!(tied < count, "all rows have the same time, so no cutoff parts them; {}", super::split::NO_ORDER);

        let mut starts = vec![last; all.rows()];
        rows.iter().for_each(|&(time, user)| starts[user as usize] = time);
        let returning = |from: usize, to: usize| {
            let mut users: Vec<_> = rows[from..to]
                .iter()
                .map(|it| it.1)
                .filter(|&user| to < count && starts[user as usize] <= rows[to].0)
                .collect();
            users.sort_unstable();
            users.dedup();
            users.len()
        };
        // Rows at a cutoff go to the earlier part.
        let after = |cutoff: Instant| rows.partition_point(|row| row.0 > cutoff);
        let period = |from: usize, share: f64, by_shares: usize| {
            if share == 0.0 {
                return rows[from].0;
            }
            if self.by != SplitBy::Auto || self.fixed_shares {
                return rows[by_shares.max(from).min(count - 1)].0;
            }
            let wanted = RETURNING.0.min((RETURNING.1 * all.rows() as f64) as usize).max(4 * FEWEST_RETURNING);
            let sizes = std::iter::successors(Some(SHARES[0]), |share| Some(share * 1.1))
                .take_while(|&share| share < SHARES[1]);
            let past_tie = |share: f64| {
                let time = rows[(from + (share * count as f64) as usize).min(count - 1)].0;
                rows.partition_point(|row| row.0 >= time).min(count - 1)
            };
            let end = sizes.map(past_tie).find(|&end| returning(from, end) >= wanted);
            rows[end.unwrap_or_else(|| past_tie(SHARES[1]))].0
        };
        let before = |name: &str, date: Option<super::Time>| {
            let date = date
                .map(|date| check_same_scale(name, date.0, last).map(|()| Instant::just_before(date.0)))
                .transpose()?;
            let span = [rows[count - 1].0, last].map(|time| time.describe(last.is_count()));
            let inside = date.is_none_or(|date| (1..count).contains(&after(date)));
            inside
                .then_some(date)
                .with_context(|| format!("`{name}` lies outside the times, which go from {} to {}", span[0], span[1]))
        };
        let (valid_from, test_from) = (before("valid_from", self.valid_from)?, before("test_from", self.test_from)?);
        let [held, test] = self.shares.held_out(count, 0.5);
        let valid_end = test_from.filter(|_| self.shares.test > 0.0).unwrap_or_else(|| match valid_from {
            Some(start) if self.shares.test > 0.0 => rows[after(start) / 2].0,
            _ => period(0, self.shares.test, test),
        });
        let tested = after(valid_end);
        let train_end = valid_from.filter(|_| self.shares.valid > 0.0);
        let train_end = train_end
            .unwrap_or_else(|| period(tested, self.shares.valid, if dated { tested + held - test } else { held }));
        ensure!(train_end <= valid_end, "`valid_from` must come before `test_from`");
        let held_out = [(self.shares.test, 0, tested), (self.shares.valid, tested, after(train_end))];
        if automatic && held_out.iter().any(|&(share, from, to)| share > 0.0 && returning(from, to) < FEWEST_RETURNING)
        {
            return Ok(Err("too few users return"));
        }
        Ok(Ok([train_end, valid_end]))
    }
}
