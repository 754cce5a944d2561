//! Tags: the cosine of an item's tags and the history's, with rare tags weighing more.

use anyhow::Result;

use super::walk::Walk;
use super::{Source, Term, Wanted, Work};
use crate::data::Csr;
use crate::score::graph::Query;
use crate::score::past::RECENT;
use crate::score::ranker::sums::highest;
use crate::score::ranker::table::Table;
use crate::score::{EmbeddedGraph, normalize};

/// A history's strongest tags lead to this many of their items each.
const LEADS: (usize, usize) = (32, 256);
const PROPOSED: usize = 64;

/// The tags of each item, weighted by their inverse frequency, in rows of length one.
pub fn table(tags: Csr) -> Result<Table> {
    let (counts, mut weights) = (tags.column_counts(), Vec::with_capacity(tags.len()));
    for item in 0..tags.rows() {
        let first = weights.len();
        weights.extend(tags.row(item).iter().map(|&tag| ((tags.rows() + 1) as f32 / counts[tag as usize] as f32).ln()));
        normalize(&mut weights[first..]);
    }
    Table::new(tags, weights)
}

pub fn terms(views: usize) -> Vec<Term> {
    let mut terms = Term::in_views("tags", [1.0, 0.0, 0.5, 0.2], 0..views);
    terms.push(Term::new("tags cold", 2.0, Some(0)));
    terms
}

pub struct Tags {
    walk: Walk,
    /// The leading items of each tag.
    leads: Table,
    /// Whether each item lacks a training pair.
    cold: Vec<bool>,
}

impl Tags {
    pub fn new(graph: &EmbeddedGraph) -> Result<Self> {
        let (walk, degrees) = (Walk::new(graph, "tags"), graph.pairs.column_counts());
        let (table, mean) = (walk.table(), graph.pairs.len() as f32 / degrees.len() as f32);
        let by_tag = table.pattern.transposed();
        // Tags are the only way to an item without a pair, so it counts as an average one.
        let appeal = |degree: u32| if degree == 0 { mean } else { degree as f32 }.powf(0.125);
        let leads = Table::build([by_tag.rows(), degrees.len()], |tag, _| {
            let items = by_tag.row(tag as usize).iter();
            highest(items.map(|&item| (item, table.get(item, tag) * appeal(degrees[item as usize]))), LEADS.1)
        })?;
        Ok(Self { leads, cold: degrees.iter().map(|&degree| degree == 0).collect(), walk })
    }
}

impl Source for Tags {
    fn name(&self) -> &'static str {
        "tags"
    }

    fn terms(&self) -> Vec<Term> {
        terms(self.walk.views)
    }

    fn prepare(&self, query: &Query, work: &mut Work) {
        self.walk.start(query, 0, work);
        let squares =
            work.views.iter().fold([1e-20f32; 4], |all, (_, sums)| std::array::from_fn(|n| all[n] + sums[n] * sums[n]));
        work.views.change(|_, sums| std::array::from_fn(|view| sums[view] / squares[view].sqrt()));
        work.singles[0].reset(self.cold.len());
        for tag in work.views.best(LEADS.0, |_, sums| sums[0] + sums[RECENT]) {
            work.singles[0].add(self.leads.row(tag.item()), [tag.score()]);
        }
    }

    fn propose(&self, _: &Query, work: &Work, wanted: &Wanted<'_>, candidates: &mut Vec<u32>) {
        let best =
            work.singles[0].best(PROPOSED.max(wanted.least), |item, [sum]| f32::from(wanted.open[item as usize]) * sum);
        candidates.extend(best.iter().map(|hit| hit.item()));
    }

    fn describe(&self, _: &Query, work: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        let (table, add) = (self.walk.table(), |all: [f32; 4], (tag, weight): (u32, f32)| {
            std::array::from_fn(|view| all[view] + weight * work.views.at(tag)[view])
        });
        let cosines: Vec<[f32; 4]> = items.iter().map(|&item| table.row(item).fold([0.0; 4], add)).collect();
        (0..self.walk.views).for_each(|view| values.extend(cosines.iter().map(|cosines| cosines[view])));
        values.extend(
            items.iter().zip(&cosines).map(|(&item, cosines)| f32::from(self.cold[item as usize]) * cosines[0]),
        );
    }

    fn affinities(&self, history: &[u32], item: u32) -> Vec<f32> {
        let table = self.walk.table();
        history.iter().map(|&own| table.row(item).map(|(tag, weight)| weight * table.get(own, tag)).sum()).collect()
    }
}
