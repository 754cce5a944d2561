//! Reading Arrow batches, from Parquet or from memory.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch, downcast_integer_array};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::reader::ChunkReader;

use super::columns::{Columns, of_interest};
use super::row::Row;
use super::table::{Found, Job, SAMPLE_ROWS, Table};
use super::times::Instant;
use crate::data::recorder::expect_rows;
use crate::data::spelling::push_from_unicode;

const BATCH_ROWS: usize = 1 << 14;
const DAMAGED: &str = "the Parquet file is cut off or damaged";

/// Chooses columns by the names in a header.
pub type Choose<'a> = &'a dyn Fn(&Row) -> Vec<usize>;

/// Batches that hold some columns of a table.
pub struct Batches<'a> {
    pub header: Row,
    /// The place in the header of each column that the batches have.
    chosen: Vec<usize>,
    pub rows: u64,
    batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
}

impl<'a> Batches<'a> {
    pub fn in_memory(batches: &'a [RecordBatch], choose: Choose<'_>) -> Result<Self> {
        let schema = batches.first().context("the table has no rows of data")?.schema();
        ensure!(
            batches.iter().all(|batch| batch.schema().fields() == schema.fields()),
            "the batches differ in columns"
        );
        let (header, rows) = (header(&schema), batches.iter().map(|batch| batch.num_rows() as u64).sum());
        let (chosen, kept) = (choose(&header), choose(&header));
        Ok(Self { header, chosen, rows, batches: Box::new(batches.iter().map(move |batch| Ok(batch.project(&kept)?))) })
    }

    pub fn of_parquet(file: impl ChunkReader + 'static, choose: Choose<'_>) -> Result<Self> {
        let footer = || format!("{DAMAGED} in its footer");
        let builder = guarded(|| Ok(ParquetRecordBatchReaderBuilder::try_new(file)?)).with_context(footer)?;
        let (header, rows) = (header(builder.schema()), builder.metadata().file_metadata().num_rows().max(0) as u64);
        let chosen = choose(&header);
        let mask = ProjectionMask::roots(builder.parquet_schema(), chosen.iter().copied());
        let mut reader =
            guarded(|| Ok(builder.with_projection(mask).with_batch_size(BATCH_ROWS).build()?)).with_context(footer)?;
        let (mut done, any) = (0, !chosen.is_empty());
        let mut next = move || {
            let batch =
                guarded(|| Ok(reader.next().transpose()?)).with_context(|| format!("after row {done}: {DAMAGED}"))?;
            done += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            ensure!(batch.is_some() || done == rows, "after row {done}: {DAMAGED}, as it should have {rows} rows");
            Ok(batch)
        };
        Ok(Self {
            header,
            chosen,
            rows,
            batches: Box::new(std::iter::from_fn(move || next().transpose().filter(|_| any))),
        })
    }

    /// Shows `take` every row as text.
    pub fn for_each(self, mut take: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut row = Row::default();
        for batch in self.batches {
            let batch = batch?;
            let writers = writers(&batch, &self.chosen, &self.header, |at| is_readable(&batch, &self.chosen, at))?;
            for at in 0..batch.num_rows() {
                let number = row.line + 1;
                fill(&mut row, number, &writers, at)
                    .and_then(|()| take(&row))
                    .with_context(|| format!("row {number}"))?;
            }
        }
        Ok(())
    }
}

/// The Parquet library panics on some damage.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    DECODING.set(true);
    let result = catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(false);
    result.unwrap_or_else(|_| Err(anyhow!("its bytes cannot be decoded")))
}

