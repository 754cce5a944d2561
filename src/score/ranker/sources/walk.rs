//! Following a table from the items of a history, which several sources do.

use std::sync::Arc;

use super::{Wanted, Work};
use crate::score::graph::Query;
use crate::score::ranker::table::Table;
use crate::score::{EmbeddedGraph, Tables};

/// The items from which a walk takes its next step.
const BEAM: usize = 64;

pub struct Walk {
    tables: Arc<Tables>,
    pub name: &'static str,
    unit: f32,
    pub beam: usize,
    /// How many views of a history differ.
    pub views: usize,
}

impl Walk {
    pub fn new(graph: &EmbeddedGraph, name: &'static str) -> Self {
        Self {
            tables: graph.tables.clone(),
            name,
            beam: BEAM,
            unit: graph.tables.by_name[name].unit(),
            views: graph.past.views(),
        }
    }

    pub fn table(&self) -> &Table {
        &self.tables.by_name[self.name]
    }

    /// Sums the rows of the history's items, for each view. Those with no weight from the view `first` on are left out.
    pub fn start(&self, query: &Query, first: usize, work: &mut Work) {
        let table = self.table();
        work.views.reset(table.pattern.columns());
        let entries = &query.history.entries;
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.views[first] > 0.0) {
            entries.get(at + 2).into_iter().for_each(|coming| table.prefetch(coming.item));
            work.views.add(table.row(entry.item), entry.views);
        }
    }

    /// Takes more `steps` from the best items in one view. Each goes to one of the single sums, from the second on.
    pub fn go_on(&self, view: usize, steps: usize, work: &mut Work) {
        let table = self.table();
        for step in 0..steps {
            let from = match step {
                0 => work.views.best(self.beam, |_, sums| sums[view]),
                _ => work.singles[step].best(self.beam, |_, [sum]| sum),
            };
            let (sums, places) = (&mut work.singles[step + 1], table.pattern.columns());
            let links: usize = from.iter().map(|hit| table.pattern.row(hit.item() as usize).len()).sum();
            // Nothing walks on from the last step, and clearing a place costs far less than listing it.
            let unlisted = step + 1 == steps && places < 8 * links;
            sums.reset(places);
            for (at, hit) in from.iter().enumerate() {
                from.get(at + 2).into_iter().for_each(|coming| table.prefetch(coming.item()));
                let (row, factors) = (table.row(hit.item()), [hit.score()]);
                if unlisted { sums.add_unlisted(row, factors) } else { sums.add(row, factors) }
            }
        }
    }

    /// Proposes the best items by the sum of some views.
    pub fn propose(
        &self,
        work: &Work,
        views: std::ops::Range<usize>,
        count: usize,
        wanted: &Wanted<'_>,
        candidates: &mut Vec<u32>,
    ) {
        let shares: [f32; 4] = std::array::from_fn(|view| f32::from(views.contains(&view)));
        let score = |item: u32, sums: [f32; 4]| {
            f32::from(wanted.open[item as usize]) * (0..4).map(|view| shares[view] * sums[view]).sum::<f32>()
        };
        candidates.extend(work.views.best(count.max(wanted.least), score).iter().map(|hit| hit.item()));
    }

    /// The root of a sum over this many steps, in the table's own unit.
    pub fn root(&self, sum: f32, steps: i32) -> f32 {
        (sum.max(0.0) / self.unit.powi(steps)).sqrt()
    }
}
