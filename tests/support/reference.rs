//! The model's equations, written out in f64 with no shortcut: every candidate is mixed, and edges have weights.

use mgcf_engine::backend::Form;
use mgcf_engine::data::Csr;

pub type Matrix = Vec<Vec<f64>>;

/// Samples, with users and items as nodes.
#[derive(Clone, Debug)]
pub struct Sample {
    pub user: usize,
    pub positive: usize,
    pub candidates: Vec<usize>,
    pub alphas: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Weights {
    pub l2: f64,
    pub rince: f64,
    pub temperature: f64,
    pub q: f64,
    pub lambda: f64,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt().max(1e-8)
}

pub fn add(sum: &mut [f64], factor: f64, row: &[f64]) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
}

pub fn scaled(factor: f64, row: &[f64]) -> Vec<f64> {
    row.iter().map(|value| factor * value).collect()
}

/// The nodes beside each node: users, and then items.
pub fn neighbours(pairs: &Csr) -> Vec<Vec<usize>> {
    let mut lists = vec![Vec::new(); pairs.rows() + pairs.columns()];
    for (user, item) in pairs.pairs() {
        lists[user as usize].push(pairs.rows() + item as usize);
        lists[pairs.rows() + item as usize].push(user as usize);
    }
    lists
}

pub fn root(neighbours: &[usize]) -> f64 {
    (neighbours.len().max(1) as f64).sqrt()
}

/// Â × rows, with each edge, in order, also multiplied by the next of `values`.
pub fn product(graph: &[Vec<usize>], rows: &Matrix, mut values: impl Iterator<Item = f64>) -> Matrix {
    let mut out = vec![vec![0.0; rows[0].len()]; graph.len()];
    for (sum, own) in out.iter_mut().zip(graph) {
        for (&other, value) in own.iter().zip(values.by_ref()) {
            add(sum, value / (root(own) * root(&graph[other])), &rows[other]);
        }
    }
    out
}

pub fn pooled(layers: &[Matrix], node: usize) -> Vec<f64> {
    let mut mean = vec![0.0; layers[0][node].len()];
    layers.iter().for_each(|layer| add(&mut mean, 1.0 / layers.len() as f64, &layer[node]));
    mean
}

/// What a dense layer multiplies by its weights.
pub fn features(form: Form, a: &[f64], b: &[f64]) -> Vec<f64> {
    match form {
        Form::Single => [a, &[1.0]].concat(),
        Form::Pair => [a, b, &[1.0]].concat(),
        Form::Gated => a.iter().copied().chain(a.iter().zip(b).map(|(a, b)| a * b)).chain([1.0; 2]).collect(),
    }
}

pub fn dense(features: &[f64], weights: &[Vec<f64>], leak: f64) -> Vec<f64> {
    assert_eq!(features.len(), weights.len());
    let mut sums = vec![0.0; weights[0].len()];
    features.iter().zip(weights).for_each(|(&feature, row)| add(&mut sums, feature, row));
    sums.into_iter().map(|sum| if sum > 0.0 { sum } else { leak * sum }).collect()
}

/// Equation 1.
pub fn mixed(layers: &[Matrix], sample: &Sample, layer: usize, candidate: usize) -> Vec<f64> {
    let mut row = scaled(sample.alphas[layer], &layers[layer][sample.positive]);
    add(&mut row, 1.0 - sample.alphas[layer], &layers[layer][candidate]);
    row
}

/// Equation 3: each layer's winning node.
pub fn winners(layers: &[Matrix], sample: &Sample) -> Vec<usize> {
    let user = pooled(layers, sample.user);
    let winner = |layer| {
        let scored = sample.candidates.iter().map(|&node| (dot(&user, &mixed(layers, sample, layer, node)), node));
        scored.rev().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
    };
    (0..layers.len()).map(winner).collect()
}

