//! `compare`: several models, over several seeds, on one split.

use std::path::{Path, PathBuf};

use crate::config::ModelKind;
use crate::data::Rows;
use crate::run::study::{Comparison, Contender};
use anyhow::Result;

use super::study::StudyArgs;
use crate::run::default_folder;

#[derive(clap::Args)]
#[command(mut_arg("model", |model| model.hide(true).conflicts_with("models")))]
pub struct Args {
    #[arg(long, value_name = "A,B,...", value_parser = contender, value_delimiter = ',', required = true, help = models_help())]
    models: Vec<Contender>,
    /// A row of another library's lists: a table with the columns user, item, and rank or score; repeatable
    #[arg(long, value_name = "[NAME=]FILE")]
    lists: Vec<String>,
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

fn models_help() -> String {
    format!(
        "The rows, from {}. A flag that only some of them take applies to those. A row can have its own flags and \
         name, as in mgcf:preset=best:name=Ours",
        Vec::from_iter(ModelKind::ALL.iter().map(|model| model.name())).join(", ")
    )
}

fn contender(text: &str) -> Result<Contender, String> {
    text.parse().map_err(|error| crate::error::as_flags(&format!("{error:#}")))
}

pub fn run(Args { models, lists, seeds, settings_from, out, study }: Args) -> Result<()> {
    let source = study.data.source()?;
    let folder = out.unwrap_or_else(|| default_folder(&source, "compare"));
    let mut prepared =
        Comparison { source, settings: study.settings(), models, seeds, settings_from }.prepare(*study.hardware)?;
    for given in &lists {
        let stem = Path::new(given).file_prefix().unwrap_or_default().to_string_lossy();
        let (name, file) = given.split_once('=').filter(|_| !Path::new(given).exists()).unwrap_or((&stem, given));
        prepared = prepared.with_lists(name, &Rows::Path(file.into()))?;
    }
    study.finish(prepared, &folder)
}
