//! The graph filter: walks from a history, by way of a user, to an item.
//!
//! One hop is Di^-1/2 Rᵀ Du^-1/2 R Di^-1/2. The first is taken through the users themselves, and further ones through
//! a table of its largest entries.

use std::array;

use anyhow::Result;

use super::walk::Walk;
use super::{Source, Term, Wanted, Work};
use crate::backend::cpu::prefetch;
use crate::data::Csr;
use crate::random;
use crate::score::graph::Query;
use crate::score::ranker::table::Table;
use crate::score::{Blend, EmbeddedGraph, Tables};

/// An item with more users is known by a sample of about this many.
const OWNERS: usize = 512;
/// A user with more items links too many to say anything of a pair of them, and is left out of the table.
const MOST_ITEMS: usize = 4096;
const PROPOSED: usize = 128;

/// The users of each item. Samples nest, so that those of two items have users in common.
struct Owners {
    users: Csr,
    /// One over the root of each item's degree, and of each user's.
    item_roots: Vec<f32>,
    user_roots: Vec<f32>,
    /// The users that each one in an item's sample stands for.
    spreads: Vec<f32>,
}

impl Owners {
    fn new(pairs: &Csr) -> Self {
        let (degrees, root) = (pairs.column_counts(), |degree: usize| (degree.max(1) as f32).sqrt().recip());
        let spreads: Vec<f32> = degrees.iter().map(|&degree| (degree as f32 / OWNERS as f32).max(1.0)).collect();
        let draws: Vec<f32> = (0..pairs.rows() as u32).map(|user| random::unit(0, user)).collect();
        Self {
            users: pairs.filtered(|user, item| draws[user as usize] * spreads[item as usize] < 1.0).transposed(),
            item_roots: degrees.iter().map(|&degree| root(degree as usize)).collect(),
            user_roots: (0..pairs.rows()).map(|user| root(pairs.row(user).len())).collect(),
            spreads,
        }
    }
}

/// Each item's nearest others by one hop.
pub fn table(pairs: &Csr) -> Result<Table> {
    let (Owners { users, item_roots, user_roots, spreads }, links) =
        (Owners::new(pairs), Tables::links(pairs.columns()));
    Table::build([pairs.columns(); 2], |item, sums| {
        for user in users
            .row(item as usize)
            .iter()
            .map(|&user| user as usize)
            .filter(|&user| pairs.row(user).len() <= MOST_ITEMS)
        {
            sums.add(pairs.row(user).iter().map(|&other| (other, 1.0)), [user_roots[user]]);
        }
        let factor = item_roots[item as usize] * spreads[item as usize];
        sums.best(links, |other, [sum]| f32::from(other != item) * factor * sum * item_roots[other as usize])
    })
}

pub struct Graph {
    walk: Walk,
    /// Absent if only the table's terms are wanted.
    owners: Option<Owners>,
    hops: usize,
    /// Whether the hops are in the scale of the neighbours' term.
    scaled: bool,
}

impl Graph {
    pub fn new(graph: &EmbeddedGraph, blend: Option<&Blend>) -> Self {
        let mut walk = Walk::new(graph, "near");
        walk.beam = blend.and_then(|blend| blend.beam).unwrap_or(walk.beam);
        Self {
            walk,
            owners: blend.is_none_or(|blend| blend.uses(&["neighbours", "hop"])).then(|| Owners::new(&graph.pairs)),
            hops: blend.map_or(graph.config.hops().unwrap_or(1), |blend| blend.hops.len()).max(1),
            scaled: blend.is_none_or(|blend| blend.neighbours.is_some()),
        }
    }
}

impl Source for Graph {
    fn name(&self) -> &'static str {
        "graph"
    }

    fn terms(&self) -> Vec<Term> {
        let mut terms = Term::in_views("near", [0.0, 0.2, 0.1, 0.0], 0..self.walk.views);
        if self.owners.is_some() {
            terms.extend([
                Term::new("neighbours", if self.walk.views > 2 { 0.8 } else { 1.5 }, Some(0)),
                Term::new("hop root", 0.0, Some(0)),
                Term::new("hop table", 0.0, Some(0)),
            ]);
            terms.extend((1..=self.hops).map(|hop| Term::new(&format!("hop {hop}"), 0.0, Some(0))));
        }
        terms
    }

    fn prepare(&self, query: &Query, work: &mut Work) {
        self.walk.start(query, 0, work);
        let Some(Owners { users, item_roots, user_roots, .. }) = &self.owners else { return };
        self.walk.go_on(0, self.hops - 1, work);
        let alike = &mut work.singles[0];
        alike.reset(user_roots.len());
        for item in query.history.entries.iter().map(|entry| entry.item as usize) {
            alike.add(users.row(item).iter().map(|&user| (user, 1.0)), [item_roots[item]]);
        }
        alike.change(|user, [sum]| [f32::from(Some(user) != query.user) * sum * user_roots[user as usize]]);
    }

    fn propose(&self, _: &Query, work: &Work, wanted: &Wanted<'_>, candidates: &mut Vec<u32>) {
        self.walk.propose(work, 0..self.walk.views.min(3), PROPOSED, wanted, candidates);
    }

    fn describe(&self, query: &Query, work: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        for view in 0..self.walk.views {
            values.extend(items.iter().map(|&item| self.walk.root(work.views.at(item)[view], 1)));
        }
        let Some(Owners { users, item_roots, spreads, .. }) = &self.owners else { return };
        let through_users = |(at, &item): (usize, &u32)| {
            let coming = items.get(at + 4).map_or(&[][..], |&item| users.row(item as usize));
            coming.iter().step_by(16).take(4).for_each(|user| prefetch(user));
            // Four sums at a time, so that no addition waits for the last.
            let ((fours, rest), mut sums) = (users.row(item as usize).as_chunks::<4>(), [[0.0; 4]; 2]);
            let mut add = |alike: [f32; 4]| {
                sums =
                    [array::from_fn(|n| sums[0][n] + alike[n]), array::from_fn(|n| sums[1][n] + alike[n] * alike[n])];
            };
            let alike = |user: u32| work.singles[0].at(user)[0];
            fours.iter().for_each(|four| add(array::from_fn(|n| alike(four[n]))));
            add(array::from_fn(|n| rest.get(n).map_or(0.0, |&user| alike(user))));
            let [sum, squares] = sums.map(|sums| sums.iter().sum::<f32>());
            let factor = item_roots[item as usize] * spreads[item as usize];
            ((factor * squares).sqrt(), factor * sum)
        };
        let (neighbours, hop): (Vec<f32>, Vec<f32>) = items.iter().enumerate().map(through_users).unzip();
        let scale = if self.scaled { work.scale(0, &neighbours) } else { 1.0 };
        let own_scale = work.scale(1, &hop);
        // A view has length one, and the hops are of a history of ones.
        let factor = scale * (query.history.entries.len() as f32).sqrt();
        values.extend(neighbours.iter().map(|value| scale * value));
        values.extend(hop.iter().map(|value| (own_scale * value).sqrt()));
        values.extend(items.iter().map(|&item| factor * work.views.at(item)[0]));
        values.extend(hop.iter().map(|value| scale * value));
        for sums in &work.singles[1..self.hops] {
            values.extend(items.iter().map(|&item| factor * sums.at(item)[0]));
        }
    }

    fn affinities(&self, history: &[u32], item: u32) -> Vec<f32> {
        let table = self.walk.table();
        history.iter().map(|&own| table.get(own, item).max(table.get(item, own))).collect()
    }
}
