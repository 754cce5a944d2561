//! What each item of a history adds to the score of a recommended item.
//!
//! The learned part and the hops are sums over the history. The hops are symmetric, so one walk from the recommended
//! item gives its share from every other. The neighbours' term is the root of a sum of squares of such sums; it is
//! shared out by its derivatives, which add up to it.

use anyhow::Result;
use rayon::prelude::*;

use super::blend::Blender;
use crate::backend::Hit;
use crate::data::Csr;
use crate::score::{EmbeddedGraph, Embeddings, Who, dot, length};

/// One recommendation: its item, its list, and its place there.
type Request = (u32, usize, usize);

/// As [`Scorer::explain`](super::Scorer::explain). Without a `blender`, the score is the dot product.
pub fn explain(
    graph: &EmbeddedGraph,
    blender: Option<&Blender>,
    who: Who<'_>,
    lists: &[Vec<Hit>],
    count: usize,
) -> Result<Vec<Vec<Vec<Hit>>>> {
    let histories = graph.histories(who);
    let learned = Learned::new(graph, blender, who, &histories)?;
    let largest = |query: usize, shares: Vec<f32>| {
        let adding = histories.row(query).iter().zip(shares).filter(|&(_, share)| share > 0.0);
        let mut hits: Vec<Hit> = adding.map(|(&item, share)| Hit::new(item, share)).collect();
        hits.sort_unstable_by(|a, b| b.cmp(a));
        hits[..count.min(hits.len())].to_vec()
    };
    let Some(blender) = blender else {
        let list = |(query, hits): (usize, &Vec<Hit>)| {
            hits.iter().map(|hit| largest(query, learned.shares(histories.row(query), query, hit.item()))).collect()
        };
        return Ok(lists.par_iter().enumerate().map(list).collect());
    };

    let mut scales = vec![1.0; lists.len()];
    if blender.blend.neighbours.is_some() {
        blender.spread(&histories, |_, queries, found| {
            scales[queries].copy_from_slice(found);
            Ok(())
        })?;
    }
    let places = lists.iter().enumerate().flat_map(|(query, hits)| (0..hits.len()).map(move |place| (query, place)));
    let mut requests: Vec<Request> = places.map(|(query, place)| (lists[query][place].item(), query, place)).collect();
    requests.par_sort_unstable();
    let by_item: Vec<&[Request]> = requests.chunk_by(|a, b| a.0 == b.0).collect();

    let mut hops = blender.blend.graph_weights();
    let near = blender.blend.neighbours.map(|_| (std::mem::take(&mut hops[0]), graph.pairs.transposed()));
    let mut reasons: Vec<Vec<Vec<Hit>>> = lists.iter().map(|hits| vec![Vec::new(); hits.len()]).collect();
    let mut walk = blender.filter.walk(by_item.len())?;
    for block in by_item.chunks(walk.width()) {
        let seeds = (0..).zip(block.iter().map(|requests| requests[0].0));
        walk.spread(&Csr::from_pairs(block.len(), graph.pairs.columns(), seeds))?;
        walk.mix(&hops, &vec![1.0; block.len()], None)?;
        let (walked, width) = (walk.scores()?, walk.width());
        let for_item = |slots: &mut Vec<u32>, (column, requests): (usize, &&[Request])| {
            let item = requests[0].0;
            let owners = near.as_ref().map(|(weight, users)| (weight, Owners::mark(&graph.pairs, users, item, slots)));
            let explained = requests.iter().map(|&(_, query, _)| {
                let history = histories.row(query);
                let mut shares: Vec<f32> = history.iter().map(|&own| walked[own as usize * width + column]).collect();
                owners.iter().for_each(|(weight, owners)| owners.add_shares(history, **weight, &mut shares));
                let learned = learned.shares(history, query, item);
                largest(
                    query,
                    shares.iter().zip(learned).map(|(share, learned)| scales[query] * share + learned).collect(),
                )
            });
            explained.collect::<Vec<_>>()
        };
        let slots = || vec![0; graph.pairs.rows()];
        let found: Vec<_> = block.par_iter().enumerate().map_init(slots, for_item).collect();
        for (&(_, query, place), hits) in block.iter().copied().flatten().zip(found.into_iter().flatten()) {
            reasons[query][place] = hits;
        }
    }
    Ok(reasons)
}

