//! What the commands that use a trained model share.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::builder::RangedU64ValueParser;
use indicatif::HumanCount;
use mgcf_engine::atomic;
use mgcf_engine::backend::Device;
use mgcf_engine::serve::{Format, List, Subject, device_for, write_lists};
use mgcf_engine::store::Model;
use mgcf_engine::store::folder::{CHECKPOINT, LOCK, MODEL, REPORT, SUMMARY};
use mgcf_engine::summary::Summary;
use mgcf_engine::train::{Hardware, Run};

use super::{WrongCall, note};

/// How long lists are, and where they go.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The length of a list; it is shorter if too few items are left
    #[arg(short, value_name = "N", default_value_t = 20, value_parser = length())]
    pub k: usize,
    /// Write a .tsv, .csv or .jsonl file, atomically, in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The form of the output [default: as --out ends; a table on a terminal; otherwise jsonl]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

/// A checked place for lists.
pub struct Destination<'a> {
    file: Option<&'a Path>,
    format: Format,
}

impl Output {
    /// Settles the form, and makes sure that neither the run nor `inputs` would be replaced.
    pub fn destination<'a>(
        &self,
        run: &Path,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Destination<'_>> {
        let format = match (self.format, &self.out) {
            (Some(format), _) => format,
            (None, Some(file)) => format_of(file)?,
            (None, None) if std::io::stdout().is_terminal() => Format::Table,
            (None, None) => Format::Jsonl,
        };
        if let Some(file) = &self.out {
            ensure_spares(file, run, inputs)?;
        }
        Ok(Destination { file: self.out.as_deref(), format })
    }
}

impl Destination<'_> {
    pub fn write<'a>(&self, subject: Subject, lists: impl Iterator<Item = Result<Vec<List<'a>>>> + Send) -> Result<()> {
        let Some(file) = self.file else {
            let mut out = std::io::stdout().lock();
            write_lists(&mut out, self.format, subject, lists)?;
            return Ok(out.flush()?);
        };
        let mut count = 0;
        atomic::write(file, |out| write_lists(out, self.format, subject, lists).map(|lists| count = lists))?;
        let plural = if count == 1 { "" } else { "s" };
        note(format_args!("Wrote    {} list{plural} to {}", HumanCount(count as u64), file.display()));
        Ok(())
    }
}

/// Parses the length of a list.
pub fn length() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// The form that an output file's name asks for.
pub fn format_of(file: &Path) -> Result<Format> {
    let wrong = || anyhow!(WrongCall(format!("{} should end in .tsv, .csv or .jsonl", file.display())));
    Format::of_file(file).ok_or_else(wrong)
}

/// Fails if writing `file` would replace a file of the run, the data that it was trained on, or one of `inputs`.
pub fn ensure_spares<'a>(file: &Path, run: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(target) = file.canonicalize().ok().filter(|target| target.is_file()) else { return Ok(()) };
    let spare = |path: &Path, what: &str| {
        let same = path.canonicalize().is_ok_and(|path| path == target);
        ensure!(!same, WrongCall(format!("{} is {what}; write to another file", file.display())));
        Ok(())
    };
    let model = Model::file(run);
    spare(&model, "the model")?;
    for name in [MODEL, CHECKPOINT, SUMMARY, REPORT, LOCK] {
        spare(&model.with_file_name(name), "one of the run's own files")?;
    }
    // A model file can travel without the other files. The summary has paths as they were typed, and the checkpoint
    // has whole ones, of which a folder's files are looked for anew.
    let summary = std::fs::read(model.with_file_name(SUMMARY)).unwrap_or_default();
    let typed = serde_json::from_slice::<Summary>(&summary).into_iter().flat_map(|summary| summary.data.files);
    let whole = Run::source(&model.with_file_name(".")).and_then(|source| source.paths()).unwrap_or_default();
    for data in typed.map(|file| file.path.into()).chain(whole) {
        spare(&data, "data that the model was trained on")?;
    }
    inputs.into_iter().try_for_each(|input| spare(input, "an input of this command"))
}

/// Opens a device for this many queries, and says which and why.
pub fn open_device(hardware: Hardware, model: &Model, queries: usize) -> Result<Device> {
    let (device, reason) = device_for(hardware.device, model, queries)?;
    note(format_args!("Device   {} ({}): {reason}", device.kind(), device.name()));
    Ok(device)
}
