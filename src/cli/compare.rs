//! `compare`: several models, over several seeds, on one split.

use std::path::PathBuf;

use crate::config::ModelKind;
use crate::run::study::Comparison;
use anyhow::Result;

use super::flags::choice;
use super::study::{StudyArgs, finish};
use crate::run::default_folder;

#[derive(clap::Args)]
#[command(mut_arg("model", |model| model.hide(true).conflicts_with("models")))]
pub struct Args {
    /// The models to train; a flag that only some of them take applies to those
    #[arg(long, value_name = "A,B,...", value_parser = choice::<ModelKind>(), value_delimiter = ',', required = true)]
    models: Vec<ModelKind>,
    /// Runs of each model, with seeds that count up from --seed
    #[arg(long, value_name = "N", default_value_t = 3)]
    seeds: usize,
    /// Give a model the settings that a sweep on the same split chose, in place of the flags; repeatable
    #[arg(long, value_name = "SWEEP_DIR")]
    settings_from: Vec<PathBuf>,
    /// The folder for the runs, tables and page; runs that are there are kept [default: runs/DATA-compare]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    study: StudyArgs,
}

pub fn run(Args { models, seeds, settings_from, out, study }: Args) -> Result<()> {
    let source = study.data.source()?;
    let folder = out.unwrap_or_else(|| default_folder(&source, "compare"));
    let comparison = Comparison { source, settings: study.settings.0, models, seeds, settings_from };
    finish(&comparison.prepare(*study.hardware)?, &folder, study.json)
}
