//! `sweep`: one model over a grid of settings.

use std::path::PathBuf;

use crate::run::study::{Axis, Sweep};
use anyhow::Result;

use super::study::StudyArgs;
use crate::run::default_folder;

#[derive(clap::Args)]
pub struct Args {
    /// A flag and its values, such as layers=1,2,3; repeat it for every combination, up to 1,000 runs in all
    #[arg(long, value_name = "FLAG=A,B,...", required = true)]
    grid: Vec<Axis>,
    /// Runs of each combination, with seeds that count up from --seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seeds: usize,
    /// The folder for the runs, tables and page; runs that are there are kept [default: runs/DATA-sweep-MODEL]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(Args { grid, seeds, out, study }: Args) -> Result<()> {
    let source = study.data.source()?;
    let folder = out.unwrap_or_else(|| default_folder(&source, &format!("sweep-{}", study.settings.model.name())));
    let sweep = Sweep { source, settings: study.settings(), grid, seeds };
    study.finish(sweep.prepare(*study.hardware)?, &folder)
}
