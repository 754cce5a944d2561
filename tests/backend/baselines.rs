//! Whole steps of NGCF, PinSage, SGL and GTN.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Clock};
use mgcf_engine::config::{self, Config};
use mgcf_engine::data::Csr;
use mgcf_engine::nn::Step;
use mgcf_engine::nn::{Encoder, Neighbours, most_visited, weight_rows};
use mgcf_engine::random;
use serde::Deserialize;

use crate::graphs::skewed;
use crate::models::Model;
use crate::steps::{self, config_of};
use crate::support::reference::{self, Matrix, Sample};
use crate::support::scene::{Shape, inject, random_matrix, random_samples, unpadded};
use crate::support::{assert_close, widened};

const MODELS: [&str; 4] = ["--model=ngcf", "--model=pinsage", "--model=sgl --group=70", "--model=gtn --clip=0.1"];

/// A step of `model`. `values` is the table and then the weights.
fn start<B: Backend>(backend: &B, model: &Model<'_>, values: &Matrix) -> Result<Step<B>> {
    let (table, weights) = values.split_at(model.pairs.rows() + model.pairs.columns());
    let mut step = steps::start(backend, model.config, model.pairs, &table.to_vec())?;
    for (row, values) in weight_rows(model.config).iter().zip(weights) {
        backend.write(&mut step.state.weights.values, row.at, &values.iter().map(|&x| x as f32).collect::<Vec<_>>())?;
    }
    match &mut step.encoder {
        Encoder::PinSage(encoder) => encoder.link(backend, model.neighbours)?,
        Encoder::Sgl(encoder) => {
            for (graph, pairs) in encoder.graphs.iter_mut().zip(model.views) {
                graph.fill(backend, pairs, model.config.layout())?;
            }
        }
        _ => {}
    }
    Ok(step)
}

fn unpadded_weights(config: &Config, padded: &[f32]) -> Vec<f64> {
    weight_rows(config).iter().flat_map(|row| widened(&padded[row.at..][..config.dim()])).collect()
}

/// The gradients on the table and on the weights.
fn gradients<B: Backend>(backend: &B, config: &Config, step: &mut Step<B>) -> Result<[Vec<f64>; 2]> {
    Ok([steps::gradient(backend, step)?, unpadded_weights(config, &backend.read(&step.state.on_weights)?)])
}

