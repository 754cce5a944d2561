//! A study's `report.html`: the table, a sweep's score against each setting, and validation curves against training time.

use maud::html;

use super::{Results, Row, caption};
use crate::run::report::chart::{Across, COLOURS, Chart, Series};
use crate::run::report::{data, page};

pub fn render(results: &Results) -> String {
    let ranked =
        Vec::from_iter(results.by_validation().into_iter().filter(|row| row.model.is_some_and(|model| model.trains())));
    let drawn = &ranked[..ranked.len().min(COLOURS)];
    let body = html! {
        @for table in results.tables() {
            table.results {
                tr { @for (title, _) in &table.lines[0] { th { (title) } } }
                @for (index, line) in table.lines[1..].iter().enumerate() {
                    tr.chosen[results.rows.get(index).is_some_and(|row| results.is_chosen(row))] {
                        th { (line[0].0) }
                        @for (text, is_bold) in &line[1..] { td { @if *is_bold { strong { (text) } } @else { (text) } } }
                    }
                }
            }
            p.note { (table.caption) }
        }
        @if results.chosen.is_some() {
            h2 { "Validation against each setting" }
            div.columns { @for flag in &results.grid { (against(results, flag).render()) } }
            p.note { "Means over seeds, with one line for each of the best combinations of the other settings." }
        }
        @if results.failures().next().is_some() {
            h2 { "Failed runs" }
            @for run in results.failures() {
                p { code { (run.folder.display()) } ": " (run.error.as_deref().unwrap_or_default()) }
            }
        }
        h2 { "Validation against training time" }
        @if drawn.is_empty() {
            p.note { "No row has validation scores." }
        } @else {
            div.columns { @for (title, key) in results.metrics() { (chart(drawn, title, &key).render()) } }
            p.note {
                "One line for each seed."
                @if drawn.len() < ranked.len() { " Only the " (drawn.len()) " best rows on validation are drawn." }
            }
        }
        h2 { "Data" }
        (data(&results.data))
    };
    page(&caption::title(results), body)
}

fn chart(rows: &[&Row], title: String, key: &str) -> Chart {
    let series = |row: &&Row| {
        let lines = row.runs.iter().flat_map(|run| &run.outcome).map(|outcome| {
            outcome.curve.iter().filter_map(|(seconds, scores)| Some((*seconds, *scores.get(key)?))).collect()
        });
        Series { name: row.name.clone(), lines: lines.collect(), dashed: false }
    };
    Chart { title, across: Across::Seconds, best: None, series: rows.iter().map(series).collect() }
}

/// Mean validation recall against the values of one flag.
fn against(results: &Results, flag: &str) -> Chart {
    let mut values: Vec<String> = Vec::new();
    for value in results.rows.iter().filter_map(|row| row.settings.get(flag)) {
        values.extend((!values.contains(value)).then(|| value.clone()));
    }
    values.sort_by(|a, b| a.parse::<f64>().unwrap_or(0.0).total_cmp(&b.parse().unwrap_or(0.0)));
    let ([(title, key), _], mut series) = (results.metrics(), Vec::<Series>::new());
    for row in results.by_validation() {
        let name = caption::listed(row, |name| name != flag && results.grid.contains(name));
        let name = if name.is_empty() { row.model.map_or("", |model| model.name()).into() } else { name };
        let at = series.iter().position(|series| series.name == name).unwrap_or(series.len());
        series.extend((at == series.len()).then(|| Series { name, lines: vec![Vec::new()], dashed: false }));
        let place = values.iter().position(|value| row.settings.get(flag) == Some(value));
        series[at].lines[0]
            .extend(place.zip(row.scores.as_ref()).map(|(place, it)| (place as f64 + 1.0, it.valid[&key].mean)));
        series[at].lines[0].sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    series.truncate(COLOURS);
    Chart { title: format!("{title} against {flag}"), across: Across::Values(flag.into(), values), best: None, series }
}
