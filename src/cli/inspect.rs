//! `inspect`: how data is read, and what it holds.

use std::io::Write;

use anyhow::Result;

use super::data_args::DataArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let data = args.data.source()?.load()?;
    let mut out = std::io::stdout().lock();
    writeln!(out, "{}", data.report)?;
    Ok(())
}
