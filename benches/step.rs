//! Times a training step and the ranking of all users, as `torch_baseline.py` does, and prints one line of JSON.
//!
//!     cargo bench --bench step -- DATA --preset paper --batch 16384

mod common;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use mgcf_engine::backend::{Backend, Device, Lists, TopK};
use mgcf_engine::config::{Config, Settings};
use mgcf_engine::data::Csr;
use mgcf_engine::nn::Step;
use mgcf_engine::nn::weight_rows;
use mgcf_engine::random;
use mgcf_engine::score::resident::{catalogue, in_range, measure};
use mgcf_engine::train::Order;

use common::{Args, median, median_seconds};

#[derive(Parser)]
struct StepArgs {
    /// Write the training pairs here, as adjacency lists of indices, for the baseline to read
    #[arg(long)]
    write_pairs: Option<PathBuf>,
    /// Time ranking on the vectors of this many epochs of the `auto` preset; 0 keeps those of the timed steps
    #[arg(long, default_value_t = 0)]
    rank_after: usize,
    /// Time nothing but the step
    #[arg(long)]
    only_step: bool,
    #[command(flatten)]
    common: Args,
}

fn main() -> Result<()> {
    let StepArgs { write_pairs, rank_after, only_step, common: args } = StepArgs::parse();
    if let Some(path) = write_pairs {
        let pairs = args.load()?.train;
        let line = |user| pairs.row(user).iter().fold(user.to_string(), |line, item| line + &format!(" {item}")) + "\n";
        std::fs::write(path, (0..pairs.rows()).map(line).collect::<String>())?;
    }
    let rank_after = (!only_step).then_some(rank_after);
    let (device, _) = Device::choose(args.hardware.device, 0)?;
    args.hardware.pool()?.install(|| match &device {
        Device::Cpu(cpu) => run(cpu, &device, &args, rank_after),
        Device::Cuda(cuda) => run(cuda, &device, &args, rank_after),
    })
}

fn run<B: Backend>(backend: &B, device: &Device, args: &Args, rank_after: Option<usize>) -> Result<()> {
    let began = Instant::now();
    let data = args.load()?;
    let config = args.settings.resolve(&data)?;
    let (_, pairs) = Order::of(&data.train);
    let mut step = started(backend, &config, &pairs)?;
    let prepare = began.elapsed().as_secs_f64();

    let start = backend.read(&step.state.embeddings.values)?.into_owned();
    let step_seconds = median_seconds(backend, args.runs, || step.run(backend))?;
    let table = backend.read(&step.state.embeddings.values)?;
    ensure!(in_range(&table) && *table != start, "the timed steps did not train the table");
    drop(table);
    let mut result = serde_json::json!({"device": device.name(), "batch": config.optimizer.batch, "prepare_s": prepare, "step_ms": 1e3 * step_seconds});
    let Some(rank_after) = rank_after else {
        println!("{result}");
        return Ok(());
    };

    let forward_seconds = match config.layers() {
        0 => 0.0,
        layers => median_seconds(backend, args.runs, || step.propagate(backend))? / layers as f64,
    };
    if rank_after > 0 {
        // Barely trained vectors differ far more in length, which lets most users stop early.
        let fast = Settings { dim: Some(config.dim()), layers: Some(config.layers()), ..Settings::default() }
            .resolve(&data)?;
        step = started(backend, &fast, &pairs)?;
        backend.repeat(rank_after * step.steps_per_epoch, || step.run(backend), |_| true)?;
        backend.read(&step.state.clock)?;
    }
    let (seen, mut hits) = (Lists::upload(backend, &pairs)?, backend.zeros(pairs.rows() * config.k)?);
    let mut rankings = Vec::new();
    for _ in 0..4 {
        let began = Instant::now();
        rank_all(backend, &mut step, TopK { excluded: &seen, k: config.k, hits: &mut hits })?;
        rankings.push(began.elapsed().as_secs_f64());
    }
    ensure!(backend.read(&hits)?.iter().any(|hit| !hit.is_empty()), "the lists are empty");
    (result["spmm_ms"], result["rank_all_s"]) = ((1e3 * forward_seconds).into(), median(&mut rankings[1..]).into());
    println!("{result}");
    Ok(())
}

/// A step with random values.
fn started<B: Backend>(backend: &B, config: &Config, pairs: &Csr) -> Result<Step<B>> {
    let mut step = Step::new(backend, config, pairs)?;
    let (stride, bound) = (config.layout().stride(), (6.0 / (pairs.columns() + config.dim()) as f32).sqrt());
    let value =
        |at: usize| if at % stride < config.dim() { bound * (2.0 * random::unit(1, at as u32) - 1.0) } else { 0.0 };
    backend.fill(&mut step.state.embeddings.values, (0..step.state.embeddings.len).map(value))?;
    for row in weight_rows(config) {
        let values = (0..config.dim())
            .map(|n| (3.0 / config.dim() as f32).sqrt() * (2.0 * random::unit(2, (row.at + n) as u32) - 1.0));
        backend.write(&mut step.state.weights.values, row.at, &values.collect::<Vec<_>>())?;
    }
    step.reload(backend)?;
    step.begin_epoch(backend)?;
    Ok(step)
}

/// From the table to every user's top K. As in the baseline, the seen items and the lists stay on the device.
fn rank_all<B: Backend>(backend: &B, step: &mut Step<B>, lists: TopK<'_, B>) -> Result<()> {
    step.propagate(backend)?;
    let (layers, nodes) = (step.layers(), (0..step.state.graph.nodes() as u32).collect::<Vec<_>>());
    let (users, items) = nodes.split_at(step.state.graph.users);
    let vectors = |nodes: &[u32]| measure(backend, layers.pool(backend, nodes)?, nodes.len(), layers.width());
    let items = catalogue(backend, &vectors(items)?, (0..items.len() as u32).map(|item| (item, item)))?;
    backend.top_k(&vectors(users)?, &items, lists)?;
    // Reading anything waits for the device.
    backend.read(&items.bounds).map(drop)
}
