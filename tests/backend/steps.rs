//! Whole steps.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Layout, Precision};
use mgcf_engine::cli::Flags;
use mgcf_engine::config::{Config, Settings};
use mgcf_engine::data::{Csr, Source};
use mgcf_engine::nn::Step;

use crate::graphs::skewed;
use crate::support::reference::{self, Matrix, Sample, Weights};
use crate::support::scene::{Shape, inject, padded, random_matrix, random_samples, unpadded};
use crate::support::{assert_close, widened};

const WEIGHTS: Weights = Weights { l2: 0.05, rince: 0.1, temperature: 0.6, q: 0.3, lambda: 0.2 };

pub fn config(shape: Shape, weights: Weights) -> Result<Config> {
    let settings = Settings {
        dim: Some(shape.layout.dim),
        precision: Some(shape.layout.precision),
        layers: Some(shape.layers),
        batch: Some(shape.batch),
        candidates: Some(shape.candidates),
        lr: Some(0.01),
        l2: Some(weights.l2),
        rince_weight: Some(weights.rince),
        temperature: Some(weights.temperature),
        q: Some(weights.q),
        lambda: Some(weights.lambda),
        ..Settings::default()
    };
    resolved(&settings)
}

/// The settings of some flags, which are separated by spaces.
pub fn config_of(flags: &str) -> Result<Config> {
    let command = <Flags<Settings> as clap::Args>::augment_args(clap::Command::new("test").no_binary_name(true));
    resolved(
        &<Flags<Settings> as clap::FromArgMatches>::from_arg_matches(&command.try_get_matches_from(flags.split(' '))?)?
            .0,
    )
}

fn resolved(settings: &Settings) -> Result<Config> {
    static DATA: std::sync::LazyLock<mgcf_engine::data::Dataset> =
        std::sync::LazyLock::new(|| Source::new("demo").load().unwrap());
    settings.resolve(&DATA)
}

pub fn start<B: Backend>(backend: &B, config: &Config, pairs: &Csr, table: &Matrix) -> Result<Step<B>> {
    let mut step = Step::new(backend, config, pairs)?;
    backend.write(&mut step.state.embeddings.values, 0, &padded(table, config.layout().stride()))?;
    step.reload(backend)?;
    Ok(step)
}

/// The table's gradient for the step's batch, which leaves the table and the clock as they were.
pub fn gradient<B: Backend>(backend: &B, step: &mut Step<B>) -> Result<Vec<f64>> {
    let (clock, mut gradient) = (backend.read(&step.state.clock)?[0], backend.zeros(step.state.embeddings.len)?);
    step.learn(backend, Some(&mut gradient))?;
    backend.write(&mut step.state.clock, 0, &[clock])?;
    Ok(unpadded(&backend.read(&gradient)?, step.layers().layout().dim).concat())
}

fn shape(dim: usize, layers: usize, candidates: usize, precision: Precision) -> Shape {
    Shape { layout: Layout { dim, precision }, layers, batch: 9, candidates }
}

fn mean_loss(graph: &[Vec<usize>], table: &Matrix, depth: usize, samples: &[Sample]) -> f64 {
    let next = |below: &Matrix| Some(reference::product(graph, below, std::iter::repeat(1.0)));
    let layers: Vec<_> = std::iter::successors(Some(table.clone()), next).take(depth).collect();
    let loss = |sample| {
        let [bpr, l2, rince] =
            reference::losses(&layers, sample, &reference::winners(&layers, sample), WEIGHTS, |_, _, _| ());
        bpr + l2 + WEIGHTS.rince * rince
    };
    samples.iter().map(loss).sum::<f64>() / samples.len() as f64
}

pub fn the_whole_gradient_passes_finite_differences(backend: &impl Backend) -> Result<()> {
    let pairs = skewed(12, 11, 7);
    let graph = reference::neighbours(&pairs);
    for (dim, layers, candidates) in [(2, 0, 1), (3, 1, 4), (5, 2, 18), (4, 3, 5), (3, 8, 2)] {
        let shape = shape(dim, layers, candidates, Precision::F32);
        let (table, samples) = (random_matrix(8, graph.len(), dim), random_samples(&pairs, shape));
        let mut step = start(backend, &config(shape, WEIGHTS)?, &pairs, &table)?;
        inject(backend, &mut step.batch, &samples, pairs.rows())?;
        let slope = |at: usize| {
            let [above, below] = [1e-6, -1e-6].map(|change| {
                let mut moved = table.clone();
                moved[at / dim][at % dim] += change;
                mean_loss(&graph, &moved, layers + 1, &samples)
            });
            (above - below) / 2e-6
        };
        let expected: Vec<f64> = (0..graph.len() * dim).map(slope).collect();
        // The differences are good to about 1e-9; the rest is f32.
        assert_close(&format!("{shape:?}"), &gradient(backend, &mut step)?, &expected, 2e-5);
    }
    Ok(())
}

pub fn mixed_precision_stays_near_f32(backend: &impl Backend) -> Result<()> {
    let pairs = skewed(40, 50, 7);
    for (dim, layers) in [(64, 3), (200, 1)] {
        let [mixed, exact] = [Precision::Mixed, Precision::F32].map(|precision| {
            // With one candidate, rounding cannot change a winner.
            let mut step = start(
                backend,
                &config(shape(dim, layers, 1, precision), WEIGHTS)?,
                &pairs,
                &random_matrix(8, 90, dim),
            )?;
            step.sample(backend)?;
            gradient(backend, &mut step)
        });
        // A few roundings to 8 bits.
        assert_close("the gradient", &mixed?, &exact?, 3.0 / 256.0);
    }
    Ok(())
}

pub fn an_epoch_visits_each_pair_once(backend: &impl Backend) -> Result<()> {
    let pairs = Csr::from_pairs(9, 6, (0..27).map(|n| (n / 3, n % 5)));
    let mut step =
        start(backend, &config(shape(2, 1, 2, Precision::Mixed), WEIGHTS)?, &pairs, &random_matrix(8, 15, 2))?;
    let mut epochs = [Vec::new(), Vec::new()];
    for drawn in &mut epochs {
        for _ in 0..step.steps_per_epoch {
            step.run(backend)?;
            drawn.extend(backend.read(&step.batch.pairs)?.iter().map(|&[user, item]| (user, item)));
        }
    }
    assert_ne!(epochs[0], epochs[1]);
    for mut drawn in epochs {
        drawn.sort_unstable();
        assert!(drawn.into_iter().eq(pairs.pairs()));
    }
    Ok(())
}

pub fn replayed_steps_equal_plain_ones_bit_for_bit(backend: &impl Backend) -> Result<()> {
    let (pairs, table) = (skewed(600, 90, 7), random_matrix(8, 690, 64));
    let config = config(Shape { batch: 200, ..shape(64, 2, 9, Precision::Mixed) }, WEIGHTS)?;
    let (mut plain, mut replayed) =
        (start(backend, &config, &pairs, &table)?, start(backend, &config, &pairs, &table)?);
    (0..3).try_for_each(|_| plain.run(backend))?;
    assert_eq!(backend.repeat(3, || replayed.run(backend), |_| true)?, 3);
    let values = backend.read(&plain.state.embeddings.values)?;
    assert_ne!(widened(&values), table.concat());
    assert!(values == backend.read(&replayed.state.embeddings.values)?);
    assert_eq!(backend.read(&plain.state.clock)?, backend.read(&replayed.state.clock)?);
    Ok(())
}
