//! Lists as Arrow batches, and as Parquet.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Float32Array, Int32Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{List, Subject};
use crate::data::spelling::unicode;

/// A row for each item of each list, with the columns of CSV. What CSV leaves empty is null.
pub fn record_batch(subject: Subject, lists: &[List<'_>]) -> Result<RecordBatch> {
    fn ids<'a>(ids: impl Iterator<Item = Option<&'a [u8]>>) -> ArrayRef {
        Arc::new(StringArray::from_iter(ids.map(|id| id.map(unicode))))
    }
    let rows = || lists.iter().flat_map(|list| (0..list.hits.len()).map(move |place| (list, place)));
    let scores = rows().map(|(list, place)| (!list.fallback).then(|| list.hits[place].score()));
    let main: [ArrayRef; 4] = [
        ids(rows().map(|(list, _)| list.id.map(AsRef::as_ref))),
        Arc::new(Int32Array::from_iter_values(rows().map(|(_, place)| place as i32 + 1))),
        ids(rows().map(|(list, place)| Some(list.model.items.get(list.hits[place].item())))),
        Arc::new(Float32Array::from_iter(scores)),
    ];
    let mut columns: Vec<_> = subject.columns().map(String::from).into_iter().zip(main).collect();
    for n in 0..subject.reasons() {
        let reasons = || rows().map(|(list, place)| list.because(place).nth(n));
        columns.push((format!("because_{}", n + 1), ids(reasons().map(|reason| reason.map(|it| it.0.as_ref())))));
        let contributions = Float32Array::from_iter(reasons().map(|reason| reason.map(|it| it.1)));
        columns.push((format!("contribution_{}", n + 1), Arc::new(contributions)));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true)))?)
}

/// As [`write_lists`](super::write_lists).
pub(super) fn write_parquet<'a>(
    out: &mut dyn Write,
    subject: Subject,
    blocks: impl Iterator<Item = Result<Vec<List<'a>>>>,
) -> Result<usize> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    // The writer wants a place that it can send to another thread, and counts its own offsets.
    let mut writer = ArrowWriter::try_new(Vec::new(), record_batch(subject, &[])?.schema(), Some(properties))?;
    let mut count = 0;
    for lists in blocks {
        let lists = lists?;
        count += lists.len();
        writer.write(&record_batch(subject, &lists)?)?;
        out.write_all(&std::mem::take(writer.inner_mut()))?;
    }
    out.write_all(&writer.into_inner()?)?;
    Ok(count)
}
