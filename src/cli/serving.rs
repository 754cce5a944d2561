//! What the commands that use a trained model share.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use crate::backend::Device;
use crate::data::{Condition, IdKind, Ids, read_id_list};
use crate::fs;
use crate::model::Model;
use crate::run::ensure_spares;
use crate::serve::{Filter, Format, List, Subject, device_for, named, write_lists};
use crate::train::Hardware;
use anyhow::{Result, anyhow, ensure};
use bstr::BStr;
use clap::builder::RangedU64ValueParser;
use indicatif::HumanCount;

use super::flags::choice;
use super::note;
use crate::error::Invalid;

/// How long lists are, and where they go.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The length of a list; it is shorter if too few items are left
    #[arg(short, value_name = "N", default_value_t = 20, value_parser = length())]
    pub k: usize,
    /// Write a .tsv, .csv, .jsonl or .parquet file, atomically, in place of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The form of the output [default: as --out ends; a table on a terminal; otherwise jsonl]
    #[arg(long, value_parser = choice::<Format>())]
    format: Option<Format>,
}

/// Which items may be listed.
#[derive(clap::Args)]
#[command(next_help_heading = "Items")]
pub struct FilterArgs {
    /// List only the items in this file, which has one id a line
    #[arg(long, value_name = "ITEMS_FILE")]
    only: Option<PathBuf>,
    /// List only items with one of these values in the catalogue, such as genre=Comedy; may be repeated
    #[arg(long, value_name = "COLUMN=VALUES")]
    only_where: Vec<Condition>,
    /// List none of the items in this file
    #[arg(long, value_name = "ITEMS_FILE")]
    except: Option<PathBuf>,
}

impl FilterArgs {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.only.iter().chain(&self.except)
    }

    pub fn read(&self, model: &Model) -> Result<Filter> {
        let only = self.only.as_deref().map(|file| ids(&[], Some(file), IdKind::Item, &model.items)).transpose()?;
        let except = self.except.as_deref().map(|file| read_id_list(file, IdKind::Item, &model.items)).transpose()?;
        Ok(Filter { only, only_where: self.only_where.clone(), except: except.unwrap_or_default() })
    }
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
        let file = self.out.as_deref().filter(|file| !fs::is_standard_output(file));
        let format = match (self.format, file) {
            (Some(format), _) => format,
            (None, Some(file)) => format_of(file)?,
            (None, None) if std::io::stdout().is_terminal() => Format::Table,
            (None, None) => Format::Jsonl,
        };
        if let Some(file) = file {
            ensure_spares(file, run, inputs)?;
        }
        Ok(Destination { file, format })
    }
}

impl Destination<'_> {
    pub fn write<'a>(&self, subject: Subject, lists: impl Iterator<Item = Result<Vec<List<'a>>>> + Send) -> Result<()> {
        let Some(file) = self.file else {
            let mut out = super::stdout();
            write_lists(&mut out, self.format, subject, lists)?;
            return Ok(out.flush()?);
        };
        let mut count = 0;
        fs::write(file, |out| write_lists(out, self.format, subject, lists).map(|lists| count = lists))?;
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
    let wrong = || anyhow!(Invalid(format!("{} should end in .tsv, .csv, .jsonl or .parquet", file.display())));
    Format::of_file(file).ok_or_else(wrong)
}

/// Opens a device for this many queries, and says which and why.
pub fn open_device(hardware: Hardware, model: &Model, queries: usize) -> Result<Device> {
    let (device, reason) = device_for(hardware.device, model, queries)?;
    note(format_args!("Device   {} ({}): {reason}", device.kind(), device.name()));
    Ok(device)
}

/// Ids from the command line, without the white space around them, as in files.
fn typed_ids(given: &[OsString], known: &Ids) -> Vec<Vec<u8>> {
    use bstr::ByteSlice;
    let trimmed = |id| if known.find(id).is_some() { id } else { id.trim_with(char::is_whitespace) };
    given.iter().map(|id| trimmed(id.as_encoded_bytes()).to_vec()).collect()
}

/// The ids in a file if one is named, and otherwise those of a flag.
pub fn ids(given: &[OsString], file: Option<&Path>, kind: IdKind, known: &Ids) -> Result<Vec<Vec<u8>>> {
    let Some(file) = file else { return Ok(typed_ids(given, known)) };
    let ids = read_id_list(file, kind, known)?;
    ensure!(!ids.is_empty(), "{} holds no ids", file.display());
    Ok(ids)
}

pub fn note_ids(what: &str, ids: &[&BStr]) {
    if !ids.is_empty() {
        note(format_args!("Note     {what}: {}", named(ids)));
    }
}
