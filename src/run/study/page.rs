//! A study's `report.html`: the table, and validation curves against training time.

use maud::html;

use super::{Results, Row, caption};
use crate::run::report::chart::{Across, COLOURS, Chart, Series};
use crate::run::report::{data, page};

pub fn render(results: &Results) -> String {
    let cells = results.cells();
    let ranked = results.by_validation();
    let drawn = &ranked[..ranked.len().min(COLOURS)];
    let body = html! {
        table.results {
            tr { @for title in &cells[0] { th { (title) } } }
            @for (index, line) in cells[1..].iter().enumerate() {
                tr.chosen[results.rows.get(index).is_some_and(|row| results.is_chosen(row))] {
                    th { (line[0]) }
                    @for cell in &line[1..] { td { (cell) } }
                }
            }
        }
        p.note { (results.caption) }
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
