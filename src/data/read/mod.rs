//! Reading interactions. Every source becomes rows for one [`Table`](table::Table), which filters them into the
//! [`Sink`].

mod arrow;
mod catalogue;
mod cells;
mod columns;
mod id_list;
mod json;
mod open;
mod ranked;
mod row;
mod sink;
mod sparse;
mod table;
mod tally;
mod text;
mod times;
mod values;

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;

pub(crate) use self::arrow::is_decoding;
pub(super) use self::catalogue::read_catalogue;
pub use self::id_list::{IdKind, read_id_list};
pub(super) use self::open::is_standard_input;
use self::open::{Opened, Seekable};
pub(crate) use self::ranked::{Ranked, read_ranked};
use self::sink::Sink;
pub(super) use self::sink::{ZERO_LABELS, cancel_returns};
use self::table::{Found, Job};
use self::text::Layout;
pub(crate) use self::text::is_comment;
pub(super) use self::times::{Instant, check_same_scale, parse_time};
use super::files::Files;
use super::log::Log;
use super::recorder::{Recorder, expect_rows};
use super::{Csr, FileReport, Ids, ReadOptions, Report};

/// Reads all pairs of a file or a folder of like files, unsplit: the users, the items, the users x items matrix and
/// the report.
pub fn read_pairs(path: impl AsRef<Path>, options: &ReadOptions) -> Result<(Ids, Ids, Csr, Report)> {
    read_new_pairs(&Rows::Path(path.as_ref().into()), options, None)
}

/// Rows that are no data set of their own.
#[derive(Clone, Debug)]
pub enum Rows {
    /// A file, or a folder of like files.
    Path(std::path::PathBuf),
    /// A table in memory.
    Table(Vec<RecordBatch>),
}

impl Rows {
    pub(super) fn read(&self, mut reader: Reader<'_>) -> Result<(Log, Recorder, Report)> {
        match self {
            Self::Path(path) => {
                reader.read(&Vec::from_iter(Files::like(path)?.iter().map(|path| Input::File(path))), false)?
            }
            Self::Table(batches) => reader.read(&[Input::Batches(batches)], false)?,
        }
        let Sink { timeless, insists_on_times, report, .. } = &reader.sink;
        ensure!(
            !(*timeless && *insists_on_times),
            "the model uses times, and these cannot be read: {}",
            report.notes.join("; ")
        );
        let ends = [reader.rows(); 3];
        reader.finish(ends)
    }
}

/// Whether a row with this user, item and time is held already.
pub type Holds<'a> = &'a dyn Fn(&[u8], &[u8], i64) -> bool;

/// As [`read_pairs`], without the rows that something `holds`.
pub fn read_new_pairs(rows: &Rows, options: &ReadOptions, holds: Option<Holds<'_>>) -> Result<(Ids, Ids, Csr, Report)> {
    let (mut log, mut seen, mut report) = rows.read(Reader::new(options))?;
    if let Some(holds) = holds {
        let is_held = |(row, &(user, item)): (usize, &(u32, u32))| {
            holds(log.users.get(user), log.items.get(item), log.event(row).time)
        };
        let held: Vec<bool> = log.pairs.iter().enumerate().map(is_held).collect();
        report.drop("rows that the model holds already", log.set_aside(&mut seen, |row, _| !held[row])?[2]);
    }
    let name = if let Rows::Path(path) = rows { path.display().to_string() } else { "the table".into() };
    ensure!(!log.pairs.is_empty(), "{name}: there are no pairs{}", report.dropped_in_brief());
    report.note_times(&log);
    let pairs = log.distinct(0..log.pairs.len(), &mut report);
    let none = Csr::empty(pairs.rows(), pairs.columns());
    report.count(&log.users, &log.items, [&pairs, &none, &none]);
    Ok((log.users, log.items, pairs, report))
}

/// One source of rows.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    File(&'a Path),
    Batches(&'a [RecordBatch]),
}