/// The part of a score that comes from the history's rows in the learned embeddings.
struct Learned<'a> {
    graph: &'a EmbeddedGraph,
    blender: Option<&'a Blender>,
    /// For each query, the factor of a history's row in the embedding that meets the items.
    factors: Vec<f32>,
}

impl<'a> Learned<'a> {
    fn new(graph: &'a EmbeddedGraph, blender: Option<&'a Blender>, who: Who<'_>, histories: &Csr) -> Result<Self> {
        let (dim, vectors, from_history) =
            (graph.dim(), graph.query_embeddings(who)?, graph.history_embeddings(histories));
        let in_vector = f32::from(graph.config.layers() > 0 || matches!(who, Who::Histories(_)));
        let factor = |query: usize| {
            let [own, other] = [&vectors, &from_history].map(|all| length(&all[query * dim..][..dim]));
            let weight =
                blender.map_or(1.0, |Blender { blend, .. }| in_vector * blend.user / own + blend.history / other);
            weight / (histories.row(query).len() as f32).sqrt()
        };
        Ok(Self { graph, blender, factors: (0..histories.rows()).map(factor).collect() })
    }

    fn shares(&self, history: &[u32], query: usize, item: u32) -> Vec<f32> {
        let (Embeddings { items, history: given, .. }, dim) = (&*self.graph.embeddings, self.graph.dim());
        if given.is_empty() {
            return vec![0.0; history.len()];
        }
        let factor = self.factors[query] / self.blender.map_or(1.0, |blender| blender.lengths[item as usize]);
        let vector = &items[item as usize * dim..][..dim];
        history.iter().map(|&own| factor * dot(&given[own as usize * dim..][..dim], vector)).collect()
    }
}

/// The users who have one item.
struct Owners<'a> {
    pairs: &'a Csr,
    by_item: &'a Csr,
    users: &'a [u32],
    /// For each user, one more than their place in `users`; zero for the others.
    slots: &'a mut [u32],
}

impl<'a> Owners<'a> {
    /// `slots` must be all zeros, and is so again afterwards.
    fn mark(pairs: &'a Csr, by_item: &'a Csr, item: u32, slots: &'a mut [u32]) -> Self {
        let users = by_item.row(item as usize);
        users.iter().zip(1..).for_each(|(&user, slot)| slots[user as usize] = slot);
        Self { pairs, by_item, users, slots }
    }

    /// Adds `weight` times each history item's share of the neighbours' term.
    fn add_shares(&self, history: &[u32], weight: f32, shares: &mut [f32]) {
        let (mut similarity, mut paths) = (vec![0.0f32; self.users.len()], Vec::new());
        for (place, &own) in history.iter().enumerate() {
            let users = self.by_item.row(own as usize);
            for &user in users.iter().filter(|&&user| self.slots[user as usize] > 0) {
                let slot = self.slots[user as usize] as usize - 1;
                let strength = (users.len() as f32 * self.pairs.row(user as usize).len() as f32).sqrt().recip();
                similarity[slot] += strength;
                paths.push((place, slot, strength));
            }
        }
        let factor = weight / length(&similarity) / (self.users.len() as f32).sqrt().sqrt();
        paths.into_iter().for_each(|(place, slot, strength)| shares[place] += factor * similarity[slot] * strength);
    }
}

impl Drop for Owners<'_> {
    fn drop(&mut self) {
        self.users.iter().for_each(|&user| self.slots[user as usize] = 0);
    }
}
