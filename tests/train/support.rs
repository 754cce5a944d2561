//! Running the binary in a scratch folder.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use mgcf_engine::data::Synth;
use mgcf_engine::model::Model;
use serde_json::Value;

/// A temporary working directory.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With generated pairs in `log.csv`.
    pub fn with_log(users: usize, items: usize, pairs: usize) -> Self {
        let scratch = Self::new();
        let matrix = Synth { users, items, pairs, seed: 1 }.generate().unwrap();
        scratch.write("log.csv", &matrix.pairs().map(|(user, item)| format!("{user},{item}\n")).collect::<String>());
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn model(&self, run: &str) -> Model {
        Model::load(self.path(run)).unwrap()
    }

    /// The binary, with arguments that are separated by spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(binary());
        command.current_dir(self.0.path()).args(args.split_whitespace());
        command
    }

    /// The summary of a `train` that must succeed.
    #[track_caller]
    pub fn train(&self, args: &str) -> Value {
        summary(&mut self.command(&format!("train {args} --json")))
    }

    /// Checks that a command fails with this status and says `cause`.
    #[track_caller]
    pub fn refuses(&self, args: &str, status: i32, cause: &str) {
        fails(&mut self.command(args), status, cause);
    }
}

/// Prebuilt tests are told where the binary is.
pub fn binary() -> PathBuf {
    std::env::var_os("MGCF_ENGINE").map_or(env!("CARGO_BIN_EXE_mgcf-engine").into(), PathBuf::from)
}

pub fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
pub fn summary(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
pub fn fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    assert!(
        output.status.code() == Some(status) && errors(&output).contains(cause),
        "{}: {}",
        output.status,
        errors(&output)
    );
    assert!(output.stdout.is_empty());
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// One field of each of a summary's epochs.
pub fn curve(summary: &Value, field: &str) -> Vec<Value> {
    summary["epochs"].as_array().unwrap().iter().map(|epoch| epoch[field].clone()).collect()
}

/// Starts a run, and waits until it prints a line that starts with `words`.
pub fn start(scratch: &Scratch, args: &str, words: &str) -> Child {
    let mut child = scratch.command(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(child.stderr.take().unwrap()).lines().any(|line| line.unwrap().starts_with(words)));
    child
}

#[cfg(unix)]
pub fn feature(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}
