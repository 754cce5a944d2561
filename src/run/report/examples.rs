//! A few users' histories and lists.

use std::sync::Arc;

use anyhow::Result;
use maud::{Markup, html};

use super::n;
use crate::data::spelling::printable;
use crate::model::Model;
use crate::serve::Recommender;

/// The users shown have more items than these shares of all users.
const QUANTILES: [f64; 3] = [0.3, 0.6, 0.9];
const ITEMS: usize = 8;

pub fn render(model: Arc<Model>) -> Result<Markup> {
    let recommender = Recommender::new(model.clone())?;
    let past = recommender.past();
    let mut users = past.pairs.occupied_rows();
    users.sort_by_key(|&user| past.pairs.row(user as usize).len());
    let mut shown = QUANTILES.map(|share| users[(share * users.len() as f64) as usize]).to_vec();
    shown.dedup();
    let name = |item: u32| printable(model.title(model.items.get(item)).map_or(model.items.get(item), AsRef::as_ref));
    Ok(html! {
        h2 { "Examples" }
        div.columns { @for user in shown {
            @let (id, mut had) = (model.users.get(user), past.history(Some(user), &[]).entries);
            @let () = had.sort_by_key(|entry| entry.steps);
            table.example {
                caption { "User " (printable(id)) ", who has " (n(past.pairs.row(user as usize).len())) }
                tr { th { @if past.is_ordered() { "Latest" } @else { "Has" } } th { "Recommended" } }
                tr {
                    td { ul { @for entry in had.iter().take(ITEMS) { li { (name(entry.item)) } } } }
                    td { ol { @for hit in recommender.recommend(id, ITEMS)?.hits { li { (name(hit.item())) } } } }
                }
            }
        } }
    })
}
