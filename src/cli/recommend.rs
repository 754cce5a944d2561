//! `recommend`: the best items for users, or for a history.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::data::{IdKind, Ids, read_id_list};
use crate::model::Model;
use crate::serve::{Exclude, Found, Recommender, Subject, named};
use crate::train::Hardware;
use anyhow::{Result, ensure};
use bstr::BStr;

use super::flags::{Flags, choice};
use super::note;
use super::serving::{Output, open_device};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    #[command(flatten)]
    who: Who,
    /// Which of a user's own items to leave out
    #[arg(long, value_parser = choice::<Exclude>(), default_value = "known", help_heading = "Items")]
    exclude: Exclude,
    /// Recommend only the items in this file, which has one id a line
    #[arg(long, value_name = "ITEMS_FILE", help_heading = "Items")]
    only: Option<PathBuf>,
    /// Name the N items of the history that add most to each recommendation's score [default N: 3]
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "3")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000), help_heading = "Output")]
    explain: Option<u16>,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "Hardware")]
    hardware: Flags<Hardware>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
#[command(next_help_heading = "For whom (one of these)")]
struct Who {
    /// These users; an unknown id is an error
    #[arg(long, value_name = "ID", num_args = 1.., allow_negative_numbers = true)]
    user: Vec<OsString>,
    /// The users in a file, one a line or in a named column; an unknown one gets the most popular items, marked as a fallback
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// Every user with a training pair
    #[arg(long)]
    all: bool,
    /// Someone who has these items, and whom the model need not know
    #[arg(long, value_name = "ID,ID,...", value_delimiter = ',', allow_negative_numbers = true)]
    history: Vec<OsString>,
    /// The same, from a file with one id a line, where ids may hold commas
    #[arg(long, value_name = "FILE")]
    history_file: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    args.hardware.pool()?.install(|| recommend(&args))
}

fn recommend(Args { run, who, exclude, only, explain, output, hardware }: &Args) -> Result<()> {
    let destination = output.destination(run, [&who.users, &who.history_file, only].into_iter().flatten())?;
    let model = Arc::new(Model::load_to_serve(run)?);
    let users = ids(&who.user, who.users.as_deref(), IdKind::User, &model.users)?;
    let history = ids(&who.history, who.history_file.as_deref(), IdKind::Item, &model.items)?;
    let allowed = ids(&[], only.as_deref(), IdKind::Item, &model.items)?;

    let allowed = only.is_some().then(|| Found::items(&model, &allowed));
    if let Some(Found { indices, unknown }) = &allowed {
        ensure!(!indices.is_empty(), "the model was trained on no item of --only: {}", named(unknown));
        note_ids("items of --only that the model was not trained on are ignored", unknown);
    }
    let device = open_device(**hardware, &model, if who.all { model.users.len() } else { users.len().max(1) })?;
    let reasons = explain.map_or(0, usize::from);
    let recommender =
        Recommender::on(&device, model.clone(), allowed.as_ref())?.excluding(*exclude).explaining(reasons);
    let subject = if reasons > 0 { Subject::Explained(reasons) } else { Subject::User };

    if who.all {
        return destination.write(subject, recommender.for_all(output.k));
    }
    if !history.is_empty() {
        let (list, unknown) = recommender.for_history(&history, output.k)?;
        note_ids("items of the history that the model was not trained on are ignored", &unknown);
        return destination.write(subject, std::iter::once(Ok(vec![list])));
    }
    if who.users.is_none() {
        recommender.ensure_users(&users)?;
    }
    note_ids("users that the model was not trained on get the most popular items", &recommender.fallbacks(&users));
    destination.write(subject, recommender.for_users(&users, output.k))
}

/// The ids in a file if one is named, and otherwise those of a flag.
fn ids(given: &[OsString], file: Option<&Path>, kind: IdKind, known: &Ids) -> Result<Vec<Vec<u8>>> {
    let Some(file) = file else { return Ok(super::serving::typed_ids(given, known)) };
    let ids = read_id_list(file, kind, known)?;
    ensure!(!ids.is_empty(), "{} holds no ids", file.display());
    Ok(ids)
}

fn note_ids(what: &str, ids: &[&BStr]) {
    if !ids.is_empty() {
        note(format_args!("Note     {what}: {}", named(ids)));
    }
}
