//! `recommend`: the best items for users, or for a history.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::data::{Histories, IdKind, Rows};
use crate::model::Model;
use crate::serve::{Exclude, Recommender, Subject};
use crate::train::Hardware;
use anyhow::Result;

use super::flags::{Flags, choice};
use super::note;
use super::serving::{FilterArgs, Output, ids, note_ids, open_device};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    #[command(flatten)]
    who: Who,
    /// Which of a user's own items to leave out [default: known, or none if the model was trained with --repeats]
    #[arg(long, value_parser = choice::<Exclude>(), help_heading = "Items")]
    exclude: Option<Exclude>,
    #[command(flatten)]
    filter: FilterArgs,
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
    /// The users in a file, one a line or in a named column; an unknown one gets what is popular or trending, marked as a fallback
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
    /// Every user in this log. For a user of the model, the rows add to what it has
    #[arg(long, value_name = "FILE")]
    histories: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    args.hardware.pool()?.install(|| recommend(&args))
}

fn recommend(Args { run, who, exclude, filter, explain, output, hardware }: &Args) -> Result<()> {
    let destination = output.destination(
        run,
        [&who.users, &who.history_file, &who.histories].into_iter().flatten().chain(filter.files()),
    )?;
    let model = Arc::new(Model::load_to_serve(run)?);
    let users = ids(&who.user, who.users.as_deref(), IdKind::User, &model.users)?;
    let history = ids(&who.history, who.history_file.as_deref(), IdKind::Item, &model.items)?;
    let histories = who
        .histories
        .clone()
        .map(|path| Histories::read(&Rows::Path(path), &model.evidence.rules, &model.items))
        .transpose()?;
    histories.iter().for_each(|histories| note(&histories.report));
    let filter = filter.read(&model)?;
    let allowed = filter.apply(&model)?;
    allowed
        .iter()
        .for_each(|found| note_ids("items of --only that the model was not trained on are ignored", &found.unknown));

    let asked = histories.as_ref().map_or(users.len().max(1), |histories| histories.users.len());
    let device = open_device(**hardware, &model, if who.all { model.users.len() } else { asked })?;
    let reasons = explain.map_or(0, usize::from);
    let mut recommender = Recommender::on(&device, model.clone(), allowed.as_ref())?.explaining(reasons);
    if let Some(exclude) = exclude {
        recommender = recommender.excluding(*exclude);
    }
    let subject = if reasons > 0 { Subject::Explained(reasons) } else { Subject::User };

    if who.all {
        return destination.write(subject, recommender.for_all(output.k));
    }
    if let Some(histories) = &histories {
        return destination.write(subject, recommender.for_histories(histories, output.k));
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
