//! `evaluate`: a model's scores on held-out pairs.

use std::io::Write;
use std::path::PathBuf;

use crate::data::{ReadOptions, Rows};
use crate::fs;
use crate::metrics::UserScores;
use crate::model::Model;
use crate::serve::{Evaluation, Evaluator, HeldOut};
use crate::train::Hardware;
use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;

use super::flags::Flags;
use super::note;
use super::serving::{format_of, length, open_device};
use crate::error::Invalid;
use crate::run::ensure_spares;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a model file
    run: PathBuf,
    /// The pairs to score, in any form that `train` reads [default: the run's own test pairs]
    test_file: Option<PathBuf>,
    /// The lengths of the lists that are scored [default: 10,20,50 and the run's own]
    #[arg(short, value_name = "N,N,...", value_delimiter = ',', value_parser = length())]
    k: Vec<usize>,
    /// Also write every user's scores to a .tsv, .csv or .jsonl file
    #[arg(long, value_name = "FILE")]
    per_user: Option<PathBuf>,
    /// Print the scores as JSON, named as in summary.json
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Reading TEST_FILE")]
    read: Flags<ReadOptions>,
    #[command(flatten, next_help_heading = "Hardware")]
    hardware: Flags<Hardware>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(
        args.test_file.is_some() || *args.read == ReadOptions::default(),
        Invalid("the flags for reading and filtering need a TEST_FILE".into())
    );
    let (ks, evaluation) = args.hardware.pool()?.install(|| evaluate(&args))?;
    let mut out = std::io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&evaluation)?)?);
    }
    let width = ks.iter().map(|k| format!("precision@{k}").len()).max().unwrap_or(0);
    let Evaluation { test, test_unblended, test_popularity, .. } = &evaluation;
    let unblended = test_unblended.as_ref().map(|scores| ("unblended", 11, scores));
    let columns = [Some(("model", 9, test)), unblended, Some(("most popular", 14, test_popularity))];
    let titles: String = columns.iter().flatten().map(|(title, width, _)| format!("{title:>width$}")).collect();
    writeln!(out, "{:<width$}{titles}", "")?;
    for k in ks {
        for name in UserScores::NAMES.iter().chain(&["coverage"]).map(|name| format!("{name}@{k}")) {
            let cells = columns.iter().flatten().map(|(_, width, scores)| format!("{:>width$.4}", scores[&name]));
            writeln!(out, "{name:<width$}{}", cells.collect::<String>())?;
        }
    }
    Ok(())
}

fn evaluate(args: &Args) -> Result<(Vec<usize>, Evaluation)> {
    let per_user = args.per_user.as_deref().map(|file| anyhow::Ok((file, format_of(file)?))).transpose()?;
    per_user.iter().try_for_each(|(file, _)| ensure_spares(file, &args.run, &args.test_file))?;
    let model = Model::load_to_serve(&args.run)?;

    let evaluator = match &args.test_file {
        None => Evaluator::new(&model)?,
        Some(file) => {
            let (evaluator, report) = Evaluator::with_rows(&model, &Rows::Path(file.clone()), &args.read)?;
            note(report);
            evaluator
        }
    };
    let ks = evaluator.lengths(&args.k);
    let held_out = evaluator.held_out();
    describe(held_out, model.blend.is_some());
    let device = open_device(*args.hardware, &model, held_out.users)?;
    let Some((file, format)) = per_user else { return evaluator.score(&device, &ks).map(|scores| (ks, scores)) };
    let mut scores = None;
    fs::write(file, |out| evaluator.score_into(&device, &ks, out, format).map(|all| scores = Some(all)))?;
    Ok((ks, scores.context("nothing was scored")?))
}

fn describe(held_out: HeldOut, blends: bool) {
    let n = |count: usize| HumanCount(count as u64);
    note(format_args!("Scoring  {} pairs of {} users", n(held_out.pairs), n(held_out.users)));
    for (what, count) in [
        ("pairs left out because the model trained on them", held_out.trained_pairs),
        ("pairs left out because they are the model's validation pairs", held_out.valid_pairs),
        (
            if blends {
                "users without a pair, who are scored on the fallback"
            } else {
                "users without a training pair, who score zero"
            },
            held_out.cold_users,
        ),
        ("pairs whose item has no training pair, which only tags can reach", held_out.cold_item_pairs),
    ] {
        if count > 0 {
            note(format_args!("Note     {what}: {}", n(count)));
        }
    }
}
