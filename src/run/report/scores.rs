//! The report's scores: beside the baselines, by group, and by source of evidence.

use maud::{Markup, html};

use super::n;
use crate::metrics::{Metrics, UserScores};
use crate::score::CANDIDATES;
use crate::train::Summary;

fn cell(metrics: Option<&Metrics>, name: &str) -> Markup {
    html! { td { @if let Some(value) = metrics.and_then(|all| all.get(name)) { (format!("{value:.4}")) } } }
}

/// For each part, a row for the model and for each rival.
pub fn table(summary: &Summary) -> Markup {
    let mut rows = vec![
        ("model", [&summary.valid, &summary.test]),
        ("embeddings alone", [&summary.valid_unblended, &summary.test_unblended]),
    ];
    rows.extend(summary.baselines.iter().map(|it| (it.model.name(), [&it.valid, &it.test])));
    rows.extend(
        summary.baselines.is_empty().then_some(("most popular", [&summary.valid_popularity, &summary.test_popularity])),
    );
    let names: Vec<_> =
        UserScores::NAMES.iter().chain(&["coverage"]).map(|name| format!("{name}@{}", summary.config.k)).collect();
    html! {
        @for (part, title) in ["Validation", "Test"].into_iter().enumerate() {
            @if rows[0].1[part].is_some() {
                table.results {
                    tr { th { (title) } @for name in &names { th { (name) } } }
                    @for (row, (name, parts)) in rows.iter().enumerate().filter(|(_, row)| row.1[part].is_some()) {
                        tr.chosen[row == 0] { th { (name) } @for name in &names { (cell(parts[part].as_ref(), name)) } }
                    }
                }
            } @else {
                p.note { (title) ": no pairs were held out." }
            }
        }
        @if rows[0].1.iter().any(|part| part.is_some()) { p.note { "Coverage is the share of the items that is on some user's list." } }
    }
}

pub fn groups(summary: &Summary) -> Markup {
    let (part, groups) = if summary.test_groups.is_empty() {
        ("Validation", &summary.valid_groups)
    } else {
        ("Test", &summary.test_groups)
    };
    let names = ["recall", "ndcg"].map(|name| format!("{name}@{}", summary.config.k));
    let order = ["known_users", "unknown_users", "repeats", "new_items"]
        .into_iter()
        .filter_map(|name| groups.get_key_value(name));
    html! {
        @if groups.len() > 1 { section {
            h2 { "By group" }
            table.results {
                tr { th { (part) } th { "users" } @for name in &names { th { (name) } } }
                @for (group, metrics) in order {
                    tr { th { (group.replace('_', " ")) } td { (n(metrics.get("users").map_or(0, |&users| users as usize))) } @for name in &names { (cell(Some(metrics), name)) } }
                }
            }
        } }
    }
}

pub fn sources(summary: &Summary) -> Markup {
    let mut sources: Vec<_> = summary.sources.iter().collect();
    sources.sort_by(|a, b| b.1.total_cmp(a.1));
    html! {
        @if let Some(blend) = &summary.blend { section {
            h2 { "Evidence" }
            @if !sources.is_empty() {
                table.results {
                    tr { th { "Source" } th { "recall@" (summary.config.k) " that it adds" } }
                    @for (name, gain) in sources { tr { th { (name) } td { (format!("{gain:+.4}")) } } }
                }
                p.note { "On validation, for known users. Sources overlap, so each is measured with the others in place." }
            }
            @if summary.reranked { p.note { "A reranker then reorders each user's best " (CANDIDATES) " items." } }
            details {
                summary { "Weights of the score" }
                table.facts { @for (term, weight) in blend.terms().filter(|(_, weight)| *weight != 0.0) {
                    tr { th { (term) } td { (format!("{weight:.4}")) } }
                } }
            }
        } }
    }
}
