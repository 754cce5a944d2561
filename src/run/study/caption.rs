//! The caption: enough of the protocol and the settings to repeat a study.

use std::collections::BTreeSet;

use super::plan::{Kind, Study};
use super::{Results, Row};
use crate::data::spelling::printable;
use crate::run::report::{n, source};
use crate::train::Summary;

/// One line of plain text.
pub fn write(study: &Study, results: &Results, finished: &[Summary], remarks: Vec<String>) -> String {
    let data = &results.data;
    let mut sentences = vec![format!(
        "{}: {} users and {} items, with {} training, {} validation and {} test pairs ({}).",
        title(results),
        n(data.users),
        n(data.items),
        n(data.train),
        n(data.valid),
        n(data.test),
        data.split
    )];
    sentences.extend(data.dropped.iter().map(|dropped| format!("Dropped {}: {}.", dropped.what, n(dropped.count))));
    sentences.extend(protocol(study));

    let describe = |run: &Summary| format!("{} ({}; CPU threads: {})", run.device, run.device_name, run.threads);
    let devices = Vec::from_iter(finished.iter().map(describe).collect::<BTreeSet<_>>());
    if !devices.is_empty() {
        sentences.push(format!("Time is that of all epochs, without evaluation, on {}.", devices.join(" and ")));
    }
    sentences.extend(settings(results));
    sentences.extend(remarks);
    let failed = results.failures().count();
    if failed > 0 {
        sentences.push(format!(
            "{failed} of {} runs failed; a row with a failed run has no scores, and no other is measured against it.",
            study.runs()
        ));
    }
    printable(sentences.join(" ").as_bytes())
}

/// What was studied, on what.
pub fn title(results: &Results) -> String {
    match (results.kind, results.rows.first().and_then(|row| row.model)) {
        (Kind::Sweep, Some(model)) => format!("Sweep of {} on {}", model.name(), source(&results.data)),
        _ => format!("Comparison on {}", source(&results.data)),
    }
}

fn protocol(study: &Study) -> Vec<String> {
    let (config, data) = (&study.entries[0].config, &study.data.report);
    let (k, users) = (config.k, config.valid_users);
    let mut sentences = vec![match study.seeds.as_slice() {
        [first, .., last] => format!("Mean ± sample deviation over seeds {first} to {last}, on one split."),
        _ => format!("One run each, with seed {}.", config.seed),
    }];
    sentences.push(match users {
        0 => "There is no validation, so the last epoch is used.".into(),
        _ if users < data.valid_users => {
            format!("The epoch is chosen on the validation Recall@{k} of a fixed sample of {} users.", n(users))
        }
        _ => format!("The epoch is chosen on validation Recall@{k}."),
    });
    if config.refit {
        sentences.push("Each model is then trained again on train plus validation, for that many epochs.".into());
    }
    if data.test > 0 {
        let but = if study.data.evidence.rules.repeats { "" } else { " but the user's training and validation items" };
        sentences.push(format!("The test ranks all trained items{but}."));
    }
    sentences.push(match study.kind {
        Kind::Compare => {
            "The best mean is bold. Gain is over the best mean of the other rows, and p is of a two-sided paired \
                          t-test against that row, on each user's mean over seeds."
                .into()
        }
        Kind::Sweep => format!("The row is chosen on mean validation Recall@{k}; test scores play no part."),
    });
    sentences
}

/// The settings that all rows share, and then each row's own.
fn settings(results: &Results) -> Vec<String> {
    let rows = Vec::from_iter(results.rows.iter().filter(|row| !row.runs.is_empty()));
    let trains = |row: &&Row| row.model.is_some_and(|model| model.trains());
    let rows =
        if rows.iter().copied().any(|row| trains(&row)) { rows.into_iter().filter(trains).collect() } else { rows };
    let shared = |name: &String| rows.iter().all(|row| row.settings.get(name) == rows[0].settings.get(name));
    let mut sentences = vec![format!("Settings: {}.", listed(rows[0], shared))];
    if results.kind == Kind::Sweep {
        let varied: Vec<_> = rows[0].settings.keys().filter(|name| !shared(name)).map(String::as_str).collect();
        sentences.extend((!varied.is_empty()).then(|| format!("Varied by row: {}.", varied.join(", "))));
    } else {
        let own = rows.iter().map(|row| (&row.name, listed(row, |name| !shared(name))));
        sentences.extend(own.filter(|(_, list)| !list.is_empty()).map(|(name, list)| format!("For {name}: {list}.")));
    }
    sentences
}

/// The settings of a row that are `wanted`, as `dim 64, layers 3`.
pub fn listed(row: &Row, wanted: impl Fn(&String) -> bool) -> String {
    let settings = row.settings.iter().filter(|(name, _)| wanted(name));
    settings.map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join(", ")
}
