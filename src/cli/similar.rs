//! `similar`: the nearest items.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::data::IdKind;
use crate::model::Model;
use crate::serve::{Similar, Subject};
use crate::train::Hardware;
use anyhow::Result;

use super::flags::Flags;
use super::serving::{FilterArgs, Output, ids, note_ids, open_device};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "Hardware")]
    hardware: Flags<Hardware>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
#[command(next_help_heading = "Whose neighbours (one of these)")]
struct Which {
    /// These items
    #[arg(long, value_name = "ID", num_args = 1.., allow_negative_numbers = true)]
    item: Vec<OsString>,
    /// The items in a file, one a line or in a named column
    #[arg(long, value_name = "FILE")]
    items_file: Option<PathBuf>,
    /// Every item with a training pair
    #[arg(long)]
    all: bool,
}

pub fn run(Args { run, which, filter, output, hardware }: Args) -> Result<()> {
    let destination = output.destination(&run, filter.files().chain(&which.items_file))?;
    hardware.pool()?.install(|| {
        let model = Model::load_to_serve(&run)?;
        let (items, filter) =
            (ids(&which.item, which.items_file.as_deref(), IdKind::Item, &model.items)?, filter.read(&model)?);
        let allowed = filter.apply(&model)?;
        allowed.iter().for_each(|found| {
            note_ids("items of --only that the model was not trained on are ignored", &found.unknown)
        });
        let device = open_device(*hardware, &model, if which.all { model.items.len() } else { items.len() })?;
        let similar = Similar::among(&device, model, allowed.as_ref())?;
        match which.all {
            true => destination.write(Subject::Item, similar.to_all(output.k)),
            false => destination.write(Subject::Item, similar.to_each(&items, output.k)?),
        }
    })
}
