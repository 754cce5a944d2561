//! What the engine's benchmarks share: their flags, and a way to time work on either device.

use std::time::Instant;

use anyhow::Result;
use mgcf_engine::backend::Backend;
use mgcf_engine::cli::Flags;
use mgcf_engine::config::Settings;
use mgcf_engine::data::{Csr, Dataset, Source, Split, Synth};
use mgcf_engine::train::Hardware;

#[derive(clap::Parser)]
#[group(skip)]
pub struct Args {
    /// Data as `train` takes it [default: generated, of Yelp2018's shape]
    pub data: Option<std::path::PathBuf>,
    /// Timed runs of each piece of work
    #[arg(long, default_value_t = 30)]
    pub runs: usize,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    pub settings: Flags<Settings>,
    #[command(flatten)]
    pub hardware: Flags<Hardware>,
}

impl Args {
    /// The data, with nothing held out for validation.
    pub fn load(&self) -> Result<Dataset> {
        if let Some(path) = &self.data {
            return Source { no_valid: true, ..Source::new(path) }.load();
        }
        let pairs: Csr = Synth { users: 31_668, items: 38_048, pairs: 1_237_259, seed: 0 }.generate()?;
        let ids = pairs.pairs().map(|(user, item)| (user.to_string(), item.to_string()));
        Dataset::from_pairs(ids, &Split { shares: "1:0:0".parse().map_err(anyhow::Error::msg)?, ..Split::default() })
    }
}

/// The median seconds of one run of `work`, after a warm-up. The CPU reports after every run, and a GPU after a
/// queue of replays, so neither recording nor waiting is timed.
pub fn median_seconds<B: Backend>(backend: &B, runs: usize, work: impl FnMut() -> Result<()>) -> Result<f64> {
    let (mut last, mut times) = ((0, Instant::now()), Vec::new());
    backend.repeat(usize::MAX, work, |done| {
        times.push(last.1.elapsed().as_secs_f64() / (done - last.0) as f64);
        last = (done, Instant::now());
        times.len() <= runs
    })?;
    Ok(median(&mut times[1..]))
}

pub fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
