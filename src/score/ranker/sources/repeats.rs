//! Repeats: how often and how lately the user has taken the item itself.

use super::{Source, Term, Wanted, Work};
use crate::score::EmbeddedGraph;
use crate::score::graph::Query;
use crate::score::past::Entry;
use crate::score::ranker::sums::highest;

const PROPOSED: usize = 192;
const TERMS: [(&str, f32); 11] = [
    ("own", 1.0),
    ("own count", 0.5),
    ("own strong", 1.0),
    ("own recent", 0.0),
    ("own trend 1", 0.0),
    ("own trend 8", 0.5),
    ("own amount", 0.0),
    ("own steps", 0.0),
    ("own item habit", 0.5),
    ("own user habit", 1.0),
    ("own length", 0.0),
];

pub struct Repeats {
    /// For each item, the logarithm of its events for each of its users.
    habits: Vec<f32>,
}

impl Repeats {
    pub fn new(graph: &EmbeddedGraph) -> Self {
        let mut events = vec![0.0f32; graph.pairs.columns()];
        graph.past.for_each_answer(|item, _| events[item] += 1.0);
        let degrees = graph.past.pairs.column_counts();
        Self {
            habits: events
                .iter()
                .zip(degrees)
                .map(|(events, users)| ((events + 5.0) / (users as f32 + 5.0)).ln())
                .collect(),
        }
    }
}

impl Source for Repeats {
    fn name(&self) -> &'static str {
        "repeats"
    }

    fn terms(&self) -> Vec<Term> {
        TERMS.map(|(name, prior)| Term::new(name, prior, Some(0))).into()
    }

    fn propose(&self, query: &Query, _: &Work, wanted: &Wanted<'_>, candidates: &mut Vec<u32>) {
        let open = query.history.entries.iter().filter(|entry| wanted.open[entry.item as usize]);
        let scores = open.map(|entry| (entry.item, entry.counts[1] + entry.counts[4] + 0.1 * entry.counts[0]));
        candidates.extend(highest(scores, PROPOSED.max(wanted.least)).iter().map(|hit| hit.item()));
    }

    fn describe(&self, query: &Query, _: &mut Work, items: &[u32], values: &mut Vec<f32>) {
        let (entries, length) = (&query.history.entries, query.history.entries.len() as f32);
        let habit = ((entries.iter().map(|entry| entry.counts[0]).sum::<f32>() + 5.0) / (length + 5.0)).ln();
        let of_entry = |&Entry { item, counts, amount, steps, .. }: &Entry| {
            let [count, strong, recent, short, long] = counts.map(f32::ln_1p);
            let (amount, steps) = (amount.min(1e9).ln_1p(), (steps as f32).ln_1p());
            [1.0, count, strong, recent, short, long, amount, steps, self.habits[item as usize], habit, length.ln()]
        };
        let find = |item: &u32| entries.binary_search_by_key(item, |entry| entry.item).ok();
        let rows: Vec<_> =
            items.iter().map(|item| find(item).map_or([0.0; TERMS.len()], |at| of_entry(&entries[at]))).collect();
        (0..TERMS.len()).for_each(|term| values.extend(rows.iter().map(|row| row[term])));
    }

    fn affinities(&self, history: &[u32], item: u32) -> Vec<f32> {
        history.iter().map(|&own| f32::from(own == item)).collect()
    }
}
