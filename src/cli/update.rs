//! `update`: add new rows to a model.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::flags::Flags;
use super::interrupt;
use super::progress::Progress;
use crate::data::{Changes, IdKind, ReadOptions, Rows, read_id_list};
use crate::model::Model;
use crate::run::Run;
use crate::train::Hardware;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    /// A file or folder of new rows. Those that the model holds already change nothing
    new_rows: PathBuf,
    /// A new catalogue
    #[arg(long, value_name = "FILE")]
    items: Option<PathBuf>,
    /// Users of whom nothing is to be kept, one a line or in a named column
    #[arg(long, value_name = "FILE")]
    remove_users: Option<PathBuf>,
    /// Write a new run, and leave this one as it is
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Print summary.json on standard output, and nothing else there
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Reading NEW_ROWS (each replaces the run's own setting, from now on)")]
    read: Flags<ReadOptions>,
    #[command(flatten, next_help_heading = "Hardware")]
    hardware: Flags<Hardware>,
}

pub fn run(Args { run, new_rows, items, remove_users, out, json, read, hardware }: Args) -> Result<()> {
    let removed =
        remove_users.map(|file| read_id_list(&file, IdKind::User, &Model::load_to_serve(&run)?.users)).transpose()?;
    let changes = Changes {
        rows: Rows::Path(new_rows),
        read: read.0,
        items: items.map(Rows::Path),
        removed_users: removed.unwrap_or_default(),
    };
    interrupt::catch()?;
    let mut progress = Progress::new()?;
    let summary = Run::update(&run, &changes, out.as_deref(), *hardware, &mut |event| {
        progress.show(event);
        interrupt::flow()
    })?;
    drop(progress);
    let line = format!("Updated  {} in {:.1} s", super::shown(&out.unwrap_or(run)), summary.seconds);
    Ok(writeln!(super::stdout(), "{}", if json { serde_json::to_string_pretty(&summary)? } else { line })?)
}
