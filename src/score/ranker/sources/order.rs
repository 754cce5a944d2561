//! Order: how often one item is taken soon after another. No order holds within a basket.

use anyhow::Result;

use super::walk::Walk;
use super::{Source, Term, Wanted, Work};
use crate::data::Csr;
use crate::score::graph::Query;
use crate::score::past::{Past, RECENT};
use crate::score::ranker::table::Table;
use crate::score::{EmbeddedGraph, Tables};

/// The baskets after one that count, each this much less than the last, until they hold this many items.
const REACH: (usize, f32, usize) = (7, 0.6, 64);
/// A larger basket is an import or a crawl, and tells no order.
const LARGEST_BASKET: usize = 256;
/// A user with more baskets than this counts no more than one with as many.
const MOST_BASKETS: f32 = 1024.0;
/// An item in more baskets is known by about this many.
const SAMPLE: usize = 2048;
const PROPOSED: usize = 64;

/// The items that come after each item, and those that come before it.
pub fn tables(past: &Past) -> Result<[Table; 2]> {
    let (items, mut offsets, mut members, mut owners) = (past.pairs.columns(), vec![0], Vec::new(), Vec::new());
    for user in 0..past.pairs.rows() {
        let events = past.events(user);
        let baskets = events.chunk_by(|a, b| a.time == b.time).filter(|basket| basket.len() <= LARGEST_BASKET);
        let weight = (MOST_BASKETS / baskets.clone().count() as f32).min(1.0);
        for basket in baskets.filter(|basket| basket.iter().any(|event| event.weight > 0.0)) {
            members.extend(basket.iter().filter(|event| event.weight > 0.0).map(|event| event.item));
            offsets.push(members.len() as u32);
            owners.push((user as u32, weight));
        }
    }
    let baskets = Csr::from_parts(items, offsets, members)?;
    let (by_item, root) = (baskets.transposed(), |count: usize| (count as f32).sqrt().recip());
    let roots: Vec<f32> = (0..items).map(|item| root(by_item.row(item).len() + 1)).collect();
    let towards = |direction: isize| {
        Table::build([items; 2], |item, sums| {
            let own = by_item.row(item as usize);
            let stride = own.len().div_ceil(SAMPLE).max(1);
            for basket in own.iter().step_by(stride).map(|&basket| basket as usize) {
                let ((user, weight), mut taken) = (owners[basket], 0);
                let mut weight = weight * stride as f32 * root(baskets.row(basket).len());
                for other in (1..=REACH.0 as isize).map_while(|steps| basket.checked_add_signed(direction * steps)) {
                    if taken >= REACH.2 || owners.get(other).is_none_or(|owner| owner.0 != user) {
                        break;
                    }
                    let others = baskets.row(other);
                    sums.add(others.iter().map(|&other| (other, 1.0)), [weight * root(others.len())]);
                    (weight, taken) = (weight * REACH.1, taken + others.len());
                }
            }
            sums.best(Tables::links(items), |other, [sum]| {
                f32::from(other != item) * sum * roots[item as usize] * roots[other as usize]
            })
        })
    };
    Ok([towards(1)?, towards(-1)?])
}

pub struct Order(Walk);

impl Order {
    pub fn new(graph: &EmbeddedGraph, name: &'static str) -> Self {
        Self(Walk::new(graph, name))
    }

    fn looks_ahead(&self) -> bool {
        self.0.name == "after"
    }
}

impl Source for Order {
    fn name(&self) -> &'static str {
        "order"
    }

    fn terms(&self) -> Vec<Term> {
        let priors = if self.looks_ahead() { [0.0, 0.1, 0.8, 0.1] } else { [0.0, 0.05, 0.0, 0.0] };
        let mut terms = Term::in_views(self.0.name, priors, 1..4);
        terms.push(Term::new(&format!("{} twice", self.0.name), 0.0, Some(RECENT)));
        terms
    }

    fn prepare(&self, query: &Query, work: &mut Work) {
        self.0.start(query, 1, work);
        self.0.go_on(RECENT, 1, work);
    }

    fn propose(&self, _: &Query, work: &Work, wanted: &Wanted<'_>, candidates: &mut Vec<u32>) {
        if self.looks_ahead() {
            self.0.propose(work, 1..4, PROPOSED, wanted, candidates);
        }
    }

    fn describe(&self, _: &Query, work: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        for view in 1..4 {
            values.extend(items.iter().map(|&item| self.0.root(work.views.at(item)[view], 1)));
        }
        values.extend(items.iter().map(|&item| self.0.root(work.singles[1].at(item)[0], 2)));
    }

    fn affinities(&self, history: &[u32], item: u32) -> Vec<f32> {
        history.iter().map(|&own| self.0.table().get(own, item)).collect()
    }
}
