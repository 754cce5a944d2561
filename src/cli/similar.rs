//! `similar`: the nearest items.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::model::Model;
use crate::serve::{Similar, Subject};
use crate::train::Hardware;
use anyhow::Result;

use super::flags::Flags;
use super::serving::{Output, open_device};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    /// The items whose neighbours to list
    #[arg(long, value_name = "ID", required = true, num_args = 1.., allow_negative_numbers = true)]
    item: Vec<OsString>,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "Hardware")]
    hardware: Flags<Hardware>,
}

pub fn run(args: Args) -> Result<()> {
    let destination = args.output.destination(&args.run, [])?;
    args.hardware.pool()?.install(|| {
        let model = Model::load_to_serve(&args.run)?;
        let items = super::serving::typed_ids(&args.item, &model.items);
        let similar = Similar::on(&open_device(*args.hardware, &model, items.len())?, model)?;
        destination.write(Subject::Item, similar.to_each(&items, args.output.k)?)
    })
}