/// Gives `check` a model with these flags on `pairs`, and random values for it.
fn with_model<T>(flags: &str, pairs: &Csr, check: impl FnOnce(&Model<'_>, &Matrix) -> Result<T>) -> Result<T> {
    let config = &config_of(flags)?;
    let views = &[3, 4].map(|every| pairs.filtered(|user, item| (user + item) % every != 0));
    let neighbours = &most_visited(
        pairs,
        if let Some(config::Encoder::PinSage { neighbours }) = config.encoder() { neighbours } else { 1 },
        5,
    )?;
    let (nodes, shrink) = (pairs.rows() + pairs.columns(), 3.0 / (config.dim() as f64).sqrt());
    let weights = random_matrix(9, weight_rows(config).len(), config.dim()).into_iter();
    // Weights that lean positive leave no row of a narrow ReLU layer at zero, where it has no direction.
    let weights = weights.map(|row| row.iter().map(|value| f64::from((shrink * (value + 0.1)) as f32)).collect());
    check(
        &Model { config, pairs, views, neighbours },
        &random_matrix(8, nodes, config.dim()).into_iter().chain(weights).collect(),
    )
}

fn samples_for<B: Backend>(backend: &B, model: &Model<'_>, step: &mut Step<B>) -> Result<Vec<Sample>> {
    let (batch, candidates) = (step.batch.size, step.batch.width);
    let shape = Shape { layout: model.config.layout(), layers: step.batch.depth - 1, batch, candidates };
    let samples = random_samples(model.pairs, shape);
    inject(backend, &mut step.batch, &samples, model.pairs.rows())?;
    Ok(samples)
}

pub fn each_baseline_passes_finite_differences(backend: &impl Backend) -> Result<()> {
    let shapes = ["--dim=5 --layers=1", "--dim=6 --layers=3 --negatives=mixed --candidates=5", "--dim=70 --layers=2"];
    let models = MODELS.into_iter().chain(["--model=gtn", "--model=lightgcn --contrast-weight=0.2 --group=4"]);
    for flags in
        models.flat_map(|model| shapes.map(|shape| format!("{model} {shape} --batch=9 --l2=0.05 --precision=f32")))
    {
        with_model(&flags, &skewed(12, 40, 7), |model, values| {
            let (mut step, dim) = (start(backend, model, values)?, model.config.dim());
            let samples = samples_for(backend, model, &mut step)?;
            let slope = |at: usize| {
                let [above, below] = [1e-6, -1e-6].map(|change| {
                    let mut moved = values.clone();
                    moved[at / dim][at % dim] += change;
                    model.loss(&moved, &samples)
                });
                (above - below) / 2e-6
            };
            let mut first = 0;
            for gradient in gradients(backend, model.config, &mut step)? {
                // Every value of a narrow model, and a draw from a wide one's.
                let count = if dim < 10 { gradient.len() } else { gradient.len().min(40) };
                let places = (0..count as u32).map(|n| random::shuffled(1, n, gradient.len() as u32) as usize);
                let (actual, expected): (Vec<_>, Vec<_>) = places.map(|at| (gradient[at], slope(first + at))).unzip();
                assert!(count == 0 || expected.iter().any(|slope| slope.abs() > 1e-5), "{flags}");
                // The differences are good to about 1e-9; the rest is f32.
                assert_close(&flags, &actual, &expected, 5e-5);
                first += gradient.len();
            }
            Ok(())
        })?;
    }
    Ok(())
}

pub fn each_baseline_has_the_vectors_of_its_equations(backend: &impl Backend) -> Result<()> {
    let pairs = skewed(71, 83, 1);
    // Three layers round to 8 bits about three times each.
    for (precision, tolerance) in [("f32", 2e-5), ("mixed", 6.0 / 256.0)] {
        for model in MODELS.map(|model| model.replace("=gtn", "=gtn --dropout=0")) {
            with_model(&format!("{model} --dim=70 --batch=9 --precision={precision}"), &pairs, |reference, values| {
                let (mut step, layers) = (start(backend, reference, values)?, reference.layers(values));
                step.propagate(backend)?;
                let vector = |node: usize| reference.vector(layers.iter().map(|rows| rows[node].clone()).collect());
                let actual = step.layers().pool(backend, &(0..154).collect::<Vec<_>>())?;
                assert_close(
                    &model,
                    &widened(&backend.read(&actual)?),
                    &(0..154).flat_map(vector).collect::<Vec<_>>(),
                    tolerance,
                );
                Ok(())
            })?;
        }
    }
    Ok(())
}

pub fn unclipped_gtn_is_a_lazy_walk(backend: &impl Backend) -> Result<()> {
    let pairs = skewed(30, 40, 2);
    with_model("--model=gtn --dim=3 --batch=9 --precision=f32", &pairs, |model, table| {
        let (mut step, mut graph, mut expected) =
            (start(backend, model, table)?, reference::neighbours(&pairs), table.clone());
        graph.iter_mut().enumerate().for_each(|(node, own)| own.push(node));
        for _ in 0..3 {
            let mut next = reference::product(&graph, &expected, std::iter::repeat(0.5));
            next.iter_mut().zip(&expected).for_each(|(sum, own)| reference::add(sum, 0.5, own));
            expected = next;
        }
        step.propagate(backend)?;
        let actual = step.layers().pool(backend, &(0..70).collect::<Vec<_>>())?;
        assert_close("gtn", &widened(&backend.read(&actual)?), &expected.concat(), 1e-5);
        Ok(())
    })
}

pub fn each_baseline_replays_bit_for_bit(backend: &impl Backend) -> Result<()> {
    for flags in MODELS.map(|model| format!("{model} --dim=64 --layers=2 --batch=130")) {
        with_model(&flags, &skewed(100, 90, 7), |model, values| {
            let (mut plain, mut replayed) = (start(backend, model, values)?, start(backend, model, values)?);
            (0..2).try_for_each(|_| plain.run(backend))?;
            assert_eq!(backend.repeat(2, || replayed.run(backend), |_| true)?, 2);
            let table = backend.read(&plain.state.embeddings.values)?;
            assert!(
                table.iter().all(|value| value.is_finite()) && widened(&table) != values[..190].concat(),
                "{flags}"
            );
            assert!(table == backend.read(&replayed.state.embeddings.values)?, "{flags}");
            assert!(
                backend.read(&plain.state.weights.values)? == backend.read(&replayed.state.weights.values)?,
                "{flags}"
            );
            Ok(())
        })?;
    }
    Ok(())
}

/// `tests/reference/baselines.py` writes this.
#[derive(Deserialize)]
struct Golden {
    users: usize,
    items: usize,
    pairs: Vec<(u32, u32)>,
    table: Matrix,
    views: [Vec<(u32, u32)>; 2],
    neighbours: Vec<(u32, u32)>,
    neighbour_weights: Vec<f32>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    flags: Vec<String>,
    weights: Matrix,
    steps: [Record; 3],
}

#[derive(Deserialize)]
struct Record {
    #[serde(flatten)]
    batch: crate::golden::Drawn,
    bpr: f64,
    l2: f64,
    contrast: f64,
    gradient: Matrix,
    after: Matrix,
}

pub fn each_baseline_matches_its_golden_file(backend: &impl Backend) -> Result<()> {
    let golden: Golden = serde_json::from_str(include_str!("../reference/baselines.json"))?;
    let (users, nodes) = (golden.users, golden.users + golden.items);
    let matrix = |pairs: &Vec<_>| Csr::from_pairs(users, golden.items, pairs.iter().copied());
    let (pairs, views) = (&matrix(&golden.pairs), &golden.views.each_ref().map(matrix));
    let edges = Csr::from_pairs(nodes, nodes, golden.neighbours.iter().copied());
    let neighbours = &Neighbours { edges, weights: golden.neighbour_weights.clone() };
    assert_eq!(golden.cases.len(), 7);
    for case in &golden.cases {
        let flags = case.flags.join(" ") + " --precision=f32";
        let config = &config_of(&flags)?;
        let values = [&golden.table[..], &case.weights].concat();
        let mut step = start(backend, &Model { config, pairs, views, neighbours }, &values)?;
        for record in &case.steps {
            inject(backend, &mut step.batch, &record.batch.samples(users), users)?;
            // All tolerances are those of f32 over a few hundred operations.
            assert_close(&flags, &gradients(backend, config, &mut step)?.concat(), &record.gradient.concat(), 2e-5);
            let clock = Clock { losses: [0.0; 3], ..backend.read(&step.state.clock)?[0] };
            backend.write(&mut step.state.clock, 0, &[clock])?;
            step.learn(backend, None)?;
            assert_eq!(*backend.read(&step.objective.winners)?, record.batch.winners.concat(), "{flags}");
            for (actual, expected) in
                backend.read(&step.state.clock)?[0].losses.into_iter().zip([record.bpr, record.l2, record.contrast])
            {
                assert_close(&flags, &[actual], &[expected], 2e-5);
            }
            let mut after = unpadded(&backend.read(&step.state.embeddings.values)?, config.dim()).concat();
            after.extend(unpadded_weights(config, &backend.read(&step.state.weights.values)?));
            assert_close(&flags, &after, &record.after.concat(), 2e-5);
        }
    }
    Ok(())
}

#[test]
fn sgl_draws_new_views_of_the_right_size_each_epoch() -> Result<()> {
    let pairs = skewed(100, 90, 7);
    let step = Step::new(
        &mgcf_engine::backend::cpu::Cpu::new()?,
        &config_of("--model=sgl --batch=9 --dropout=0.25")?,
        &pairs,
    )?;
    let Encoder::Sgl(sgl) = &step.encoder else { anyhow::bail!("not SGL") };
    let views = [sgl.view(0, 0), sgl.view(0, 1), sgl.view(1, 0)];
    assert!(views.iter().all(|view| view.len() == pairs.len() - pairs.len() / 4 && view.without(&pairs).is_empty()));
    assert!(views[0] != views[1] && views[0] != views[2] && views[0] == sgl.view(0, 0));
    Ok(())
}

#[test]
fn walks_find_the_nearest_nodes_and_weigh_them_by_visits() -> Result<()> {
    // A path: user 0, item 0, user 1, item 1, and so on. The last item has no pair.
    let pairs = Csr::from_pairs(6, 7, (0..6u32).flat_map(|user| [(user, user), (user, user.saturating_sub(1))]));
    let Neighbours { edges, weights } = most_visited(&pairs, 2, 1)?;
    assert_eq!([edges.row(0), edges.row(3), edges.row(6 + 2), edges.row(12)], [&[1, 6][..], &[8, 9], &[2, 3], &[]]);
    assert!(weights[1] > weights[0]);
    assert!(weights.chunks(2).all(|two| (two[0] + two[1] - 1.0).abs() < 1e-6));
    Ok(())
}
