//! Models to serve, a folder to call the binary in, and ranking by brute force.

use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::Result;
use mgcf_engine::backend::{Device, DeviceChoice};
use mgcf_engine::config::Settings;
use mgcf_engine::data::{Dataset, Split, Synth};
use mgcf_engine::model::Model;
use mgcf_engine::serve::List;
use mgcf_engine::train::{Hardware, Trained, Trainer};
use serde_json::Value;
use tempfile::TempDir;

/// A version 1 file, trained on generated pairs: 81 users and 71 items, of which five users (the last is
/// `newcomer`) and the item `unreleased` have only test pairs. Later releases must go on reading these very bytes.
pub const FIXTURE: &[u8] = include_bytes!("../fixtures/model-v1.safetensors");
pub const CPU: Hardware = Hardware { device: DeviceChoice::Cpu, threads: Some(2) };

pub fn fixture() -> Model {
    Model::load(Desk::new().path("run")).unwrap()
}

pub fn cpu() -> Device {
    Device::choose(DeviceChoice::Cpu, 0).unwrap().0
}

/// A few epochs on generated pairs, without a second stage unless it is asked for.
pub fn train(split: &str, settings: Settings) -> Trained {
    let pairs = Synth { users: 120, items: 90, pairs: 1500, seed: 2 }.generate().unwrap();
    let pairs = pairs.pairs().map(|(user, item)| (format!("u{user}"), format!("i{item}")));
    let data = Dataset::from_pairs(pairs, &Split { shares: split.parse().unwrap(), ..Split::default() }).unwrap();
    let settings = Settings {
        dim: Some(8),
        blend: settings.blend.or(Some(false)),
        epochs: settings.epochs.or(Some(4)),
        ..settings
    };
    Trainer::new(data, &settings, CPU).unwrap().train().unwrap()
}

/// A temporary folder whose `run` holds the fixture.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(desk.path("run")).unwrap();
        desk.put("run/model.safetensors", FIXTURE);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mgcf-engine"));
        command.current_dir(self.0.path()).args(line.split(' '));
        command
    }

    /// Standard output and standard error of a call that must exit with `status`.
    #[track_caller]
    pub fn call(&self, line: &str, status: i32) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(line).output().unwrap();
        let [out, notes] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "{line}: {notes}");
        (out, notes)
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, status: i32, needle: &str) {
        let (out, notes) = self.call(line, status);
        assert!(out.is_empty() && notes.contains(needle), "{line}: {out}{notes}");
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn row(model: &Model, matrix: &[f32], index: u32) -> Vec<f64> {
    matrix.chunks(model.config.dim()).nth(index as usize).unwrap().iter().map(|&value| value.into()).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The best `k` of the items with a training pair that `score` gives a score.
pub fn brute_force(model: &Model, k: usize, score: impl Fn(u32) -> Option<f64>) -> Vec<(u32, f64)> {
    let items = model.trained_pairs().occupied_columns().into_iter();
    let mut scored: Vec<_> = items.filter_map(|item| Some((item, score(item)?))).collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored.truncate(k);
    scored
}

/// Scores are below one here, and are sums of a dozen f32 products, so they are within 1e-6.
#[track_caller]
pub fn assert_list(list: &List<'_>, expected: &[(u32, f64)]) {
    let items: Vec<_> = list.hits.iter().map(|hit| hit.item()).collect();
    assert_eq!(items, expected.iter().map(|&(item, _)| item).collect::<Vec<_>>(), "for {:?}", list.id);
    for (hit, (_, score)) in list.hits.iter().zip(expected) {
        assert!((f64::from(hit.score()) - score).abs() < 1e-6, "{} is not {score}", hit.score());
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, needle: &str) {
    let message = format!("{:#}", result.err().expect(needle));
    assert!(message.contains(needle), "{message:?} lacks {needle:?}");
}

/// The embeddings, to change.
pub fn learned(model: &mut Model) -> &mut mgcf_engine::score::Embeddings {
    std::sync::Arc::make_mut(&mut model.embeddings)
}

pub fn json(desk: &Desk, line: &str) -> Value {
    serde_json::from_str(&desk.call(line, 0).0).unwrap()
}

pub fn recall(scores: &Value) -> f64 {
    scores["recall@20"].as_f64().unwrap()
}

/// The items of the first list that a command gives.
pub fn listed(desk: &Desk, line: &str) -> Vec<String> {
    serde_json::from_value(json_lines(&desk.call(line, 0).0)[0]["items"].clone()).unwrap()
}