thread_local!(static DECODING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Whether a panic on this thread would now become an error, so that a panic hook need not show it.
pub fn is_decoding() -> bool {
    DECODING.get()
}

fn header(schema: &Schema) -> Row {
    Row::of(schema.fields().iter().map(|field| field.name()))
}

/// Reads the interactions of the batches that `open` gives.
pub fn read<'a>(job: Job<'_>, form: &str, open: impl FnOnce(Choose<'_>) -> Result<Batches<'a>>) -> Result<Found> {
    let Batches { header, chosen, rows, mut batches } = open(&|header| of_interest(header, job.options))?;
    if job.options.conditions.is_empty() && !job.options.skip_missing {
        expect_rows(rows)?;
    }
    let (mut first, mut sample) = (Vec::new(), Vec::new());
    while sample.len() < SAMPLE_ROWS
        && let Some(batch) = batches.next().transpose()?
    {
        // A column that cannot be read matters only if it turns out to be used.
        let readable = writers(&batch, &chosen, &header, |at| is_readable(&batch, &chosen, at))?;
        for at in 0..batch.num_rows().min(SAMPLE_ROWS) {
            let mut row = Row::default();
            readable.iter().for_each(|(column, write)| _ = row.set(*column, |out| write(at, out)));
            sample.push(row);
        }
        drop(readable);
        first.push(Ok(batch));
    }

    let (columns, tested) = (Columns::named(header), job.options.conditions.len());
    let mut table = Table::new(&columns, &sample, job)?;
    let (used, header, mut row) = (table.used(), columns.header.as_ref().expect("it was named"), Row::default());
    let time = table.time_column().filter(|time| !used[used.len() - tested..].contains(time));
    for batch in first.into_iter().chain(batches) {
        let batch = batch?;
        for (&at, array) in chosen.iter().zip(batch.columns()).filter(|(at, _)| used.contains(at)) {
            let single = !matches!(array.data_type(), DataType::List(_) | DataType::LargeList(_));
            ensure!(single, "expected one value a row in {}, found a list; give each a row", columns.label(at));
        }
        let is_text =
            |column| chosen.iter().zip(batch.columns()).any(|(&at, array)| at == column && is_text(array.data_type()));
        table.sink.text_ids = [table.user, table.item].map(is_text);
        let clock = chosen.iter().position(|&at| Some(at) == time).and_then(|at| clock(batch.column(at)));
        // Spelling out ratings is slow, and most say nothing.
        let is_unsigned =
            |column| chosen.iter().position(|&at| at == column).is_some_and(|at| !may_be_negative(batch.column(at)));
        let idle = table.idle_rating().filter(|&column| is_unsigned(column));
        let writers = writers(&batch, &chosen, header, |at| {
            used.contains(&at) && Some(at) != idle && (clock.is_none() || Some(at) != time)
        })?;
        for at in 0..batch.num_rows() {
            let number = row.line + 1;
            let taken = fill(&mut row, number, &writers, at)
                .and_then(|()| table.take_at(&row, clock.as_ref().map(|it| it(at))));
            taken.with_context(|| format!("row {number}"))?;
        }
    }
    Ok(Found { form: format!("{form}, with {}", table.finish()), rows: row.line as usize, header: columns.header })
}

/// Appends the text of one value of an array; nothing for a gap.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

fn writers<'a>(
    batch: &'a RecordBatch,
    chosen: &[usize],
    header: &Row,
    wanted: impl Fn(usize) -> bool,
) -> Result<Vec<(usize, Writer<'a>)>> {
    let name = |at: usize| format!("column {}", crate::data::report::quoted(header.get(at)));
    let columns = chosen.iter().copied().zip(batch.columns()).filter(|(at, _)| wanted(*at));
    columns.map(|(at, array)| Ok((at, writer(array).with_context(|| name(at))?))).collect()
}

fn is_readable(batch: &RecordBatch, chosen: &[usize], column: usize) -> bool {
    chosen.iter().zip(batch.columns()).any(|(&at, array)| at == column && writer(array).is_ok())
}

#[inline]
fn fill(row: &mut Row, number: u64, writers: &[(usize, Writer<'_>)], at: usize) -> Result<()> {
    row.reset(number);
    writers.iter().try_for_each(|(column, write)| row.set(*column, |out| write(at, out)))
}

fn writer(array: &dyn Array) -> Result<Writer<'_>> {
    fn valid<'a>(array: &'a dyn Array, write: impl Fn(usize, &mut Vec<u8>) -> Result<()> + 'a) -> Writer<'a> {
        let gaps = array.nulls();
        Box::new(move |at, out| if gaps.is_some_and(|gaps| gaps.is_null(at)) { Ok(()) } else { write(at, out) })
    }
    fn plain<'a>(array: &'a dyn Array, write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
        valid(array, move |at, out| {
            write(at, out);
            Ok(())
        })
    }
    macro_rules! each {
        ($values:expr, $write:expr) => {{
            let values = $values;
            plain(array, move |at, out| $write(values.value(at), out))
        }};
    }
    let bytes = |value: &[u8], out: &mut Vec<u8>| out.extend_from_slice(value);
    if let Some(clock) = clock(array) {
        let text = move |at| clock(at).map(|time| time.describe(false)).unwrap_or_default();
        return Ok(plain(array, move |at, out| out.extend(text(at).trim_end_matches(" 00:00:00").bytes())));
    }
    Ok(match array.data_type() {
        DataType::Null => Box::new(|_, _| Ok(())),
        DataType::Boolean => each!(array.as_boolean(), |value, out| bytes(if value { b"true" } else { b"false" }, out)),
        DataType::Utf8 => each!(array.as_string::<i32>(), push_from_unicode),
        DataType::LargeUtf8 => each!(array.as_string::<i64>(), push_from_unicode),
        DataType::Utf8View => each!(array.as_string_view(), push_from_unicode),
        DataType::Binary => each!(array.as_binary::<i32>(), bytes),
        DataType::LargeBinary => each!(array.as_binary::<i64>(), bytes),
        DataType::BinaryView => each!(array.as_binary_view(), bytes),
        DataType::FixedSizeBinary(_) => each!(array.as_fixed_size_binary(), push_hex),
        DataType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>();
            plain(array, move |at, out| out.extend(values.value_as_string(at).bytes()))
        }
        DataType::Float16 => floats::<Float16Type, _>(array, 11, |value| value.to_f32()),
        DataType::Float32 => floats::<Float32Type, _>(array, 24, |value| value),
        DataType::Float64 => floats::<Float64Type, _>(array, 53, |value| value),
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let keys = if dictionary.values().is_empty() { Vec::new() } else { dictionary.normalized_keys() };
            let write = writer(dictionary.values())?;
            valid(array, move |at, out| keys.get(at).map_or(Ok(()), |&key| write(key, out)))
        }
        DataType::List(_) => joined(array.as_list::<i32>())?,
        DataType::LargeList(_) => joined(array.as_list::<i64>())?,
        _ => downcast_integer_array!(
            array => plain(array, move |at, out| bytes(itoa::Buffer::new().format(array.value(at)).as_bytes(), out)),
            other => bail!("expected text, numbers or times, found {other}"),
        ),
    })
}

