//! One file per command. Results go to standard output, and progress to standard error.

mod compare;
mod data_args;
mod devices;
mod evaluate;
mod export;
mod flags;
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
mod update;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use clap::{CommandFactory, FromArgMatches, Parser};
pub use flags::Flags;
pub use progress::Progress;

use crate::data::spelling::printable_lines;
use crate::error::{Interrupted, Invalid, as_flags};

/// Trains graph recommenders, and recommends with them.
#[derive(Parser)]
#[command(name = "mgcf-engine", version, max_term_width = 110)]
enum Command {
    /// Train a model, stopping on validation, and score it on test
    Train(Box<train::Args>),
    /// Add new rows to a model, and train it briefly
    Update(update::Args),
    /// Score a model on held-out pairs, beside the most popular items
    Evaluate(evaluate::Args),
    /// List the best items for users, or for a history of items
    Recommend(recommend::Args),
    /// List the items nearest to an item, by cosine
    Similar(similar::Args),
    /// Write the user and item embeddings as .npy files, with their ids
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

/// Lists the settings that shape the run, and not the model, under a heading of their own.
fn group_run_flags(command: clap::Command) -> clap::Command {
    let of_run = ["epochs", "patience", "eval_every", "k", "seed", "refit", "forget"];
    command.mut_args(|flag| match flag.get_help_heading() {
        Some("Model") if of_run.contains(&flag.get_id().as_str()) => flag.help_heading("Run"),
        _ => flag,
    })
}

/// Standard output. On a terminal, no text from the data or a file's name can act as a control code.
fn stdout() -> Box<dyn Write> {
    struct Terminal;
    impl Write for Terminal {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            io::stdout().write_all(printable_lines(bytes).as_bytes()).map(|()| bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            io::stdout().flush()
        }
    }
    if io::stdout().is_terminal() { Box::new(Terminal) } else { Box::new(io::stdout().lock()) }
}

/// A path, for a line of results.
fn shown(path: &std::path::Path) -> String {
    crate::data::spelling::printable(path.as_os_str().as_encoded_bytes())
}

/// Writes a line of progress. Work goes on if nobody is reading.
fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable_lines(line.to_string().as_bytes()));
}

/// Runs the command with these arguments, of which the first is its own name, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    // The reader turns the Parquet library's panics on a damaged file into errors.
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !crate::data::is_decoding() {
            usual(panic)
        }
    }));
    let command = Command::command().mut_subcommand("train", train::resume_stands_alone);
    let matches = command.mut_subcommands(group_run_flags).get_matches_from(args);
    let result = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Train(args) => train::run(*args),
        Command::Update(args) => update::run(args),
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
    let Err(error) = result else { return 0 };
    if error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
    {
        return 0;
    }
    note(as_flags(&format!("error: {error:#}")));
    match () {
        () if error.is::<Invalid>() => 2,
        () if error.is::<Interrupted>() => interrupt::STATUS,
        () => 1,
    }
}
