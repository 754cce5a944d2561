//! One file per command.

mod data_args;
mod inspect;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Show how data is read, and what it holds
    Inspect(inspect::Args),
}

pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Inspect(args) => inspect::run(args),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
