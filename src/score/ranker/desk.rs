//! The work on one query: from proposals to a shortlist.

use super::Ranker;
use super::sources::{Wanted, Work};
use crate::score::graph::Query;
use crate::score::{CANDIDATES, Hit};

/// Items off the shortlist that would score above its last are squeezed into this share of its score.
const GAP: f32 = 1e-3;

/// The best of the usual candidates, by the blend.
pub struct Shortlist {
    /// At most [`CANDIDATES`], best first.
    pub hits: Vec<Hit>,
    /// A row for each term, with a value for each hit.
    pub values: Vec<f32>,
    /// The factor of the graph's terms.
    pub scale: f32,
}

impl Shortlist {
    /// The score of an item that is not on it, which keeps its order among such items.
    pub(super) fn below(&self, score: f32) -> f32 {
        let Some(floor) = self.hits.last().map(|hit| hit.score()) else { return score };
        let gap = GAP * floor.abs().max(GAP);
        if score > floor - gap { floor - gap / (1.0 + gap + score - floor) } else { score }
    }
}

/// What one thread needs for a query, and keeps for the next.
pub struct Desk {
    works: Vec<Work>,
    /// Whether each item can be listed, and whether it is eligible.
    open: [Vec<bool>; 2],
}

impl Desk {
    pub fn new(ranker: &Ranker) -> Self {
        Self {
            works: ranker.sources.iter().map(|_| Work::default()).collect(),
            open: [ranker.listable.clone(), ranker.is_eligible.clone()],
        }
    }

    /// Begins on a query, for which the embeddings have `found` some candidates.
    pub fn shortlist(&mut self, ranker: &Ranker, query: &Query, found: &[Hit]) -> Shortlist {
        for (source, work) in ranker.sources.iter().zip(&mut self.works) {
            work.scales = [None; 4];
            source.prepare(query, work);
        }
        let barred = if ranker.graph.past.repeats { &[] } else { &query.history.items[..] };
        let mut items = self.propose(ranker, query, 0, barred, 0);
        items.extend(found.iter().map(|hit| hit.item()));
        items.sort_unstable();
        items.dedup();
        let all = self.describe(ranker, query, &items);
        // The items rise, so their places break ties as they would.
        let mut best: Vec<Hit> = (0..)
            .zip(Ranker::weigh(&ranker.weights, &all, items.len()))
            .map(|(place, score)| Hit::new(place, score))
            .collect();
        best.sort_unstable_by(|a, b| b.cmp(a));
        // Few candidates are the ends of the sources' own lists, where an item that none proposed may be better.
        best.truncate(if found.is_empty() && items.len() < 2 * CANDIDATES {
            items.len().div_ceil(2)
        } else {
            CANDIDATES
        });
        let mut values = Vec::with_capacity(ranker.terms.len() * best.len());
        all.chunks(items.len().max(1)).for_each(|row| values.extend(best.iter().map(|hit| row[hit.item() as usize])));
        let graph = ranker.sources.iter().zip(&self.works).find(|(source, _)| source.name() == "graph");
        Shortlist {
            hits: best.iter().map(|hit| Hit::new(items[hit.item() as usize], hit.score())).collect(),
            values,
            scale: graph.and_then(|(_, work)| work.scales[0]).unwrap_or(0.0),
        }
    }

    /// At least `count` eligible items that are not `left_out`, if there are so many. Some may come twice.
    pub fn propose_more(&mut self, ranker: &Ranker, query: &Query, left_out: &[u32], count: usize) -> Vec<u32> {
        self.propose(ranker, query, 1, left_out, count)
    }

    fn propose(&mut self, ranker: &Ranker, query: &Query, among: usize, barred: &[u32], least: usize) -> Vec<u32> {
        let (open, mut items) = (&mut self.open[among], Vec::new());
        let close = |&item: &u32| open.get_mut(item as usize).is_some_and(std::mem::take);
        let closed: Vec<u32> = barred.iter().copied().filter(close).collect();
        for (source, work) in ranker.sources.iter().zip(&self.works) {
            source.propose(query, work, &Wanted { open, least }, &mut items);
        }
        closed.iter().for_each(|&item| open[item as usize] = true);
        items
    }

    /// A row for each term, with a value for each of `items`.
    pub fn describe(&mut self, ranker: &Ranker, query: &Query, items: &[u32]) -> Vec<f32> {
        let mut values = Vec::with_capacity(ranker.terms.len() * items.len());
        for (source, work) in ranker.sources.iter().zip(&mut self.works).filter(|_| !items.is_empty()) {
            source.describe(query, work, items, &mut values);
        }
        values
    }
}
