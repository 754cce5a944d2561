//! One file per command. Results go to standard output, and progress to standard error.

mod compare;
mod data_args;
mod devices;
mod evaluate;
mod export;
mod inspect;
mod interrupt;
mod progress;
mod recommend;
mod serving;
mod similar;
mod split;
mod study;
mod sweep;
mod synth;
mod train;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use mgcf_engine::data::Source;
use mgcf_engine::study::Refused;
use mgcf_engine::train::Interrupted;

/// Trains graph recommenders, and recommends with them.
#[derive(Parser)]
#[command(name = "mgcf-engine", version, max_term_width = 110)]
enum Command {
    /// Train a model, stopping on validation, and score it on test
    Train(Box<train::Args>),
    /// Score a model on held-out pairs, beside the most popular items
    Evaluate(evaluate::Args),
    /// List the best items for users, or for a history of items
    Recommend(recommend::Args),
    /// List the items nearest to an item, by cosine
    Similar(similar::Args),
    /// Write the user and item vectors as .npy files, with their ids
    Export(export::Args),
    /// Show how data is read, what it holds, and the settings that `auto` would choose
    Inspect(inspect::Args),
    /// Write the train, validation and test parts as files
    Split(split::Args),
    /// Generate interactions with structure that a model can learn
    Synth(synth::Args),
    /// Train several models over several seeds on one split, and write a table of their test scores
    Compare(Box<compare::Args>),
    /// Train one model over a grid of settings, and choose among them on validation
    Sweep(Box<sweep::Args>),
    /// List the CPU and the GPUs
    Devices,
}

/// A wrong call that only a command can recognise. It exits with 2, as clap's own errors do.
#[derive(Debug)]
struct WrongCall(String);

impl std::fmt::Display for WrongCall {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Writes a line of progress. Work goes on if nobody is reading.
fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// `runs/DATA-WHAT`.
fn default_folder(source: &Source, what: &str) -> PathBuf {
    let data = source.data.file_prefix().unwrap_or("data".as_ref()).display();
    Path::new("runs").join(format!("{data}-{what}"))
}

pub fn main() -> ExitCode {
    let matches = Command::command().mut_subcommand("train", train::resume_stands_alone).get_matches();
    let result = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Train(args) => train::run(*args),
        Command::Evaluate(args) => evaluate::run(args),
        Command::Recommend(args) => recommend::run(args),
        Command::Similar(args) => similar::run(args),
        Command::Export(args) => export::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Split(args) => split::run(args),
        Command::Synth(args) => synth::run(args),
        Command::Compare(args) => compare::run(*args),
        Command::Sweep(args) => sweep::run(*args),
        Command::Devices => devices::run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    note(format_args!("error: {error:#}"));
    ExitCode::from(match () {
        () if error.is::<WrongCall>() || error.is::<Refused>() => 2,
        () if error.is::<Interrupted>() => interrupt::STATUS,
        () => 1,
    })
}
