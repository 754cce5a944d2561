//! What `compare` and `sweep` share: their flags, their progress and their output.

use std::io::Write;
use std::path::Path;

use crate::config::Settings;
use crate::error::Interrupted;
use crate::run::study::{Notice, Study};
use crate::train::Hardware;
use anyhow::{Result, ensure};

use super::data_args::DataArgs;
use super::flags::Flags;
use super::progress::{Progress, headline};
use super::{interrupt, note};

#[derive(clap::Args)]
pub struct StudyArgs {
    /// Print results.json on standard output, and nothing else there
    #[arg(long)]
    pub json: bool,
    #[command(flatten, next_help_heading = "Model")]
    pub settings: Flags<Settings>,
    #[command(flatten)]
    lengths: Lengths,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten, next_help_heading = "Hardware")]
    pub hardware: Flags<Hardware>,
}

/// Lets `-k` take several lengths.
struct Lengths(Vec<usize>);

impl clap::Args for Lengths {
    fn augment_args(command: clap::Command) -> clap::Command {
        let help = "The lengths of the lists that are scored; the first chooses the epoch [default: 20]";
        command.mut_arg("k", |k| k.value_delimiter(',').value_name("N,N,...").help(help))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Lengths {
    /// The settings have read each of them as a number.
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.get_many::<String>("k").into_iter().flatten().flat_map(|text| text.parse()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|lengths| *self = lengths)
    }
}

impl StudyArgs {
    pub fn settings(&self) -> Settings {
        Settings { k: self.lengths.0.first().copied(), ..self.settings.0.clone() }
    }

    /// Trains whatever `folder` lacks, and prints the results.
    pub fn finish(&self, study: Study, folder: &Path) -> Result<()> {
        finish(&study.at(&self.lengths.0)?, folder, self.json)
    }
}

fn finish(study: &Study, folder: &Path, json: bool) -> Result<()> {
    note(&study.data().report);
    interrupt::catch()?;
    let mut progress = Progress::new()?.without_data();
    let result = study.run(folder, &mut |notice| {
        match notice {
            Notice::Begins { number, runs, path } => {
                note(format_args!("\nRun      {number} of {runs}: {}", path.display()))
            }
            Notice::Training(event) => progress.show(event),
            Notice::Finished(summary) => {
                progress.clear();
                // Test scores wait for the table, so that nobody steers a sweep by them.
                let scores = summary.valid.as_ref().map(|valid| headline(valid, summary.config.k));
                note(scores.map_or("Done".into(), |scores| format!("Done     valid {scores}")));
            }
            Notice::Failed(error) => {
                progress.clear();
                note(crate::error::as_flags(&format!("Failed   {error:#}")));
            }
        }
        interrupt::flow()
    });
    drop(progress);
    let results = result.map_err(|error| match error.is::<Interrupted>() {
        true => error.context("run the same command again to go on"),
        false => error,
    })?;

    note(format_args!("\nSaved    {}\n", folder.display()));
    let text = if json { serde_json::to_string_pretty(&results)? } else { results.text() };
    // A closed pipe must not hide a failed run.
    let printed = writeln!(super::stdout(), "{text}");
    let failed = results.failures().count();
    ensure!(failed == 0, "{failed} of {} runs failed; the same command tries them again", study.runs());
    Ok(printed?)
}
