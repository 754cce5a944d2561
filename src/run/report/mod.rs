//! `report.html`: one page that needs no network and runs no script. The template escapes every value.

pub(crate) mod chart;
mod examples;
mod scores;

use std::sync::Arc;

use anyhow::Result;
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::chart::{Across, Chart, Series};
use crate::data::Report;
use crate::model::Model;
use crate::train::{Epoch, Summary};

/// The page for a run.
pub fn render(summary: &Summary) -> Result<String> {
    render_with(summary, None)
}

/// The same, with some users' lists if there is a model.
pub fn render_with(summary: &Summary, model: Option<Arc<Model>>) -> Result<String> {
    let config = &summary.config;
    let first = [("model", config.model.name().into()), ("seed", config.seed.to_string())];
    let mut settings: Vec<_> = first.map(|(name, value): (&str, String)| (name.to_owned(), value)).into();
    settings.extend(super::study::settings::values(config)?);
    let body = html! {
        p { (outline(summary)) }
        h2 { "Scores" }
        (scores::table(summary))
        div.columns { (scores::groups(summary)) (scores::sources(summary)) }
        @if let Some(model) = model { (examples::render(model)?) }
        @if summary.config.trains() {
            h2 { "Training" }
            div.columns { @for chart in charts(summary) { (chart.render()) } }
        }
        div.columns {
            section { h2 { "Data" } (data(&summary.data)) }
            section { h2 { "Settings" } table.facts { @for (name, value) in &settings { tr { th { (name) } td { (value) } } } } }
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
    if summary.updated {
        text = format!(
            "Updated with new rows, for {}. The validation scores are those of the last full run.",
            epochs(summary.epochs.len())
        );
    } else if !summary.config.trains() {
        text = "This model needs no training.".into();
    }
    let Summary { seconds, device, device_name, threads, .. } = summary;
    format!("{text} The run took {seconds:.1} s on {device} ({device_name}); CPU threads: {threads}.")
}

fn charts(summary: &Summary) -> Vec<Chart> {
    let points = |epochs: &[Epoch], value: &dyn Fn(&Epoch) -> Option<f64>| {
        epochs.iter().filter_map(|epoch| Some((epoch.epoch as f64, value(epoch)?))).collect()
    };
    let (epochs, best) =
        (summary.epochs.len(), summary.valid.as_ref().filter(|_| !summary.updated).map(|_| summary.best_epoch));
    let across = Across::Epochs(epochs);
    let line = |name: &str, points, dashed| Series { name: name.into(), lines: vec![points], dashed };
    let loss = |epochs| points(epochs, &|epoch| Some(epoch.loss));
    let series = vec![line("train", loss(&summary.epochs), false), line("refit", loss(&summary.refit_epochs), true)];
    let mut charts = vec![Chart { title: "Loss".into(), across: across.clone(), best, series }];
    if best.is_some() {
        let curve = |metric: &str| {
            let name = format!("{metric}@{}", summary.config.k);
            let model = points(&summary.epochs, &|epoch| epoch.valid.as_ref()?.get(&name).copied());
            let level = summary.valid_popularity.as_ref().and_then(|popular| popular.get(&name));
            let level = level.into_iter().flat_map(|&level| [(0.0, level), (epochs as f64, level)]).collect();
            let learned = if summary.blend.is_some() { "unblended" } else { "model" };
            let series = vec![line(learned, model, false), line("most popular", level, true)];
            Chart { title: format!("Validation {name}"), across: across.clone(), best, series }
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
            @if let Some([first, last]) = &report.times { tr { th { "Times" } td { (first) " to " (last) } } }
            tr { th { "Split" } td { (report.split) } }
            tr { th { "Training pairs" } td { (n(report.train)) } }
            tr { th { "Validation pairs" } td { (n(report.valid)) } }
            tr { th { "Test pairs" } td { (n(report.test)) } }
            @for dropped in &report.dropped { tr { th { "Dropped" } td { (dropped.what) ": " (n(dropped.count)) } } }
            @for note in &report.notes { tr { th { "Note" } td { (note) } } }
            @for (what, count) in remarks { @if count > 0 { tr { th { (what) } td { (n(count)) } } } }
        }
    }
}

/// A count with its thousands marked.
pub(crate) fn n(count: usize) -> HumanCount {
    HumanCount(count as u64)
}
