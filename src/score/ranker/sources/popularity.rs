//! What an item has whoever the user is: its degree, its trend and its age.

use super::{Source, Term, Wanted, Work};
use crate::backend::Hit;
use crate::score::graph::Query;
use crate::score::past::flushed;
use crate::score::{Blend, EmbeddedGraph};

/// The half-lives of the trends, in periods, and their priors.
const TRENDS: [(f32, f32); 4] = [(0.0625, 0.05), (0.25, 0.35), (1.0, 0.5), (4.0, 0.0)];
/// The items proposed without trends, and with them.
const PROPOSED: [usize; 2] = [32, 96];

pub struct Popularity {
    /// Each term, with its value for every item.
    columns: Vec<(Term, Vec<f32>)>,
    /// The column that a short history, which says little, leans on more.
    main: usize,
    /// All items, the most promising first.
    order: Vec<Hit>,
    proposed: usize,
}

impl Popularity {
    pub fn new(graph: &EmbeddedGraph, blend: Option<&Blend>) -> Self {
        let (past, degrees) = (&*graph.past, graph.past.pairs.column_counts());
        let logarithms = degrees.iter().map(|&degree| (degree.max(1) as f32).ln());
        let cold = graph.pairs.column_counts().into_iter().map(|degree| f32::from(degree == 0));
        let mut columns = vec![
            (Term::new("degree", if past.has_trends() { -0.4 } else { 0.3 }, None), logarithms.collect::<Vec<_>>()),
            (Term::new("cold", 0.0, None), cold.collect()),
        ];
        if past.has_trends() {
            let (mut counts, mut ages) = (vec![[0.0; TRENDS.len()]; degrees.len()], vec![0.0f32; degrees.len()]);
            past.for_each_answer(|item, age| {
                counts[item]
                    .iter_mut()
                    .zip(TRENDS)
                    .for_each(|(count, (life, _))| *count += flushed((-age / life).exp2()));
                ages[item] = ages[item].max(age);
            });
            for (n, (life, prior)) in TRENDS.into_iter().enumerate() {
                let values = counts.iter().map(|counts| (0.1 + counts[n]).ln()).collect();
                columns.push((Term::new(&format!("trend {life}"), prior, None), values));
            }
            columns.push((Term::new("age", 0.0, None), ages.into_iter().map(f32::ln_1p).collect()));
        }
        // A baseline is this source alone, and must get its own best items.
        let own = blend
            .filter(|blend| blend.terms().filter(|it| it.1 != 0.0).count() == 1 && blend.uses(&["degree", "trend"]));
        let weights: Vec<f32> = columns
            .iter()
            .map(|(term, _)| {
                own.map_or(term.prior.max(0.0), |own| f32::from(own.terms().any(|it| it.0 == term.name && it.1 != 0.0)))
            })
            .collect();
        let promise =
            |item: usize| columns.iter().zip(&weights).map(|((_, values), weight)| weight * values[item]).sum();
        let mut order: Vec<Hit> = (0..degrees.len()).map(|item| Hit::new(item as u32, promise(item))).collect();
        order.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            columns,
            main: if past.has_trends() { 4 } else { 0 },
            order,
            proposed: PROPOSED[usize::from(past.has_trends())],
        }
    }
}

impl Source for Popularity {
    fn name(&self) -> &'static str {
        if self.main > 0 { "trend" } else { "popularity" }
    }

    fn terms(&self) -> Vec<Term> {
        self.columns.iter().map(|column| column.0.clone()).chain([Term::new("short history", 0.0, None)]).collect()
    }

    fn propose(&self, _: &Query, _: &Work, wanted: &Wanted<'_>, candidates: &mut Vec<u32>) {
        let open = self.order.iter().map(|hit| hit.item()).filter(|&item| wanted.open[item as usize]);
        candidates.extend(open.take(self.proposed.max(wanted.least)));
    }

    fn describe(&self, query: &Query, _: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        self.columns.iter().for_each(|(_, column)| values.extend(items.iter().map(|&item| column[item as usize])));
        let shortness = (query.history.entries.len().max(1) as f32).sqrt().recip();
        values.extend(items.iter().map(|&item| shortness * self.columns[self.main].1[item as usize]));
    }
}
