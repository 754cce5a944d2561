//! `train`: start a run, or go on with one.

use std::io::Write;
use std::path::PathBuf;

use crate::config::Settings;
use crate::error::Interrupted;
use crate::run::{Request, Run};
use crate::train::Hardware;
use crate::train::Summary;
use anyhow::Result;

use super::data_args::DataArgs;
use super::flags::Flags;
use super::progress::{Progress, headline};
use super::{interrupt, note};

#[derive(clap::Args)]
#[command(mut_arg("data", |data| data.required(false).required_unless_present("resume")))]
pub struct Args {
    /// The folder for the model, checkpoint, summary and report [default: a new one under runs/]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    /// Go on with a run that was stopped, with its own data and settings
    #[arg(long, value_name = "RUN")]
    resume: Option<PathBuf>,
    /// Start from an earlier model; no pair that it trained on is held out
    #[arg(long, value_name = "RUN")]
    init: Option<PathBuf>,
    /// Train the model to serve, on everything: no test part, and --refit
    #[arg(long = "final", conflicts_with_all = ["split", "test_from"])]
    is_final: bool,
    /// Replace the run in --out; its model stays until the new one is complete
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Print summary.json on standard output, and nothing else there
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Model")]
    settings: Flags<Settings>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten, next_help_heading = "Hardware")]
    hardware: Flags<Hardware>,
}

/// Makes every flag that describes a new run a wrong call beside `--resume`.
pub fn resume_stands_alone(command: clap::Command) -> clap::Command {
    let allowed = ["resume", "json", "device", "threads"];
    let others: Vec<_> =
        command.get_arguments().map(|arg| arg.get_id().clone()).filter(|id| !allowed.contains(&id.as_str())).collect();
    command.mut_arg("resume", |resume| resume.conflicts_with_all(others))
}

pub fn run(args: Args) -> Result<()> {
    let (path, run) = match &args.resume {
        Some(path) => (path.clone(), Run::resume(path, *args.hardware)?),
        None => {
            let (source, settings) = (args.data.source()?, args.settings.0);
            let request = Request { source, settings, init: args.init, overwrite: args.overwrite };
            let request = if args.is_final { request.for_serving() } else { request };
            let path = args.out.unwrap_or_else(|| request.unused_folder());
            (path.clone(), Run::create(&path, &request, *args.hardware)?)
        }
    };

    interrupt::catch()?;
    note(format_args!("Run      {}", path.display()));
    let (was_finished, is_stream) = (run.is_finished(), args.resume.is_none() && args.data.source()?.is_stream());
    if is_stream {
        note("Note     the data comes from standard input or a pipe, so this run cannot be resumed");
    }
    let mut progress = Progress::new()?;
    let result = run.finish(&mut |event| {
        progress.show(event);
        interrupt::flow()
    });
    drop(progress);
    let summary = result.map_err(|error| match error.is::<Interrupted>() && !is_stream {
        true => error.context(format!("go on with `mgcf-engine train --resume {}`", path.display())),
        false => error,
    })?;

    if args.json {
        writeln!(super::stdout(), "{}", serde_json::to_string_pretty(&summary)?)?;
    } else {
        print_scores(&summary)?;
        let outcome = if was_finished { "Kept     {}, which was finished already" } else { "Saved    {}" };
        writeln!(super::stdout(), "{}", outcome.replace("{}", &super::shown(&path)))?;
    }
    if summary.data.test > 0 || (summary.data.valid > 0 && !summary.config.refit) {
        note("This model has not seen the held-out pairs. For a model to serve, train with --final.");
    }
    Ok(())
}

fn print_scores(summary: &Summary) -> Result<()> {
    let (mut out, k) = (super::stdout(), summary.config.k);
    let (best, epochs, seconds) = (summary.best_epoch, summary.epochs.len(), summary.seconds);
    match summary.valid {
        _ if !summary.config.trains() => writeln!(out, "Scored   in {seconds:.1} s; this model needs no training")?,
        Some(_) => {
            writeln!(out, "Trained  {epochs} epochs in {seconds:.1} s; the best on validation was epoch {best}")?
        }
        None => writeln!(out, "Trained  {epochs} epochs in {seconds:.1} s")?,
    }
    let parts = [
        ("Valid", &summary.valid, &summary.valid_unblended, &summary.valid_popularity, &summary.valid_groups),
        ("Test", &summary.test, &summary.test_unblended, &summary.test_popularity, &summary.test_groups),
    ];
    for (part, model, unblended, popular, groups) in parts {
        let Some((model, popular)) = model.as_ref().zip(popular.as_ref()) else {
            writeln!(out, "{part:<8} no pairs were held out")?;
            continue;
        };
        let recall = format!("recall@{k}");
        let rivals = summary
            .baselines
            .iter()
            .filter_map(|it| Some((it.model.name(), if part == "Test" { &it.test } else { &it.valid }.as_ref()?)));
        let best = rivals.max_by(|a, b| a.1[&recall].total_cmp(&b.1[&recall]));
        let (rival, scores) =
            best.map_or(("most popular".into(), popular), |(name, scores)| (format!("best baseline, {name}"), scores));
        let unblended =
            unblended.as_ref().map(|scores| format!("unblended: {}; ", headline(scores, k))).unwrap_or_default();
        writeln!(out, "{part:<8} {}  ({unblended}{rival}: {})", headline(model, k), headline(scores, k))?;
        for (name, scores) in groups.iter().filter(|_| groups.len() > 1) {
            writeln!(out, "         {}  {} ({} users)", headline(scores, k), name.replace('_', " "), scores["users"])?;
        }
    }
    Ok(())
}
