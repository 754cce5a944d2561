//! `report.html`: one page that needs no network and runs no script. The template escapes every value.

pub(crate) mod chart;

use anyhow::Result;
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use self::chart::{Across, Chart, Series};
use crate::data::Report;
use crate::metrics::UserScores;
use crate::score::CANDIDATES;
use crate::train::{Epoch, Summary};

/// The page for a run.
pub fn render(summary: &Summary) -> Result<String> {
    let settings = serde_json::to_value(&summary.config)?;
    let body = html! {
        p { (outline(summary)) }
        h2 { "Scores" }
        (scores(summary))
        @if let Some(blend) = &summary.blend {
            h2 { "Weights of the score" }
            table.facts { @for (term, weight) in blend.terms().filter(|(_, weight)| *weight != 0.0) {
                tr { th { (term) } td { (format!("{weight:.4}")) } }
            } }
            @if summary.reranked { p.note { "A reranker then reorders each user's best " (CANDIDATES) " items." } }
        } @else if summary.config.hops().is_some() {
            p.note { "No blend was clearly better on validation, so the score is the learned one alone." }
        }
        @if summary.config.trains() {
            h2 { "Training" }
            div.columns { @for chart in charts(summary) { (chart.render()) } }
        }
        div.columns {
            section { h2 { "Data" } (data(&summary.data)) }
            section { h2 { "Settings" } table.facts { (settings_rows(&settings)) } }
        }
    };
    Ok(page(&format!("{} on {}", summary.model.name(), source(&summary.data)), body))
}

/// A whole page, with its style and heading.
pub(crate) fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string()
}

/// The files that the data came from.
pub(crate) fn source(data: &Report) -> String {
    let files: Vec<_> = data.files.iter().map(|file| file.path.as_str()).collect();
    if files.is_empty() { "pairs in memory".into() } else { files.join(", ") }
}

fn outline(summary: &Summary) -> String {
    let epochs = |count: usize| format!("{} epoch{}", n(count), if count == 1 { "" } else { "s" });
    let mut text = format!("Trained for {}", epochs(summary.epochs.len()));
    text += &match summary.valid {
        Some(_) => format!("; the best on validation was epoch {}.", summary.best_epoch),
        None => ", without validation.".into(),
    };
    if !summary.refit_epochs.is_empty() {
        text += &format!(" Trained again on train plus validation for {}.", epochs(summary.refit_epochs.len()));
    }
    if !summary.config.trains() {
        text = "A graph filter, which needs no training.".into();
    }
    let Summary { seconds, device, device_name, threads, .. } = summary;
    format!("{text} The run took {seconds:.1} s on {device} ({device_name}); CPU threads: {threads}.")
}

fn scores(summary: &Summary) -> Markup {
    let parts = [
        ("Validation", &summary.valid, &summary.valid_unblended, &summary.valid_popularity),
        ("Test", &summary.test, &summary.test_unblended, &summary.test_popularity),
    ];
    let scored = parts.iter().filter(|(_, model, ..)| model.is_some()).map(|&(part, model, unblended, popular)| {
        let unblended = unblended.is_some().then_some(("unblended", unblended));
        (part, [Some(("model", model)), unblended, Some(("most popular", popular))].into_iter().flatten().collect())
    });
    let scored: Vec<(_, Vec<_>)> = scored.collect();
    let columns = || scored.iter().flat_map(|(_, columns)| columns);
    let names = UserScores::NAMES.iter().chain(&["coverage"]).map(|name| format!("{name}@{}", summary.config.k));
    html! {
        @if !scored.is_empty() {
            table.scores {
                tr { td {} @for (part, columns) in &scored { th colspan=(columns.len()) { (part) } } }
                tr { td {} @for (title, _) in columns() { th { (title) } } }
                @for name in names {
                    tr {
                        th { (name) }
                        @for (_, metrics) in columns() {
                            td { @if let Some(value) = metrics.as_ref().and_then(|all| all.get(&name)) {
                                (format!("{value:.4}"))
                            } }
                        }
                    }
                }
            }
        }
        @for (part, ..) in parts.iter().filter(|(_, model, ..)| model.is_none()) {
            p.note { (part) ": no pairs were held out." }
        }
    }
}

fn charts(summary: &Summary) -> Vec<Chart> {
    let points = |epochs: &[Epoch], value: &dyn Fn(&Epoch) -> Option<f64>| {
        epochs.iter().filter_map(|epoch| Some((epoch.epoch as f64, value(epoch)?))).collect()
    };
    let (epochs, best) = (summary.epochs.len(), summary.valid.as_ref().map(|_| summary.best_epoch));
    let across = Across::Epochs(epochs);
    let line = |name: &str, points, dashed| Series { name: name.into(), lines: vec![points], dashed };
    let loss = |epochs| points(epochs, &|epoch| Some(epoch.loss));
    let series = vec![line("train", loss(&summary.epochs), false), line("refit", loss(&summary.refit_epochs), true)];
    let mut charts = vec![Chart { title: "Loss".into(), across, best, series }];
    if summary.valid.is_some() {
        let curve = |metric: &str| {
            let name = format!("{metric}@{}", summary.config.k);
            let model = points(&summary.epochs, &|epoch| epoch.valid.as_ref()?.get(&name).copied());
            let level = summary.valid_popularity.as_ref().and_then(|popular| popular.get(&name));
            let level = level.into_iter().flat_map(|&level| [(0.0, level), (epochs as f64, level)]).collect();
            let learned = if summary.blend.is_some() { "unblended" } else { "model" };
            let series = vec![line(learned, model, false), line("most popular", level, true)];
            Chart { title: format!("Validation {name}"), across, best, series }
        };
        charts.extend(["recall", "ndcg"].map(curve));
    }
    charts
}

/// A table of what was read.
pub(crate) fn data(report: &Report) -> Markup {
    let remarks = [
        ("Held-out users without a training pair", report.cold_users),
        ("Held-out items without a training pair", report.cold_items),
        ("Pairs kept in train for the earlier model", report.kept_in_train),
    ];
    html! {
        table.facts {
            @for file in &report.files {
                tr { th { "File" } td { code { (file.path) } br; (n(file.rows)) " rows; " (file.form) } }
            }
            tr { th { "Users" } td { (n(report.users)) ", such as " code { (report.sample_users.join(", ")) } } }
            tr { th { "Items" } td { (n(report.items)) ", such as " code { (report.sample_items.join(", ")) } } }
            tr { th { "Split" } td { (report.split) } }
            tr { th { "Training pairs" } td { (n(report.train)) } }
            tr { th { "Validation pairs" } td { (n(report.valid)) } }
            tr { th { "Test pairs" } td { (n(report.test)) } }
            @for dropped in &report.dropped { tr { th { "Dropped" } td { (dropped.what) ": " (n(dropped.count)) } } }
            @for (what, count) in remarks { @if count > 0 { tr { th { (what) } td { (n(count)) } } } }
        }
    }
}

fn settings_rows(settings: &Value) -> Markup {
    html! {
        @for (name, value) in settings.as_object().into_iter().flatten() {
            tr { th { (name) } td { @if let Some(text) = value.as_str() { (text) } @else { (value) } } }
        }
    }
}

/// A count with its thousands marked.
pub(crate) fn n(count: usize) -> HumanCount {
    HumanCount(count as u64)
}
