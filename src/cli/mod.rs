//! One file per command.

mod data_args;
mod inspect;
mod split;
mod synth;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Show how data is read, and what it holds
    Inspect(inspect::Args),
    /// Write the train, validation and test parts as files
    Split(split::Args),
    /// Generate interactions with structure that a model can learn
    Synth(synth::Args),
}

pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Inspect(args) => inspect::run(args),
        Command::Split(args) => split::run(args),
        Command::Synth(args) => synth::run(args),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
