//! From a log to the three parts of a data set, and their events.

use anyhow::{Context, Result, bail, ensure};

use super::log::Log;
use super::periods::forget_far_times;
use super::read::Instant;
use super::report::quoted;
use super::split::{Division, Part};
use super::{Csr, Dataset, Event, Events, Evidence, NamedPairs, Report, Rules, Split, SplitBy, Timing};

impl Dataset {
    /// Splits the leading rows of `log`, and takes the others as they were given. It starts the report's account of
    /// the split.
    pub(super) fn assemble(mut log: Log, split: &Split, rules: Rules, mut report: Report) -> Result<Self> {
        let (ends, repeats) = (log.ends, rules.repeats);
        split.shares.checked()?;
        ensure!(ends[0] > 0, "there are no pairs to train on{}", report.dropped_in_brief());
        if matches!(split.by, SplitBy::Auto | SplitBy::Cutoff) {
            forget_far_times(&mut log, &mut report);
        }
        report.note_times(&log);
        let rows = [0..ends[0], ends[0]..ends[1], ends[1]..ends[2]];
        let mut uncounted = Report::default();
        let [pool, given_valid, given_test] =
            rows.map(|rows| log.distinct(rows, if repeats { &mut uncounted } else { &mut report }));
        let division = split.divide(&pool, &log, repeats, &mut report)?;
        let says_more = !log.times.is_empty() || !log.weights.is_empty() || pool.len() < ends[0];
        let events = (says_more || repeats).then(|| events(&log, division.of_rows(&pool, &log)));
        let last = log.span().map_or(Instant::NONE, |span| span[1]);
        (log.pairs, log.times, log.weights) = Default::default();

        let [train, mut valid, mut test] = match (&division, &events) {
            (Division::OfPairs { parts, .. }, _) if rules.read.weight_column.is_none() => {
                let [train, valid, test] = [Part::Train, Part::Valid, Part::Test].map(|wanted| {
                    let mut parts = parts.iter();
                    pool.filtered(|_, _| parts.next() == Some(&wanted))
                });
                let or_given = |own: Csr, given: &Csr| if given.is_empty() { own } else { given.clone() };
                [train, or_given(valid, &given_valid), or_given(test, &given_test)]
            }
            (_, events) => {
                events.as_ref().context("rows were split")?.each_ref().map(|part| part.pairs(log.items.len()))
            }
        };
        let again = valid.pairs().filter(|&(user, item)| train.position(user, item).is_some()).count();
        report.repeat_share = again as f64 / valid.len().max(1) as f64;
        let overlaps =
            !given_valid.is_empty() || !given_test.is_empty() || !matches!(division, Division::OfPairs { .. });
        if !repeats && (overlaps || rules.read.weight_column.is_some()) {
            valid = valid.without(&train);
            test = test.without(&train).without(&valid);
            report.drop("validation pairs that are also in train", given_valid.len().saturating_sub(valid.len()));
            report.drop("test pairs that are also in train or validation", given_test.len().saturating_sub(test.len()));
            if report.repeat_share >= 0.2 {
                let share = 100.0 * report.repeat_share;
                report.notes.push(format!(
                    "{share:.0}% of the validation period's pairs are repeats, which only --repeats lists and scores"
                ));
            }
        }
        for (name, given) in [("validation", &given_valid), ("test", &given_test)] {
            check_shares_ids(&pool, given, &log)
                .with_context(|| format!("no {name} pair has both a user and an item of train"))?;
        }
        for (name, share, part) in [("validation", split.shares.valid, &valid), ("test", split.shares.test, &test)] {
            report.notes.extend((share > 0.0 && part.is_empty()).then(|| format!("the {name} part is empty")));
        }

        let splits = split.shares.valid + split.shares.test > 0.0;
        let given = [&given_valid, &given_test].iter().any(|part| !part.is_empty());
        let timing = match &events {
            Some(events) if split.by != SplitBy::Random && (given || !splits) => {
                let found = timing_of(events, last);
                // A validation part that was cut from the training file has its own say.
                if splits { weaker(division.timing(last), found) } else { found }
            }
            _ => division.timing(last),
        };
        report.split = match division {
            Division::AtCutoffs(cutoffs) => {
                let [train, valid] = cutoffs.map(|time| time.describe(last.is_count()));
                let valid = if cutoffs[0] < cutoffs[1] { format!(", validation to {valid}") } else { String::new() };
                format!(
                    "by time, for all users alike: train to {train}{valid}{}",
                    if cutoffs[1] < last && split.shares.test > 0.0 { ", then test" } else { "" }
                )
            }
            _ => split.to_string(),
        };
        report.count(&log.users, &log.items, [&train, &valid, &test]);
        let evidence = Evidence { events, timing, catalogue: None, rules }.into();
        Ok(Self {
            users: log.users,
            items: log.items,
            train,
            valid,
            test,
            seen: NamedPairs::default(),
            evidence,
            report,
        })
    }
}