impl Input<'_> {
    fn name(self) -> String {
        match self {
            Self::File(path) if is_standard_input(path) => "standard input".into(),
            Self::File(path) => path.display().to_string(),
            Self::Batches(_) => "the table".into(),
        }
    }
}

/// Reads the sources of one data set into one log.
pub(super) struct Reader<'a> {
    options: &'a ReadOptions,
    /// The layout of the first file of text, which settles what the others leave open.
    main: Option<Layout>,
    pub sink: Sink,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self { options, main: None, sink: Sink::default() }
    }

    /// The interactions so far.
    pub fn rows(&self) -> usize {
        self.sink.kept.len()
    }

    /// The log, whose parts end at these rows, with the rows that were only seen, and the report.
    pub fn finish(self, ends: [usize; 3]) -> Result<(Log, Recorder, Report)> {
        self.sink.finish(ends, self.options)
    }

    /// Reads the training part.
    pub fn read_main(&mut self, inputs: &[Input<'_>], needs_times: bool) -> Result<()> {
        let rows = self.read_part(inputs, needs_times, true)?;
        ensure!(rows > 0, "{}: there are no rows of data", inputs[0].name());
        Ok(())
    }

    /// Reads a held-out part, which may be empty or have one row for each user.
    pub fn read(&mut self, inputs: &[Input<'_>], needs_times: bool) -> Result<()> {
        self.read_part(inputs, needs_times, false).map(drop)
    }

    fn read_part(&mut self, inputs: &[Input<'_>], needs_times: bool, is_main: bool) -> Result<usize> {
        let (mut total, mut first) = (0, None);
        self.sink.unnamed_users = 0;
        for &input in inputs {
            let Found { form, rows, header } =
                self.read_one(input, needs_times, is_main && total == 0).with_context(|| input.name())?;
            // The user and the item may be found in a file of tags or clicks too, which is no part of the ratings.
            let names = header.map(|header| {
                header.fields().map(<[u8]>::to_ascii_lowercase).collect::<std::collections::BTreeSet<_>>()
            });
            if let Some(names) = names.filter(|_| rows > 0) {
                let (other, known) = first.get_or_insert_with(|| (input.name(), names.clone()));
                ensure!(*known == names, "{} has other columns than {other}; name the one file to read", input.name());
            }
            total += rows;
            let form = if rows == 0 { "empty".to_owned() } else { form };
            self.sink.report.files.push(FileReport { path: input.name(), form, rows });
        }
        Ok(total)
    }

    fn read_one(&mut self, input: Input<'_>, needs_times: bool, is_main: bool) -> Result<Found> {
        let job = Job { options: self.options, needs_times, sink: &mut self.sink };
        let path = match input {
            Input::File(path) => path,
            Input::Batches(all) => return arrow::read(job, "a table", |choose| arrow::Batches::in_memory(all, choose)),
        };
        let (text, size) = match open::open(path)? {
            Opened::Parquet(file) => return arrow::read(job, "Parquet", |choose| file.parquet(choose)),
            Opened::Zip(Seekable::File(file)) => return sparse::read_npz(file, job),
            Opened::Zip(Seekable::Memory(bytes)) => return sparse::read_npz(Cursor::new(bytes), job),
            Opened::Text(text, size) => (text, size),
        };
        if let Some(size) = size.filter(|_| text.is_cut && job.options.conditions.is_empty()) {
            // Later lines may be longer, so only half of the estimate is taken as sure.
            let lines = memchr::memchr_iter(b'\n', &text.head).count() as u64;
            expect_rows(size / text.head.len() as u64 * lines / 2)?;
        }
        if json::starts(&text.head) {
            return json::read(text.lines(), job);
        }
        if sparse::starts_matrix_market(&text.head) {
            return sparse::read_matrix_market(text.lines(), job);
        }
        let (found, layout) = text::read(text, job, self.main.as_ref(), is_main)?;
        if is_main {
            self.main = Some(layout);
        }
        Ok(found)
    }
}