/// The gradient of cos(a, b) on a.
pub fn cosine_gradient(a: &[f64], b: &[f64]) -> Vec<f64> {
    let mut gradient = scaled(1.0 / (norm(a) * norm(b)), b);
    add(&mut gradient, -dot(a, b) / (norm(a).powi(3) * norm(b)), a);
    gradient
}

/// A sample's BPR, L2 and unweighted RINCE. `gradient(layer, node, row)` is told each part of their weighted sum's
/// gradient on the layers.
pub fn losses(
    layers: &[Matrix],
    sample: &Sample,
    winners: &[usize],
    weights: Weights,
    mut gradient: impl FnMut(usize, usize, &[f64]),
) -> [f64; 3] {
    let depth = layers.len();
    let (user, positive) = (pooled(layers, sample.user), pooled(layers, sample.positive));
    let chosen: Matrix = (0..depth).map(|layer| mixed(layers, sample, layer, winners[layer])).collect();
    let mut hard = vec![0.0; user.len()];
    chosen.iter().for_each(|row| add(&mut hard, 1.0 / depth as f64, row));
    let mut on_pooled = |node, factor: f64, row: &[f64]| {
        (0..depth).for_each(|layer| gradient(layer, node, &scaled(factor / depth as f64, row)));
    };

    let margin = dot(&user, &hard) - dot(&user, &positive);
    let slope = 1.0 / (1.0 + (-margin).exp());
    on_pooled(sample.user, slope, &hard);
    on_pooled(sample.user, -slope, &positive);
    on_pooled(sample.positive, -slope, &user);
    let mut on_hard = scaled(slope, &user);

    let mut rince = 0.0;
    if weights.rince > 0.0 {
        let Weights { temperature, q, lambda, .. } = weights;
        let nodes: Vec<usize> = [sample.positive].into_iter().chain(sample.candidates.iter().copied()).collect();
        let others: Matrix = nodes.iter().map(|&node| pooled(layers, node)).collect();
        let scores: Vec<f64> =
            others.iter().map(|row| dot(&hard, row) / (norm(&hard) * norm(row) * temperature)).collect();
        let total: f64 = scores.iter().map(|score| score.exp()).sum();
        rince = ((lambda * total).powf(q) - (q * scores[0]).exp()) / q;
        for (n, (&node, row)) in nodes.iter().zip(&others).enumerate() {
            let own = if n == 0 { (q * scores[0]).exp() } else { 0.0 };
            let slope = weights.rince / temperature * ((lambda * total).powf(q) * scores[n].exp() / total - own);
            add(&mut on_hard, slope, &cosine_gradient(&hard, row));
            on_pooled(node, slope, &cosine_gradient(row, &hard));
        }
    }

    for (layer, alpha) in sample.alphas.iter().enumerate() {
        let mut on_chosen = scaled(1.0 / depth as f64, &on_hard);
        add(&mut on_chosen, if layer == 0 { weights.l2 } else { 0.0 }, &chosen[layer]);
        gradient(layer, sample.positive, &scaled(*alpha, &on_chosen));
        gradient(layer, winners[layer], &scaled(1.0 - alpha, &on_chosen));
    }
    let mut squares = dot(&chosen[0], &chosen[0]);
    for node in [sample.user, sample.positive] {
        squares += dot(&layers[0][node], &layers[0][node]);
        gradient(0, node, &scaled(weights.l2, &layers[0][node]));
    }
    [margin.exp().ln_1p(), weights.l2 * squares / 2.0, rince]
}

/// One value's Adam update at step `t`, from 1: `[value, mean, square]` before and after.
pub fn adam([value, mean, square]: [f64; 3], gradient: f64, t: i32, rate: f64, epsilon: f64) -> [f64; 3] {
    let (mean, square) = (0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient * gradient);
    let change = mean / (1.0 - 0.9f64.powi(t)) / ((square / (1.0 - 0.999f64.powi(t))).sqrt() + epsilon);
    [value - rate * change, mean, square]
}