/// Writes the values of a list with bars between them, as the tags of a catalogue are.
fn joined<O: arrow_array::OffsetSizeTrait>(lists: &arrow_array::GenericListArray<O>) -> Result<Writer<'_>> {
    let (write, offsets) = (writer(lists.values())?, lists.value_offsets());
    Ok(Box::new(move |at, out| {
        (offsets[at].as_usize()..offsets[at + 1].as_usize()).enumerate().try_for_each(|(n, value)| {
            out.extend((n > 0).then_some(b'|'));
            write(value, out)
        })
    }))
}

/// Writes a whole float as the integer that it stands for. One beyond the `digits` that its type holds exactly is
/// written with an exponent and no sign, which marks it as rounded and is still a number.
fn floats<'a, T: ArrowPrimitiveType, F: zmij::Float + Into<f64> + Copy + 'a>(
    array: &'a dyn Array,
    digits: i32,
    widen: fn(T::Native) -> F,
) -> Writer<'a> {
    let values = array.as_primitive::<T>();
    Box::new(move |at, out| {
        let value = widen(values.value(at));
        match value.into() {
            number if number.is_nan() || values.is_null(at) => {}
            whole if whole.abs() <= 2f64.powi(digits) && whole as i64 as f64 == whole => {
                out.extend_from_slice(itoa::Buffer::new().format(whole as i64).as_bytes());
            }
            large if large.abs() > 2f64.powi(digits) => out.extend(format!("{large:.17E}").bytes()),
            _ => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
        }
        Ok(())
    })
}

fn is_text(kind: &DataType) -> bool {
    if let DataType::Dictionary(_, values) = kind { is_text(values) } else { !kind.is_numeric() }
}

fn may_be_negative(array: &dyn Array) -> bool {
    fn any<T: ArrowPrimitiveType>(array: &dyn Array) -> Option<bool> {
        Some(array.as_primitive_opt::<T>()?.values().iter().any(|value| *value < T::Native::default()))
    }
    [any::<Float64Type>, any::<Float32Type>, any::<Int64Type>, any::<Int32Type>]
        .iter()
        .find_map(|any| any(array))
        .unwrap_or(true)
}

/// A UUID with its dashes, or any other bytes of fixed length without.
fn push_hex(value: &[u8], out: &mut Vec<u8>) {
    for (at, byte) in value.iter().enumerate() {
        out.extend((value.len() == 16 && matches!(at, 4 | 6 | 8 | 10)).then_some(b'-'));
        out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
}

/// The times of an array whose type is a date or a timestamp; `None` for a gap or a placeholder.
fn clock(array: &dyn Array) -> Option<Box<dyn Fn(usize) -> Option<Instant> + '_>> {
    fn counts<T: ArrowPrimitiveType<Native: Into<i64>>>(
        array: &dyn Array,
        unit: i64,
    ) -> Box<dyn Fn(usize) -> Option<Instant> + '_> {
        let values = array.as_primitive::<T>();
        Box::new(move |at| {
            Instant::from_count(values.value(at).into(), unit)
                .filter(|time| values.is_valid(at) && !time.is_placeholder())
        })
    }
    Some(match array.data_type() {
        DataType::Date32 => counts::<Date32Type>(array, 86_400_000_000_000),
        DataType::Date64 => counts::<Date64Type>(array, 1_000_000),
        DataType::Timestamp(TimeUnit::Second, _) => counts::<TimestampSecondType>(array, 1_000_000_000),
        DataType::Timestamp(TimeUnit::Millisecond, _) => counts::<TimestampMillisecondType>(array, 1_000_000),
        DataType::Timestamp(TimeUnit::Microsecond, _) => counts::<TimestampMicrosecondType>(array, 1000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => counts::<TimestampNanosecondType>(array, 1),
        _ => return None,
    })
}
