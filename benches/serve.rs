//! Times `recommend` as whole processes, beside ranking alone in this one. Each figure is a median.
//!
//! `cargo bench --bench serve -- [RUN | USERS]`: a trained run, or a model with this many users, generated data
//! and random vectors. The default has Yelp2018's shape.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use mgcf_engine::backend::{Device, DeviceChoice};
use mgcf_engine::config::Settings;
use mgcf_engine::data::{Csr, Dataset, Ids, Report, Synth};
use mgcf_engine::metrics::EvalSet;
use mgcf_engine::model::Model;
use mgcf_engine::random::unit;
use mgcf_engine::score::{Embeddings, FlatIndex, gather};

const K: usize = 20;
/// The users who get long lists.
const FEW: usize = 200;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let given = std::env::args().skip(1).find(|argument| argument != "--bench").unwrap_or("31668".into());
    let run = match given.parse() {
        Ok(users) => generate(users, folder.path())?,
        Err(_) => PathBuf::from(given),
    };
    let model = Model::load_to_serve(&run)?;
    let (users, few) = (model.trained_pairs().occupied_rows(), folder.path().join("users.txt"));
    let ids: Vec<_> = users.iter().take(FEW).map(|&user| model.users.get(user)).collect();
    std::fs::write(&few, bstr::join("\n", &ids))?;
    let rounds = if users.len() > 200_000 { 1 } else { 5 };
    println!("{} users, {} items, {} threads", users.len(), model.items.len(), rayon::current_num_threads());

    let one = median(11, || recommend(&run, &["--user", std::str::from_utf8(ids[0])?], None))?;
    println!("{:<34}{one:>8.3} s", "--user");
    let mut hits = 0;
    let alone = median(rounds, || rank_all(&model, &users).map(|count| hits = count))?;
    println!("{:<34}{alone:>8.3} s", "ranking all users alone");
    for (name, lines) in [("all.tsv", hits + 1), ("all.csv", hits + 1), ("all.jsonl", users.len())] {
        let out = folder.path().join(name);
        let seconds = median(rounds, || recommend(&run, &["--all"], Some(&out)))?;
        let found = memchr::memchr_iter(b'\n', &std::fs::read(&out)?).count();
        ensure!(found == lines, "{name} has {found} lines, not {lines}");
        println!("{:<34}{seconds:>8.3} s  {:.2} x ranking", format!("--all --out {name}"), seconds / alone);
        std::fs::remove_file(out)?;
    }
    for k in ["1000", "1000000"] {
        let seconds = median(1, || recommend(&run, &["--users", &few.to_string_lossy(), "-k", k], None))?;
        println!("{:<34}{seconds:>8.3} s", format!("{} users, -k {k}", ids.len()));
    }
    Ok(())
}

fn median(rounds: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[rounds / 2].as_secs_f64())
}

fn recommend(run: &Path, flags: &[&str], out: Option<&Path>) -> Result<()> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mgcf-engine"));
    command.arg("recommend").arg(run).args(flags).args(["--device", "cpu"]).stdout(Stdio::null());
    let output = command.args(out.into_iter().flat_map(|out| ["--out".as_ref(), out])).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Ranks for all users, and counts the hits.
fn rank_all(model: &Model, users: &[u32]) -> Result<usize> {
    let (dim, cpu) = (model.config.dim(), Device::choose(DeviceChoice::Cpu, 0)?.0);
    let ranker = FlatIndex::new(&cpu, &model.embeddings.items, dim, &model.trained_pairs().occupied_columns())?;
    let block = |users: &[u32]| {
        let known = Csr::united_rows(&[&model.train, &model.valid, &model.test], users);
        let hits = ranker.top_k(&gather(&model.embeddings.users, dim, users), &known, K)?;
        Ok(hits.iter().filter(|hit| !hit.is_empty()).count())
    };
    users.chunks(EvalSet::block(K)).map(block).sum()
}

fn generate(users: usize, folder: &Path) -> Result<PathBuf> {
    let items = 38_048;
    let train = Synth { users, items, pairs: 40 * users, seed: 1 }.generate()?;
    let (none, numbers) = (Csr::empty(users, items), |count: usize| (0..count).map(|n| n.to_string()).collect::<Ids>());
    let (valid, test, report) = (none.clone(), none, Report::default());
    let data = Dataset {
        users: numbers(users),
        items: numbers(items),
        train,
        valid,
        test,
        seen: Default::default(),
        evidence: Default::default(),
        report,
    };
    let config = Settings::default().resolve(&data)?;
    let random = |key, rows: usize| (0..rows * config.dim()).map(|at| unit(key, at as u32) - 0.5).collect();
    let model = Model {
        blend: None,
        evidence: Default::default(),
        tables: Default::default(),
        epochs: 1,
        embeddings: Embeddings {
            ego: random(1, users + items),
            weights: Vec::new(),
            users: random(2, users),
            items: random(3, items),
            history: random(4, items),
        }
        .into(),
        config,
        users: data.users,
        items: data.items,
        train: data.train,
        valid: data.valid,
        test: data.test,
        seen: data.seen,
        inherited: Default::default(),
    };
    let path = folder.join("model.safetensors");
    model.save(&path).map(|()| path)
}
