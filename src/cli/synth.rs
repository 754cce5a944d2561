//! `synth`: generated interactions.

use std::path::PathBuf;

use crate::data::{MAX_IDS, MAX_PAIRS, Synth};
use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;

#[derive(clap::Args)]
pub struct Args {
    /// The number of users
    #[arg(long, value_name = "N", value_parser = count(MAX_IDS))]
    users: usize,
    /// The number of items
    #[arg(long, value_name = "N", value_parser = count(MAX_IDS))]
    items: usize,
    /// The number of distinct pairs; at least one for each user
    #[arg(long, value_name = "N", value_parser = count(MAX_PAIRS))]
    pairs: usize,
    /// The seed of the data
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// The table to write: with commas, or tabs for .tsv and .txt; compressed for .gz
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
}

fn count(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

pub fn run(args: Args) -> Result<()> {
    let Args { users, items, pairs, seed, out, overwrite } = args;
    let synth = Synth { users, items, pairs, seed };
    if let Err(error) = synth.check() {
        clap::Error::raw(ErrorKind::ValueValidation, format!("{error}\n")).exit();
    }
    synth.write(&out, overwrite)?;
    super::note(format_args!("Wrote {pairs} pairs to {}", out.display()));
    Ok(())
}
