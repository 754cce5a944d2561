//! An item's audience: how closely its users gather around it, and how active they are. The same cosine means more for
//! an item whose own users lie far from it.

use rayon::prelude::*;

use super::{Source, Term, Work};
use crate::score::graph::{Query, add_scaled};
use crate::score::{EmbeddedGraph, dot, length};

pub struct Audience {
    /// For each item, its mean cosine with its users, the length of their mean direction, and their mean ln degree.
    pub items: Vec<[f32; 3]>,
}

impl Audience {
    pub fn new(graph: &EmbeddedGraph) -> Self {
        let (dim, by_item, embeddings) = (graph.dim(), graph.pairs.transposed(), &graph.embeddings);
        let user_lengths: Vec<f32> = embeddings.users.par_chunks(dim).map(length).collect();
        let of_item = |item: usize| {
            let users = by_item.row(item);
            let (degree, mut centre, mut activity) = (users.len().max(1) as f32, vec![0.0; dim], 0.0);
            for user in users.iter().map(|&user| user as usize) {
                add_scaled(&mut centre, user_lengths[user].recip() / degree, &embeddings.users[user * dim..]);
                activity += (graph.pairs.row(user).len() as f32).ln() / degree;
            }
            let own = graph.item(item as u32);
            [dot(&centre, own) / length(own), length(&centre), activity]
        };
        Self { items: (0..by_item.rows()).into_par_iter().map(of_item).collect() }
    }
}

impl Source for Audience {
    fn name(&self) -> &'static str {
        "embeddings"
    }

    fn terms(&self) -> Vec<Term> {
        [
            "audience fit",
            "audience focus",
            "audience activity",
            "audience fit gap",
            "audience focus gap",
            "audience match",
        ]
        .map(|name| Term::new(name, 0.0, None))
        .into()
    }

    fn describe(&self, query: &Query, _: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        let entries = &query.history.entries;
        let usual = |part: usize| {
            entries.iter().map(|entry| self.items[entry.item as usize][part]).sum::<f32>() / entries.len().max(1) as f32
        };
        let of = |part: usize| items.iter().map(move |&item| self.items[item as usize][part]);
        (0..3).for_each(|part| values.extend(of(part)));
        for part in [0, 1] {
            let usual = usual(part);
            values.extend(of(part).map(|value| (value - usual).powi(2)));
        }
        values.extend(of(2).map(|value| value * (entries.len().max(1) as f32).ln()));
    }
}
