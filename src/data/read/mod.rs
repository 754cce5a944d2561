//! Reading files of interactions.
//!
//! A [`Sample`] of the first rows gives the separator and the [`Layout`]. The file is then streamed once, and every
//! row must agree with that layout.

mod columns;
mod doubts;
mod layout;
mod lines;
mod rows;
mod sample;
mod table;
mod values;

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::layout::Layout;
use self::lines::Text;
pub(super) use self::rows::is_comment;
use self::rows::{Row, Rows};
use self::sample::Sample;
use self::table::Table;
pub(super) use self::values::parse_time;
use super::ids::Interner;
use super::log::Recorder;
use super::report::quoted;
use super::{Csr, FileReport, Ids, ReadOptions, Report};

/// Reads all pairs of one file, unsplit: its users, its items, the users x items matrix and the report.
pub fn read_pairs(path: impl AsRef<Path>, options: &ReadOptions) -> Result<(Ids, Ids, Csr, Report)> {
    let mut reader = Reader::new(options);
    reader.read(path.as_ref(), false)?;
    let (log, mut report) = (reader.recorder.finish()?, reader.report);
    ensure!(!log.pairs.is_empty(), "{}: there are no pairs{}", path.as_ref().display(), report.dropped_in_brief());
    let pairs = log.distinct(0..log.pairs.len(), &mut report);
    let none = Csr::empty(pairs.rows(), pairs.columns());
    report.count(&log.users, &log.items, [&pairs, &none, &none]);
    Ok((log.users, log.items, pairs, report))
}

/// Reads a file with one id a line, in order. Blank lines are skipped, and an id may be quoted.
pub fn read_id_list(path: impl AsRef<Path>) -> Result<Vec<Vec<u8>>> {
    let read = || {
        let mut lines = Text::open(path.as_ref())?.lines();
        let (mut line, mut ids) = (Vec::new(), Vec::new());
        while lines.next(&mut line)? {
            let line = rows::trim(&line);
            let inside = rows::unquoted(line);
            ids.extend(Some(rows::trim(inside.as_deref().unwrap_or(line)).to_vec()).filter(|id| !id.is_empty()));
        }
        anyhow::Ok(ids)
    };
    read().with_context(|| path.as_ref().display().to_string())
}

