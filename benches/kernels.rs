//! Checks each kernel against the f64 reference, and then times it beside the device's measured ceilings.
//!
//!     cargo bench --bench kernels -- DATA --preset paper --device cuda
//!
//! A kernel's bytes are the least that it must move: each row that it gathers, and each array once.

mod common;
#[path = "../tests/support/mod.rs"]
mod support;

use anyhow::Result;
use clap::Parser;
use mgcf_engine::backend::{Backend, Device, Form};
use mgcf_engine::config::Rince;
use mgcf_engine::train::Order;

use common::{Args, median_seconds};
use support::checks::{self, Checked, Product};
use support::reference::{Weights, pooled};
use support::scene::{Scene, Shape, padded};

fn main() -> Result<()> {
    let args = Args::parse();
    let (device, _) = Device::choose(args.hardware.device, 0)?;
    println!("{} ({})", device.kind(), device.name());
    args.hardware.pool()?.install(|| match &device {
        Device::Cpu(cpu) => run(cpu, &args),
        Device::Cuda(cuda) => run(cuda, &args),
    })
}

/// The bytes a second that the device reads from a buffer of this size, in order.
fn ceiling<B: Backend>(backend: &B, bytes: usize, runs: usize) -> Result<f64> {
    let passes = (1usize << 29).div_ceil(bytes);
    let (words, mut sum) = (backend.upload(&vec![1u32; bytes / 1024 * 256])?, backend.zeros(1)?);
    backend.sweep(&words, passes, &mut sum)?;
    assert_eq!(backend.read(&sum)?[0] as usize, passes * (bytes / 1024 * 256));
    Ok((passes * bytes) as f64 / median_seconds(backend, runs, || backend.sweep(&words, passes, &mut sum))?)
}

fn run<B: Backend>(backend: &B, args: &Args) -> Result<()> {
    let data = args.load()?;
    let (config, (_, pairs)) = (args.settings.resolve(&data)?, Order::of(&data.train));
    let shape = Shape {
        layout: config.layout(),
        layers: config.layers(),
        batch: config.optimizer.batch,
        candidates: config.negatives.candidates(),
    };
    let scene = Scene::new(backend, &pairs, shape)?;
    let (users, items, edges) = (pairs.rows(), pairs.columns(), 2 * pairs.len());
    let (nodes, row, floats) = (users + items, 4 * shape.layout.words(), 4 * shape.layout.stride());
    let (batch, depth, candidates) = (shape.batch, shape.layers + 1, shape.batch * shape.candidates);

    println!("{:<34}{:>10}{:>10}{:>10}", "Ceiling", "", "MB", "GB/s");
    let mut ceilings = Vec::new();
    for (name, bytes) in
        [("reading in a core's cache", 1 << 19), ("reading one layer", nodes * row), ("reading memory", 1 << 29)]
    {
        ceilings.push(ceiling(backend, bytes, args.runs.min(9))?);
        println!("{name:<34}{:>10}{:>10.1}{:>10.0}", "", bytes as f64 / 1e6, ceilings[ceilings.len() - 1] / 1e9);
    }
    println!("\n{:<34}{:>10}{:>10}{:>10}{:>22}", "Kernel", "ms", "MB", "GB/s", "of reading one layer");
    let time = |name: &str, bytes: usize, checked: Checked<'_>| -> Result<()> {
        let seconds = median_seconds(backend, args.runs, checked?)?;
        let rate = bytes as f64 / seconds;
        let share = 100.0 * rate / ceilings[1];
        println!("{name:<34}{:>10.4}{:>10.1}{:>10.0}{share:>21.0}%", 1e3 * seconds, bytes as f64 / 1e6, rate / 1e9);
        Ok(())
    };

    let mut active: Vec<usize> = scene.samples.iter().map(|sample| sample.user).collect();
    active.sort_unstable();
    active.dedup();
    let needed = pairs.len() + active.iter().map(|&user| pairs.row(user).len()).sum::<usize>();
    let (product, addend) = (edges * (row + 4) + nodes * (row + 8), 4 * batch * (row + 8) + items * row + 4 * nodes);
    for form in Product::ALL {
        let bytes = match form {
            Product::Forward => product,
            Product::LastForward => needed * (row + 4) + (items + active.len()) * row,
            Product::Weighted => product - (edges - needed) * row + 4 * edges,
            Product::Seed => addend + nodes * row,
            Product::FirstBackward => product - (edges - needed) * row + addend,
            Product::Lazy => product + addend + 2 * nodes * row,
            Product::Gradient => product + addend + nodes * (floats - row),
            Product::Adam => product + addend + 6 * nodes * floats,
        };
        time(&format!("propagate: {form:?}"), bytes, checks::propagate(&scene, form))?;
    }
    let Rince { weight: rince, temperature, q, lambda } =
        config.rince().unwrap_or(Rince { weight: 0.0, temperature: 0.5, q: 0.5, lambda: 0.025 });
    let weights = Weights { l2: config.l2, rince, temperature, q, lambda };
    let contrasted = if weights.rince > 0.0 { candidates * (row + 8) } else { 0 };
    time(
        "sample",
        4 * (candidates + batch * (depth + 4)),
        checks::sample(
            &scene,
            config.optimizer.draw,
            config.negatives.is_mixed(),
            config.negatives.window().map_or(u32::MAX, |window| window as u32),
        ),
    )?;
    time("select", (candidates + batch) * depth * row + 8 * candidates, checks::select(&scene))?;
    time("loss", batch * ((3 * depth + 7) * row + 32 * depth) + contrasted, checks::loss(&scene, weights))?;
    time("group: candidates", 20 * candidates + 4 * items, checks::group(backend, items, candidates))?;
    time(
        "group: layers",
        80 * batch * depth + 4 * depth * nodes,
        checks::group(backend, depth * nodes, 4 * batch * depth),
    )?;
    time("normalize", items * (depth + 1) * row, checks::normalize(&scene))?;
    time("normalize_backward", candidates * (row + 8) + 2 * items * row, checks::normalize_backward(&scene))?;
    time("adam and tick", 7 * nodes * floats, checks::adam(backend, nodes * floats / 128, batch))?;
    time("scale", nodes * (floats + row), checks::scale(&scene))?;
    time("pool", nodes * (depth * row + floats), checks::pool(&scene))?;

    time("dropout", 2 * nodes * row, checks::dropout(&scene))?;
    let multiply = |name: &str, products: usize, checked: Checked<'_>| -> Result<()> {
        let seconds = median_seconds(backend, args.runs.min(5), checked?)?;
        println!(
            "{name:<34}{:>10.4}{:>20.0} GFLOP/s",
            1e3 * seconds,
            2e-9 * (products * shape.layout.dim) as f64 / seconds
        );
        Ok(())
    };
    multiply("dense", 2 * nodes * shape.layout.dim, checks::dense(&scene, Form::Gated))?;
    multiply("dense_backward", 4 * nodes * shape.layout.dim, checks::dense_backward(&scene, Form::Gated))?;
    multiply("contrast, in groups of 512", 3 * batch * 512.min(batch), checks::contrast(&scene, 512, None))?;

    let (dim, all) = (shape.layout.dim, (0..items as u32).collect::<Vec<_>>());
    // Random vectors of one length let no query stop early, so this is the slowest case.
    let vectors = padded(&(0..nodes).map(|node| pooled(&scene.layers, node)).collect::<Vec<_>>(), dim);
    let (queries, catalogue) = vectors.split_at(users * dim);
    multiply("top_k", users * items, checks::top_k(backend, (queries, catalogue, dim), (&pairs, &all, config.k)))
}
