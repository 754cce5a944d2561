//! Adding new rows to data that is already held.

use std::sync::Arc;

use anyhow::Result;

use super::log::Log;
use super::read::{Instant, Reader, Rows, cancel_returns};
use super::recorder::Recorder;
use super::{Dataset, Event, Events, Ids, NamedPairs, ReadOptions, Report, Rules, Shares, Split, k_core};

/// What an update brings.
#[derive(Clone, Debug)]
pub struct Changes {
    /// The new rows.
    pub rows: Rows,
    /// Settings for reading them, from now on. The others stay as they were for the held rows.
    pub read: ReadOptions,
    /// A catalogue in the place of the held one.
    pub items: Option<Rows>,
    /// Users of whom nothing is to be kept.
    pub removed_users: Vec<Vec<u8>>,
}

/// Reads rows as a log, without settling their returns, which may be of purchases that are held elsewhere.
fn read(rows: &Rows, rules: &Rules, timed: bool) -> Result<(Log, Recorder, Report)> {
    let options = ReadOptions { until: None, ..rules.read.clone() };
    let mut reader = Reader::new(&options);
    (reader.sink.repeats, reader.sink.labels.has_ones, reader.sink.keeps_returns) =
        (rules.repeats, rules.labelled, true);
    reader.sink.insists_on_times = timed;
    rows.read(reader)
}

impl Dataset {
    /// All that this data holds and the `changes` add, with nothing held out. A row whose user, item and time are
    /// held already changes nothing.
    pub fn updated(&self, changes: &Changes) -> Result<Self> {
        let old = &self.evidence;
        let rules = Rules { read: changes.read.or(&old.rules.read)?, ..old.rules.clone() };
        let (new, new_seen, mut report) = read(&changes.rows, &rules, old.timing != super::Timing::None)?;
        let (held, removed) = (old.events_of(&self.parts()), Ids::from_iter(&changes.removed_users));
        let (mut all, mut seen) = (Recorder::default(), Recorder::default());
        let mut push = |user: &[u8], item: &[u8], Event { time, weight, .. }| {
            if removed.find(user).is_some() {
                report.drop("rows of removed users", 1);
                return Ok(());
            }
            if time != Event::UNTIMED {
                all.stamp(Instant::from_microseconds(time));
            }
            if weight != 1.0 {
                all.weigh(weight);
            }
            all.push(user, item)
        };
        held.iter().try_for_each(|(user, event)| push(self.users.get(user), self.items.get(event.item), event))?;
        let (users, items, mut known) = (new.users.places_in(&self.users), new.items.places_in(&self.items), 0);
        for (row, &(user, item)) in new.pairs.iter().enumerate() {
            let event = new.event(row);
            let holds = |(user, item)| held.holds(user, item, event.time);
            match users[user as usize].zip(items[item as usize]).is_some_and(holds) {
                true => known += 1,
                false => push(new.users.get(user), new.items.get(item), event)?,
            }
        }
        report.drop("rows that the model holds already", known);
        let new_seen = new_seen.into_pairs()?;
        let mut kept = self.seen.iter().chain(new_seen.iter()).filter(|(user, _)| removed.find(user).is_none());
        kept.try_for_each(|(user, item)| seen.push(user, item))?;

        let mut log = all.finish()?;
        if rules.read.weight_column.is_some() && !log.weights.is_empty() {
            cancel_returns(&mut log, &mut seen, &mut report)?;
        }
        k_core::apply(&rules, &mut log, &mut seen, &mut report)?;
        let whole = Split { shares: Shares { train: 1.0, valid: 0.0, test: 0.0 }, ..Split::default() };
        let mut data = Self::assemble(log, &whole, rules, report)?;
        data.report.dropped.retain(|dropped| dropped.what != "repeated pairs");
        (data.seen, data.report.split) = (seen.into_pairs()?, "nothing is held out".into());
        Arc::make_mut(&mut data.evidence).timing = old.timing;
        match (&changes.items, &old.catalogue) {
            (Some(rows), _) => data.with_items(rows),
            (None, Some(catalogue)) => Ok(data.with_catalogue(catalogue.clone())),
            (None, None) => Ok(data),
        }
    }
}

/// The histories of many users, read as a log.
pub struct Histories {
    /// The users.
    pub users: Ids,
    /// Their events, by the indices of the items that were given as known.
    pub events: Events,
    /// The pairs that a filter dropped.
    pub seen: NamedPairs,
    /// What was read.
    pub report: Report,
}

impl Histories {
    /// Reads rows by the `rules` of a model with these `items`. Rows of other items are counted and dropped.
    pub fn read(rows: &Rows, rules: &Rules, items: &Ids) -> Result<Self> {
        let (log, seen, mut report) = read(rows, rules, false)?;
        let places = log.items.places_in(items);
        let event = |(row, &(user, item)): (usize, &(u32, u32))| {
            Some((user, Event { item: places[item as usize]?, ..log.event(row) }))
        };
        let events = log.pairs.iter().enumerate().filter_map(event);
        report.drop("rows of items that the model does not know", log.pairs.len() - events.clone().count());
        let none = super::Csr::empty(log.users.len(), log.items.len());
        report.count(&log.users, &log.items, [&log.matrix(), &none, &none]);
        let (events, seen) = (Events::new(log.users.len(), events), seen.into_pairs()?);
        Ok(Self { events, users: log.users, seen, report })
    }
}
