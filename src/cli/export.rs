//! `export`: the embeddings, for other tools.

use std::io::Write;
use std::path::PathBuf;

use crate::model::Model;
use crate::serve::export;
use anyhow::Result;

use super::note;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    /// The folder for user_vectors.npy, item_vectors.npy, user_ids.txt and item_ids.txt
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace those files if they exist
    #[arg(long)]
    overwrite: bool,
}

pub fn run(args: Args) -> Result<()> {
    let model = Model::load_to_serve(&args.run)?;
    let paths = export(&model, &args.out, args.overwrite)?;
    if model.blend.is_some() {
        note(
            "Note     the embeddings carry only the learned part of this model's score: they give `test_unblended` \
             in summary.json, and other lists than `recommend`",
        );
    }
    let trained = model.trained_pairs();
    let (users, items) = (trained.occupied_rows().len(), trained.occupied_columns().len());
    for (what, count) in [("users", model.users.len() - users), ("items", model.items.len() - items)] {
        if count > 0 {
            note(format_args!("Note     {what} without a training pair, whose rows are zero: {count}"));
        }
    }
    paths.iter().try_for_each(|path| Ok(writeln!(super::stdout(), "{}", super::shown(path))?))
}