/// The events of each part. `parts` has those of the leading rows.
fn events(log: &Log, mut parts: Vec<Part>) -> [Events; 3] {
    parts.resize(log.ends[1], Part::Valid);
    parts.resize(log.ends[2], Part::Test);
    let of = |wanted: Part| {
        let event = |row: usize| (log.pairs[row].0, log.event(row));
        Events::new(log.users.len(), (0..parts.len()).filter(|&row| parts[row] == wanted).map(event))
    };
    let (train, (valid, test)) = rayon::join(|| of(Part::Train), || (of(Part::Valid), of(Part::Test)));
    [train, valid, test]
}

fn weaker(own: Timing, found: Timing) -> Timing {
    match (own, found) {
        (Timing::None, _) | (_, Timing::None) => Timing::None,
        (Timing::Cutoff { .. }, Timing::Cutoff { .. }) => own,
        _ => Timing::Order,
    }
}

/// What the times of parts that were given allow. Held-out rows without times are taken to be the later ones.
fn timing_of(parts: &[Events; 3], last: Instant) -> Timing {
    let times =
        |events: &[Event]| events.iter().map(|it| it.time).filter(|&time| time != Event::UNTIMED).collect::<Vec<_>>();
    let mut trained = times(parts[0].all());
    let ties = |own: &[Event]| own.first().map(|it| it.time) == own.last().map(|it| it.time);
    if trained.is_empty() || (0..parts[0].users()).all(|user| ties(parts[0].of(user))) {
        return Timing::None;
    }
    let timed = |events: &[Event]| events.iter().find(|it| it.time != Event::UNTIMED).map(|it| it.time);
    let follows = |user: usize| {
        let end = parts[0].of(user).last().map(|it| it.time);
        parts[1..].iter().all(|part| timed(part.of(user)).is_none_or(|start| Some(start) >= end))
    };
    if 100 * (0..parts[0].users()).filter(|&user| !follows(user)).count() > parts[0].users() {
        return Timing::None;
    }
    let (late, held) = (trained.len() * 19 / 20, [times(parts[1].all()), times(parts[2].all())]);
    let (end, late) = (trained.iter().copied().max().unwrap_or(0), *trained.select_nth_unstable(late).1);
    let unchecked = held.iter().zip(&parts[1..]).any(|(times, part)| times.is_empty() && !part.all().is_empty());
    if last.is_count() || unchecked || held.iter().flatten().any(|&time| time < end) {
        return Timing::Order;
    }
    let next_end = held.iter().find_map(|times| times.iter().max());
    Timing::Cutoff { period: next_end.map_or(end - late, |next| next - end).max(1) }
}

/// A large held-out file that has nothing in common with train has its columns swapped or its ids respelled.
fn check_shares_ids(train: &Csr, held_out: &Csr, log: &Log) -> Result<()> {
    if held_out.len() < 100 {
        return Ok(());
    }
    let counts = train.column_counts();
    if held_out.pairs().any(|(user, item)| !train.row(user as usize).is_empty() && counts[item as usize] > 0) {
        return Ok(());
    }
    let [ours, theirs] = [train, held_out].map(|part| {
        let show = |(user, item)| format!("({}, {})", quoted(log.users.get(user)), quoted(log.items.get(item)));
        part.pairs().take(1).map(show).collect::<String>()
    });
    bail!("train has pairs like {ours}, and that part like {theirs}; do the files spell and order their ids alike?")
}