/// Reads the files of one data set into one log.
pub(super) struct Reader<'a> {
    options: &'a ReadOptions,
    /// The layout of the training file, once that is read.
    main: Option<Layout>,
    pub recorder: Recorder,
    pub report: Report,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self { options, main: None, recorder: Recorder::default(), report: Report::default() }
    }

    /// Reads the training file.
    pub fn read_main(&mut self, path: &Path, keep_times: bool) -> Result<()> {
        self.main = Some(self.read_file(path, keep_times, true).with_context(|| path.display().to_string())?);
        Ok(())
    }

    /// Reads a file of held-out pairs, which may be empty or have one row for each user.
    pub fn read(&mut self, path: &Path, keep_times: bool) -> Result<()> {
        self.read_file(path, keep_times, false).map(drop).with_context(|| path.display().to_string())
    }

    fn read_file(&mut self, path: &Path, keep_times: bool, is_main: bool) -> Result<Layout> {
        let text = Text::open(path)?;
        let sample = Sample::best(&text, self.options);
        let dialect = sample.dialect;
        let (layout, sample) = Layout::detect(sample, self.options, self.main.as_ref())?;
        let mut body = Body { rows: Rows::new(text.lines(), dialect), layout: &layout, skipped: 0, count: 0 };
        let separator = dialect.separator.name();
        let form = if layout.table.is_some() {
            let columns = self.read_table(&mut body, &sample, keep_times, is_main)?;
            format!("a table separated by {separator}, with {columns}")
        } else {
            self.read_lists(&mut body, keep_times)?;
            format!("adjacency lists separated by {separator}")
        };
        ensure!(body.count > 0 || !is_main, "the file has no rows of data");
        if self.options.format.is_none() {
            let [users, items] = self.recorder.ids()?;
            doubts::check_ends(users)?;
            [users, items].into_iter().try_for_each(doubts::check_not_rounded)?;
        }
        self.report.drop("title and comment lines", body.skipped);
        let form = if body.count == 0 { "empty".to_owned() } else { form };
        self.report.files.push(FileReport { path: path.display().to_string(), form, rows: body.count });
        Ok(layout)
    }

    /// Returns the columns that were used, in words.
    fn read_table(
        &mut self,
        body: &mut Body<impl BufRead>,
        sample: &[Row],
        keep_times: bool,
        is_main: bool,
    ) -> Result<String> {
        let options = self.options;
        let columns = body.layout.table.as_ref().expect("the layout is a table's");
        let sibling = self.main.as_ref().and_then(|main| main.table.as_ref()).filter(|it| it.width == columns.width);
        // A held-out file that was cut from the training file has that file's columns, but not its header.
        let columns = sibling.filter(|_| columns.header.is_none()).unwrap_or(columns);
        let mut table = Table::new(columns, sample, options, keep_times)?;
        let told = options.format.is_some() || options.user_column.is_some() || options.item_column.is_some();
        let guessed = !told && columns.header.is_none() && sibling.is_none();
        if guessed {
            doubts::check_column_order(sample, columns.width)?;
        }

        let mut users = Repeats::default();
        body.for_each(|row| {
            users.see(row.get(table.user));
            table.take(row, &mut self.recorder)
        })?;
        if let Some(first) = sample.first().filter(|_| !users.found && options.format.is_none()) {
            ensure!(
                !(guessed && table.is_wide()),
                "line {}: the rows have one width and no user repeats, as in {}. That could be a table, \
                 adjacency lists or a catalogue; pass `format=table` or `format=adjacency`",
                first.line,
                first.listed()
            );
            if is_main {
                doubts::check_one_row_each(sample, table.item, columns.header.is_some())?;
            }
        }
        table.report_drops(&mut self.report);
        Ok(table.describe())
    }

    fn read_lists(&mut self, body: &mut Body<impl BufRead>, keep_times: bool) -> Result<()> {
        let (options, recorder) = (self.options, &mut self.recorder);
        let pairs_before = recorder.len();
        let (mut users, mut numbered) = (Repeats::default(), 0);
        body.for_each(|row| {
            ensure!(
                !keep_times && !options.uses_columns(),
                "expected a table with the columns that the flags need, found adjacency lists, which have only ids"
            );
            let user = row.get(0);
            ensure!(!user.is_empty(), "expected a user first, found {}", row.listed());
            row.check_on_one_line(0..row.width())?;
            if options.format.is_none() {
                doubts::check_list(row, &mut numbered)?;
            }
            users.see(user);
            ensure!(
                !users.found || options.format.is_some(),
                "expected rows of one width, as in a table, or one row for each user, as in adjacency lists; found \
                 many widths and a second row for {}. If that is right, pass `format=table` or `format=adjacency`",
                quoted(user)
            );
            recorder.push_list(user, row.fields().skip(1).filter(|item| !item.is_empty()))
        })?;
        let after_lists = self.main.as_ref().is_some_and(|main| main.table.is_none());
        ensure!(
            body.count == 0 || recorder.len() > pairs_before || after_lists,
            "expected a user and an item, separated by a comma, semicolon, tab, bar, spaces or \"::\"; \
             found one field in every row"
        );
        Ok(())
    }
}

/// The rows of a file that hold data.
struct Body<'a, R> {
    rows: Rows<R>,
    layout: &'a Layout,
    /// Title and comment lines so far.
    skipped: usize,
    /// Rows of data so far.
    count: usize,
}

impl<R: BufRead> Body<'_, R> {
    fn for_each(&mut self, mut take: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let table = self.layout.table.as_ref();
        let header = table.and_then(|table| table.header.as_ref()).map(|header| header.line);
        while let Some(row) = self.rows.next()? {
            let line = row.line;
            ensure!(!row.broken, "line {line}: expected a closing quote and then a separator, found {}", row.listed());
            if line <= self.layout.preamble_end || row.comment {
                self.skipped += usize::from(Some(line) != header);
            } else {
                self.count += 1;
                take(row).with_context(|| format!("line {line}"))?;
            }
        }
        Ok(())
    }
}

/// Watches for the first id that comes twice.
#[derive(Default)]
struct Repeats {
    seen: Interner,
    found: bool,
}

impl Repeats {
    #[inline]
    fn see(&mut self, id: &[u8]) {
        if !self.found {
            let known = self.seen.ids.len();
            if (self.seen.index(id) as usize) < known {
                *self = Self { seen: Interner::default(), found: true };
            }
        }
    }
}
