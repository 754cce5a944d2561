//! Times loading generated tables, from opening the file to the three parts.
//!
//! `cargo bench --bench read -- [ROWS]`; the default is five million rows.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch};
use mgcf_engine::data::{Source, SplitBy, Synth};
use mgcf_engine::random::{derive, shuffled};

/// A kind of file.
struct Case {
    name: &'static str,
    /// Rows for each user, and for each item.
    rows_per_id: [usize; 2],
    header: &'static str,
    /// Whether the rows are stored as Parquet, and not as the text of `row`.
    parquet: bool,
    shuffle: bool,
    split_by: SplitBy,
    row: fn(user: u32, item: u32, time: u32) -> String,
}

fn main() -> Result<()> {
    let rows = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(5_000_000);
    let row = |user, item, time| format!("{user},{item},4.5,{time}");
    let plain = Case {
        name: "",
        header: "userId,movieId,rating,timestamp",
        parquet: false,
        rows_per_id: [7, 16],
        shuffle: true,
        split_by: SplitBy::Random,
        row,
    };
    let cases = [
        Case { name: "few ids, rows by user", rows_per_id: [150, 100], shuffle: false, ..plain },
        Case { name: "many ids, shuffled", ..plain },
        Case { name: "the same, split by time", split_by: SplitBy::Time, ..plain },
        Case { name: "the same, quoted", row: |u, i, time| format!(r#""{u}","{i}","4.5","{time}""#), ..plain },
        Case {
            name: "the same, 16-byte ids",
            row: |u, i, time| format!("{:016x},{:016x},4.5,{time}", derive(0, u.into()), derive(1, i.into())),
            ..plain
        },
        Case { name: "Parquet, few ids", parquet: true, rows_per_id: [150, 100], shuffle: false, ..plain },
        Case { name: "Parquet, many ids", parquet: true, ..plain },
        Case {
            name: "JSON Lines, many ids",
            header: "",
            row: |u, i, time| format!(r#"{{"userId": {u}, "movieId": "{i}", "rating": 4.5, "timestamp": {time}}}"#),
            ..plain
        },
    ];
    println!("{:<26}{:>12}{:>10}{:>16}", "case", "ids", "seconds", "million rows/s");
    cases.iter().try_for_each(|case| measure(case, rows))
}

fn measure(case: &Case, rows: usize) -> Result<()> {
    let [users, items] = case.rows_per_id.map(|each| rows.div_ceil(each));
    let pairs: Vec<_> = Synth { users, items, pairs: rows, seed: 1 }.generate()?.pairs().collect();
    let folder = tempfile::tempdir()?;
    let mut source = Source::new(folder.path().join("ratings.csv"));
    source.split.by = case.split_by;
    let pair = |at: u32| pairs[if case.shuffle { shuffled(2, at, rows as u32) } else { at } as usize];
    mgcf_engine::fs::write(&source.data, |out| {
        if case.parquet {
            let column = |value: &dyn Fn(u32) -> u32| {
                Arc::new(Int64Array::from_iter_values((0..rows as u32).map(|at| value(at).into()))) as ArrayRef
            };
            let ratings = Arc::new(Float32Array::from(vec![4.5; rows]));
            let columns =
                [column(&|at| pair(at).0), column(&|at| pair(at).1), ratings, column(&|at| 1_600_000_000 + at)];
            let batch = RecordBatch::try_from_iter(case.header.split(',').zip(columns))?;
            let snappy = parquet::file::properties::WriterProperties::builder()
                .set_compression(parquet::basic::Compression::SNAPPY);
            let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(snappy.build()))?;
            writer.write(&batch)?;
            return Ok(out.write_all(&writer.into_inner()?)?);
        }
        writeln!(out, "{}", case.header)?;
        (0..rows as u32)
            .try_for_each(|at| Ok(writeln!(out, "{}", (case.row)(pair(at).0, pair(at).1, 1_600_000_000 + at))?))
    })?;

    let mut best = f64::INFINITY;
    for _ in 0..3 {
        let start = Instant::now();
        let data = source.load()?;
        best = best.min(start.elapsed().as_secs_f64());
        let found = (data.users.len(), data.items.len(), data.parts().iter().map(|part| part.len()).sum());
        ensure!(found == (users, items, rows), "{}: read {found:?}, not {:?}", case.name, (users, items, rows));
    }
    println!("{:<26}{:>12}{best:>10.3}{:>16.1}", case.name, users + items, rows as f64 / best / 1e6);
    Ok(())
}
