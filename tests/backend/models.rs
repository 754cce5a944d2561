//! The baselines' equations in plain f64. GTN keeps a row for every pair.

use std::collections::BTreeSet;

use mgcf_engine::backend::Form;
use mgcf_engine::config::{Config, Encoder, ModelKind};
use mgcf_engine::data::Csr;
use mgcf_engine::nn::Neighbours;
use mgcf_engine::random::{self, derive};

use crate::support::reference::{self, Matrix, Sample, add, dense, dot, features, mixed, norm, scaled};

/// A model on a graph, in its first step.
pub struct Model<'a> {
    pub config: &'a Config,
    pub pairs: &'a Csr,
    /// SGL's.
    pub views: &'a [Csr; 2],
    /// PinSage's.
    pub neighbours: &'a Neighbours,
}

fn direction(row: &[f64]) -> Vec<f64> {
    scaled(1.0 / norm(row), row)
}

fn smooth(pairs: &Csr, rows: &Matrix) -> Matrix {
    reference::product(&reference::neighbours(pairs), rows, std::iter::repeat(1.0))
}

impl Model<'_> {
    fn light(&self, pairs: &Csr, table: &Matrix) -> Vec<Matrix> {
        std::iter::successors(Some(table.clone()), |below| Some(smooth(pairs, below)))
            .take(self.config.layers() + 1)
            .collect()
    }

    fn ngcf(&self, table: &Matrix, weights: &[Vec<f64>]) -> Vec<Matrix> {
        let (mut own, mut layers) = (table.clone(), vec![table.clone()]);
        for weights in weights.chunks(2 * self.config.dim() + 2) {
            let rows = smooth(self.pairs, &own).into_iter().zip(&own);
            own = rows.map(|(smoothed, own)| dense(&features(Form::Gated, &smoothed, own), weights, 0.2)).collect();
            layers.push(own.iter().map(|row| direction(row)).collect());
        }
        layers
    }

    fn pinsage(&self, table: &Matrix, weights: &[Vec<f64>]) -> Vec<Matrix> {
        let (dim, mut own) = (self.config.dim(), table.clone());
        for (q, w) in weights.chunks(3 * dim + 2).map(|weights| weights.split_at(dim + 1)) {
            let messages: Matrix = own.iter().map(|row| dense(&features(Form::Single, row, row), q, 0.0)).collect();
            let mut means = vec![vec![0.0; dim]; own.len()];
            for ((node, other), &weight) in self.neighbours.edges.pairs().zip(&self.neighbours.weights) {
                add(&mut means[node as usize], weight.into(), &messages[other as usize]);
            }
            own = means
                .iter()
                .zip(&own)
                .map(|(mean, own)| direction(&dense(&features(Form::Pair, mean, own), w, 0.0)))
                .collect();
        }
        vec![table.clone(), own]
    }

    fn gtn(&self, table: &Matrix) -> Vec<Matrix> {
        let (dim, layers, seed) = (self.config.dim(), self.config.layers(), self.config.seed);
        let Some(Encoder::Gtn { clip, dropout }) = self.config.encoder() else { panic!("the model is not GTN") };
        let scales: Vec<_> =
            reference::neighbours(self.pairs).iter().map(|own| (own.len() as f64 + 1.0).powf(-0.5)).collect();
        let ends = |(user, item): (u32, u32)| [(user as usize, -1.0), (self.pairs.rows() + item as usize, 1.0)];
        let (mut z, mut x) = (vec![vec![0.0; dim]; self.pairs.len()], table.clone());
        for _ in 0..layers {
            let mut next = table.clone();
            for (z, ends) in z.iter_mut().zip(self.pairs.pairs().map(ends)) {
                ends.iter().for_each(|&(node, sign)| add(z, 0.5 * sign * scales[node], &x[node]));
                z.iter_mut().for_each(|value| *value = value.clamp(-clip, clip));
                ends.iter().for_each(|&(node, sign)| add(&mut next[node], -sign * scales[node], z));
            }
            x = next;
        }
        for (node, row) in (0..).zip(&mut x) {
            let kept = |column| random::unit(derive(derive(derive(seed, 2), 0), node), column) >= dropout as f32;
            (0..).zip(row).for_each(|(column, value)| *value *= f64::from(kept(column)) / (1.0 - dropout));
        }
        vec![table.clone(), x]
    }

    /// The layers that make the vectors. `values` is the table and then the weights.
    pub fn layers(&self, values: &Matrix) -> Vec<Matrix> {
        let (table, weights) = values.split_at(self.pairs.rows() + self.pairs.columns());
        match self.config.model {
            ModelKind::Ngcf => self.ngcf(&table.to_vec(), weights),
            ModelKind::Pinsage => self.pinsage(&table.to_vec(), weights),
            ModelKind::Gtn => self.gtn(&table.to_vec()),
            _ => self.light(self.pairs, &table.to_vec()),
        }
    }

    /// The vector that a row of each layer makes.
    pub fn vector(&self, rows: Matrix) -> Vec<f64> {
        let mut sum = vec![0.0; self.config.dim()];
        rows.iter().for_each(|row| add(&mut sum, 1.0, row));
        match self.config.model {
            ModelKind::Ngcf => rows.concat(),
            ModelKind::Pinsage => sum,
            ModelKind::Gtn => rows[1].clone(),
            _ => scaled(1.0 / rows.len() as f64, &sum),
        }
    }

    /// The sum of InfoNCE over the samples, whose two sides `nodes` gives.
    fn info_nce(&self, views: [&[Matrix]; 2], samples: &[Sample], nodes: impl Fn(&Sample) -> [usize; 2]) -> f64 {
        let score = |left, right| {
            let [left, right] =
                [(views[0], left), (views[1], right)].map(|(view, node)| direction(&reference::pooled(view, node)));
            dot(&left, &right) / self.config.info_nce().unwrap().temperature
        };
        let mut total = 0.0;
        for group in
            samples.chunks(samples.len().div_ceil(samples.len().div_ceil(self.config.info_nce().unwrap().group)))
        {
            let others: BTreeSet<_> = group.iter().map(|sample| nodes(sample)[1]).collect();
            for [left, right] in group.iter().map(&nodes) {
                total += others.iter().map(|&other| score(left, other).exp()).sum::<f64>().ln() - score(left, right);
            }
        }
        total
    }

    /// The mean loss.
    pub fn loss(&self, values: &Matrix, samples: &[Sample]) -> f64 {
        let (layers, mut total) = (self.layers(values), 0.0);
        for sample in samples {
            let [user, positive] = [sample.user, sample.positive]
                .map(|node| layers.iter().map(|rows| rows[node].clone()).collect::<Matrix>());
            let whole = self.vector(user.clone());
            let hardest = |layer: usize| {
                let query = if self.config.model == ModelKind::Ngcf { &user[layer] } else { &whole };
                let rows = sample.candidates.iter().map(|&node| mixed(&layers, sample, layer, node));
                rows.rev().max_by(|a, b| dot(query, a).total_cmp(&dot(query, b))).unwrap()
            };
            let hard: Matrix = (0..layers.len()).map(hardest).collect();
            total += self.config.l2 / 2.0
                * [&user, &positive, &hard].map(|rows| dot(&rows[0], &rows[0])).iter().sum::<f64>();
            total += (dot(&whole, &self.vector(hard)) - dot(&whole, &self.vector(positive))).exp().ln_1p();
        }
        if self.config.model == ModelKind::Sgl {
            let [first, second] = self.views.each_ref().map(|pairs| self.light(pairs, values));
            let users = self.info_nce([&first, &second], samples, |sample| [sample.user; 2]);
            total += self.config.info_nce().unwrap().weight
                * (users + self.info_nce([&first, &second], samples, |sample| [sample.positive; 2]));
        } else if self.config.info_nce().is_some() {
            total += self.config.info_nce().unwrap().weight
                * self.info_nce([&layers; 2], samples, |sample| [sample.user, sample.positive]);
        }
        total / samples.len() as f64
    }
}
