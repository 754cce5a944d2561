//! The blended score of `docs/second-stage.md`, in plain f64.

use mgcf_engine::score::Blend;
use mgcf_engine::score::EmbeddedGraph;

pub fn row(graph: &EmbeddedGraph, matrix: &[f32], index: usize) -> Vec<f64> {
    (0..graph.dim()).map(|at| matrix.get(index * graph.dim() + at).map_or(0.0, |&value| value.into())).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn length(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt().max(1e-300)
}

/// The neighbours' term and each hop, for every item, from a history with a weight on each item.
fn graph_terms(graph: &EmbeddedGraph, hops: usize, history: &[(u32, f64)]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let pairs = &*graph.pairs;
    let roots: Vec<f64> = pairs.column_counts().iter().map(|&count| f64::from(count.max(1)).sqrt()).collect();
    let to_users = |x: &[f64]| -> Vec<f64> {
        let sum = |items: &[u32]| items.iter().map(|&item| x[item as usize] / roots[item as usize]).sum::<f64>();
        (0..pairs.rows()).map(|user| sum(pairs.row(user)) / (pairs.row(user).len().max(1) as f64).sqrt()).collect()
    };
    let to_items = |y: &[f64]| {
        let mut x = vec![0.0; roots.len()];
        pairs.pairs().for_each(|(user, item)| x[item as usize] += y[user as usize] / roots[item as usize]);
        x
    };
    let mut start = vec![0.0; roots.len()];
    history.iter().for_each(|&(item, weight)| start[item as usize] = weight);
    let squares: Vec<f64> = to_users(&start).iter().map(|y| y * y).collect();
    let hops = std::iter::successors(Some(start), |x| Some(to_items(&to_users(x)))).skip(1).take(hops).collect();
    (to_items(&squares).into_iter().map(f64::sqrt).collect(), hops)
}

/// The sum of a history's rows, each with a weight, over the root of their number.
fn summed(graph: &EmbeddedGraph, history: &[(u32, f64)]) -> Vec<f64> {
    let rows: Vec<_> =
        history.iter().map(|&(item, weight)| (row(graph, &graph.embeddings.history, item as usize), weight)).collect();
    let root = (history.len().max(1) as f64).sqrt();
    (0..graph.dim()).map(|at| rows.iter().map(|(row, weight)| weight * row[at] / root).sum()).collect()
}

fn unweighted(history: &[u32]) -> Vec<(u32, f64)> {
    history.iter().map(|&item| (item, 1.0)).collect()
}

pub fn history_vector(graph: &EmbeddedGraph, history: &[u32]) -> Vec<f64> {
    summed(graph, &unweighted(history))
}

/// The factor of the graph's terms, 1 / s.
pub fn scale(graph: &EmbeddedGraph, history: &[u32]) -> f64 {
    let outside =
        graph_terms(graph, 0, &unweighted(history)).0.into_iter().zip(0..).filter(|(_, item)| !history.contains(item));
    let mut outside: Vec<f64> = outside.map(|(term, _)| term).collect();
    outside.sort_by(|a, b| b.total_cmp(a));
    let top = outside.iter().take(20).sum::<f64>() / 20.0;
    if top > 0.0 { 1.0 / top } else { 0.0 }
}

/// Every item's score for a `user` of the model, or for someone new, who has `history`. The history's item at place
/// `nudged.0` counts `nudged.1` more than once, though not in any length or scale.
fn nudged_scores(
    graph: &EmbeddedGraph,
    blend: &Blend,
    user: Option<u32>,
    history: &[u32],
    nudged: (usize, f64),
) -> Vec<f64> {
    let mut weighted = unweighted(history);
    weighted.get_mut(nudged.0).into_iter().for_each(|(_, weight)| *weight += nudged.1);
    let (from_history, moved) = (history_vector(graph, history), summed(graph, &weighted));
    let own = user.map_or(from_history.clone(), |user| row(graph, &graph.embeddings.users, user as usize));
    let own_moved: Vec<f64> = (0..own.len()).map(|at| own[at] + moved[at] - from_history[at]).collect();

    let scale = blend.neighbours.map_or(1.0, |_| scale(graph, history));
    let (neighbours, hops) = graph_terms(graph, blend.hops.len(), &weighted);
    let score = |(item, count): (usize, u32)| {
        let vector = row(graph, &graph.embeddings.items, item);
        let norm = if vector.is_empty() { 1.0 } else { length(&vector) };
        let walked: f64 = hops.iter().zip(&blend.hops).map(|(hop, &weight)| f64::from(weight) * hop[item]).sum();
        f64::from(blend.user) * dot(&own_moved, &vector) / length(&own) / norm
            + f64::from(blend.history) * dot(&moved, &vector) / length(&from_history) / norm
            + f64::from(blend.length) * norm.ln()
            + f64::from(blend.degree) * f64::from(count.max(1)).ln()
            + scale * (f64::from(blend.neighbours.unwrap_or(0.0)) * neighbours[item] + walked)
    };
    graph.pairs.column_counts().into_iter().enumerate().map(score).collect()
}

pub fn scores(graph: &EmbeddedGraph, blend: &Blend, user: Option<u32>, history: &[u32]) -> Vec<f64> {
    nudged_scores(graph, blend, user, history, (0, 0.0))
}

/// What the history's item at `place` adds to every item's score: the derivative by its weight.
pub fn shares(graph: &EmbeddedGraph, blend: &Blend, user: Option<u32>, history: &[u32], place: usize) -> Vec<f64> {
    let [more, less] = [1e-5, -1e-5].map(|step| nudged_scores(graph, blend, user, history, (place, step)));
    more.iter().zip(less).map(|(more, less)| (more - less) / 2e-5).collect()
}
