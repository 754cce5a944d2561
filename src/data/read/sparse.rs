//! Reading sparse matrices, in Matrix Market's text and in SciPy's `.npz`. A row is a user, and both go by number.

use std::io::{BufRead, Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use npyz::NpyFile;

use super::cells::Cells;
use super::table::{Found, Job};
use super::text::Lines;
use super::values::parse_number;
use crate::data::recorder::expect_rows;
use crate::data::report::quoted;

const ZEROS: &str = "stored zeros";

pub fn starts_matrix_market(head: &[u8]) -> bool {
    head.trim_ascii_start().get(..14).is_some_and(|start| start.eq_ignore_ascii_case(b"%%MatrixMarket"))
}

/// Users and items are numbered from 1, as the file has them.
pub fn read_matrix_market(mut lines: Lines<impl BufRead>, job: Job<'_>) -> Result<Found> {
    let mut line = Vec::new();
    while lines.next(&mut line)? && line.trim_ascii().is_empty() {}
    let banner = line.to_str_lossy().to_lowercase();
    let (dense, has_values) = match banner.split_whitespace().skip(1).collect::<Vec<_>>()[..] {
        [
            "matrix",
            layout @ ("coordinate" | "array"),
            values @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
            "general",
        ] => (layout == "array", values != "pattern"),
        _ => bail!(
            "line {}: expected a general matrix of real numbers, integers or a pattern, found {}",
            lines.number,
            quoted(&line)
        ),
    };
    let sink = &mut *job.sink;
    let mut cells = Cells::new(Job { sink, ..job }, "a Matrix Market file", has_values)?;
    let (mut shape, mut count, mut zeros) = (None::<[u64; 3]>, 0u64, 0);
    while lines.next(&mut line)? {
        let mut fields = line.fields_with(|it| it.is_ascii_whitespace()).peekable();
        if fields.peek().is_none_or(|first| first.starts_with(b"%")) {
            continue;
        }
        let wrong = |expected: &str| format!("line {}: expected {expected}, found {}", lines.number, quoted(&line));
        let mut number = || atoi_simd::parse::<u64, true, true>(fields.next()?).ok();
        let Some([rows, columns, entries]) = shape else {
            let size = number().zip(number()).and_then(|(rows, columns)| {
                Some([rows, columns, if dense { rows.checked_mul(columns) } else { number() }?])
            });
            let size = size.with_context(|| wrong("the size of the matrix"))?;
            expect_rows(if dense { 0 } else { size[2] })?;
            shape = Some(size);
            continue;
        };
        ensure!(count < entries, wrong(&format!("no more than {entries} entries")));
        let place =
            if dense { Some((count % rows.max(1) + 1, count / rows.max(1) + 1)) } else { number().zip(number()) };
        let place = place.filter(|(row, column)| (1..=rows).contains(row) && (1..=columns).contains(column));
        let (user, item) = place.with_context(|| wrong(&format!("a row up to {rows} and a column up to {columns}")))?;
        let value = if has_values { fields.next().unwrap_or_default() } else { b"1" };
        count += 1;
        match parse_number(value).filter(|_| fields.next().is_none()).with_context(|| wrong("one value"))? {
            0.0 => zeros += usize::from(!dense),
            _ => cells.take_numbered(user, item, value)?,
        }
    }
    let entries = shape.map_or(1, |shape| shape[2]);
    ensure!(count == entries, "after line {}: the file is cut off, with {count} of {entries} entries", lines.number);
    let found =
        cells.finish("a Matrix Market matrix, with a row for each user, numbered from 1".into(), count as usize);
    job.sink.report.drop(ZEROS, zeros);
    Ok(found)
}

/// Users and items are numbered from 0, as SciPy has them.
pub fn read_npz(file: impl Read + Seek, job: Job<'_>) -> Result<Found> {
    let mut archive = Archive(zip::ZipArchive::new(file).context("the archive is cut off or damaged at its end")?);
    ensure!(
        archive.0.index_for_name("format.npy").is_some(),
        "expected a sparse matrix from scipy.sparse.save_npz, found other binary data, such as a workbook or an \
         archive; save or unpack it as CSV"
    );
    let format = archive.format().context("format.npy is damaged")?;
    let [shape, values] = ["shape", "data"].map(|name| archive.numbers(name));
    let (values, &[rows, columns]) = (values?, &shape?[..]) else { bail!("expected a matrix of two dimensions") };
    let (users, items) = match format.as_str() {
        "coo" => (archive.numbers("row")?, archive.numbers("col")?),
        "csr" => (expand(&archive.numbers("indptr")?, values.len())?, archive.numbers("indices")?),
        "csc" => (archive.numbers("indices")?, expand(&archive.numbers("indptr")?, values.len())?),
        other => bail!("expected a CSR, CSC or COO matrix, found {other:?}; convert it with tocsr()"),
    };
    ensure!(users.len() == values.len() && items.len() == values.len(), "the matrix's arrays differ in length");
    let sink = &mut *job.sink;
    let (mut cells, mut zeros) = (Cells::new(Job { sink, ..job }, "a sparse matrix", true)?, 0);
    for (entry, ((&user, &item), &value)) in users.iter().zip(&items).zip(&values).enumerate() {
        ensure!((0.0..rows).contains(&user) && (0.0..columns).contains(&item), "entry {entry} lies outside the matrix");
        match value == 0.0 || value.is_nan() {
            true => zeros += 1,
            false => cells.take_numbered(user as u64, item as u64, zmij::Buffer::new().format(value).as_bytes())?,
        }
    }
    let found = cells.finish("a SciPy matrix, with a row for each user, numbered from 0".into(), values.len());
    job.sink.report.drop(ZEROS, zeros);
    Ok(found)
}

/// The row of each entry, from the rows' offsets.
fn expand(offsets: &[f64], entries: usize) -> Result<Vec<f64>> {
    let spans = offsets.first() == Some(&0.0) && offsets.last() == Some(&(entries as f64)) && offsets.is_sorted();
    ensure!(spans, "indptr.npy does not span the entries");
    let rows = offsets.windows(2).zip(0..);
    Ok(rows.flat_map(|(ends, row)| std::iter::repeat_n(f64::from(row), (ends[1] - ends[0]) as usize)).collect())
}

struct Archive<R>(zip::ZipArchive<R>);

impl<R: Read + Seek> Archive<R> {
    /// The bytes of an array's file, which the archive checks at their end.
    fn bytes(&mut self, name: &str) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (self.0.by_name(&format!("{name}.npy"))?, Vec::new());
        expect_rows(file.size() / 8)?;
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// SciPy has written this word both as bytes and as UTF-32.
    fn format(&mut self) -> Result<String> {
        let bytes = self.bytes("format")?;
        let word = NpyFile::new(&bytes[..])?.into_inner();
        Ok(word.iter().filter(|byte| byte.is_ascii_alphabetic()).map(|&byte| char::from(byte)).collect())
    }

    fn numbers(&mut self, name: &str) -> Result<Vec<f64>> {
        let mut read = || {
            let bytes = self.bytes(name)?;
            let mut array = NpyFile::new(&bytes[..])?;
            macro_rules! try_as {
                ($($type:ty),*) => {$(
                    array = match array.try_data::<$type>() {
                        Ok(values) => return values.map(|value| Ok(value? as f64)).collect(),
                        Err(array) => array,
                    };
                )*};
            }
            try_as!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);
            array.data::<bool>()?.map(|value| Ok(f64::from(value?))).collect::<Result<Vec<f64>>>()
        };
        read().with_context(|| format!("{name}.npy is missing or damaged"))
    }
}
