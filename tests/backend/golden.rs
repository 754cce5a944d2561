//! Three steps of each model against PyTorch's autograd in float64 (`tests/reference/golden.py`).

use std::collections::BTreeMap;

use anyhow::Result;
use mgcf_engine::backend::{Backend, Clock, Layout, Precision};
use mgcf_engine::data::Csr;
use serde::Deserialize;

use crate::steps::{config, gradient, start};
use crate::support::assert_close;
use crate::support::reference::{Matrix, Sample, Weights};
use crate::support::scene::{Shape, inject, unpadded};

#[derive(Deserialize)]
struct Golden {
    users: usize,
    items: usize,
    dim: usize,
    layers: usize,
    lr: f64,
    l2: f64,
    temperature: f64,
    q: f64,
    lambda: f64,
    pairs: Vec<(u32, u32)>,
    table: Matrix,
    cases: BTreeMap<String, Case>,
}

#[derive(Deserialize)]
struct Case {
    candidates: usize,
    rince_weight: f64,
    steps: Vec<Record>,
}

#[derive(Deserialize)]
pub struct Drawn {
    users: Vec<usize>,
    items: Vec<usize>,
    candidates: Vec<Vec<usize>>,
    alphas: Matrix,
    pub winners: Vec<Vec<u32>>,
}

impl Drawn {
    pub fn samples(&self, users: usize) -> Vec<Sample> {
        let sample = |n: usize| Sample {
            user: self.users[n],
            positive: users + self.items[n],
            candidates: self.candidates[n].iter().map(|item| users + item).collect(),
            alphas: self.alphas[n].clone(),
        };
        (0..self.users.len()).map(sample).collect()
    }
}

#[derive(Deserialize)]
struct Record {
    #[serde(flatten)]
    batch: Drawn,
    bpr: f64,
    l2: f64,
    rince: f64,
    gradient: Matrix,
    table_after: Matrix,
}

pub fn three_steps_match_the_golden_file(backend: &impl Backend) -> Result<()> {
    let golden: Golden = serde_json::from_str(include_str!("../reference/golden.json"))?;
    let Golden { users, dim, layers, l2, temperature, q, lambda, .. } = golden;
    let pairs = Csr::from_pairs(users, golden.items, golden.pairs.iter().copied());
    assert_eq!(golden.cases.values().map(|case| case.steps.len()).collect::<Vec<_>>(), [3; 3]);
    for (name, case) in &golden.cases {
        let (layout, batch) = (Layout { dim, precision: Precision::F32 }, case.steps[0].batch.users.len());
        let weights = Weights { l2, rince: case.rince_weight, temperature, q, lambda };
        let config = config(Shape { layout, layers, batch, candidates: case.candidates }, weights)?;
        assert_eq!((config.optimizer.lr, config.optimizer.epsilon), (golden.lr, 1e-8));
        let mut step = start(backend, &config, &pairs, &golden.table)?;
        for record in &case.steps {
            inject(backend, &mut step.batch, &record.batch.samples(users), users)?;
            // All tolerances are those of f32 over a few dozen operations.
            assert_close(name, &gradient(backend, &mut step)?, &record.gradient.concat(), 1e-5);

            let clock = Clock { losses: [0.0; 3], ..backend.read(&step.state.clock)?[0] };
            backend.write(&mut step.state.clock, 0, &[clock])?;
            step.learn(backend, None)?;
            assert_eq!(*backend.read(&step.objective.winners)?, record.batch.winners.concat(), "{name}");
            let expected = [record.bpr, record.l2, if case.rince_weight > 0.0 { record.rince } else { 0.0 }];
            for (actual, expected) in backend.read(&step.state.clock)?[0].losses.into_iter().zip(expected) {
                assert_close(name, &[actual], &[expected], 1e-5);
            }
            let table = unpadded(&backend.read(&step.state.embeddings.values)?, dim);
            assert_close(name, &table.concat(), &record.table_after.concat(), 1e-5);
        }
    }
    Ok(())
}
