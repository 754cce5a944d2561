//! `split`: the three parts as files, for other tools.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::data_args::DataArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for train.csv, valid.csv and test.csv
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace those files if they exist
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    data: DataArgs,
}

pub fn run(args: Args) -> Result<()> {
    let data = args.data.source()?.load()?;
    super::note(&data.report);
    for path in data.write_parts(&args.out, args.overwrite)? {
        writeln!(super::stdout(), "{}", super::shown(&path))?;
    }
    Ok(())
}
