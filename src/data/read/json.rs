//! Reading JSON Lines: one object a line, whose keys are the columns.

use std::borrow::Cow;
use std::fmt;
use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::Columns;
use super::row::Row;
use super::table::{Found, Job, SAMPLE_ROWS, Table};
use super::text::Lines;
use crate::data::spelling::push_from_unicode;

/// An object with more keys than this is a map from ids, and no record.
const MOST_KEYS: usize = 1000;

/// Whether text starts as JSON Lines does.
pub fn starts(head: &[u8]) -> bool {
    head.trim_ascii_start().strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

/// The objects of a file.
pub struct Records<R> {
    lines: Lines<R>,
    /// The first lines, with their numbers.
    first: Vec<(u64, Vec<u8>)>,
    /// The keys of those, in order of appearance. A key of a nested object is `outer.inner`.
    keys: Vec<String>,
    /// Whether an array is a list of tags, and no error.
    pub tags: bool,
}

impl<R: BufRead> Records<R> {
    pub fn new(mut lines: Lines<R>) -> Result<Self> {
        let (mut first, mut keys, mut line) = (Vec::new(), Vec::<String>::new(), Vec::new());
        while first.len() < SAMPLE_ROWS && lines.next(&mut line)? {
            let mut add = |key: String| {
                if keys.len() < MOST_KEYS && !keys.contains(&key) {
                    keys.push(key);
                }
                Ok(())
            };
            let listed = entries(&line, |key, value| match value.starts_with('{') {
                true => entries(value.as_bytes(), |inner, _| add(format!("{key}.{inner}"))),
                false => add(key.into()),
            });
            listed.with_context(|| format!("line {}", lines.number))?;
            first.push((lines.number, line.clone()));
        }
        Ok(Self { lines, first, keys, tags: false })
    }

    pub fn header(&self) -> Row {
        Row::of(&self.keys)
    }

    /// Shows `take` every object as a row in which the `used` columns are filled, and returns their number.
    pub fn for_each(mut self, used: &[usize], mut take: impl FnMut(&Row) -> Result<()>) -> Result<usize> {
        let wanted: Vec<_> = used.iter().map(|&column| (column, self.keys[column].as_str())).collect();
        let (mut row, mut count, mut line) = (Row::default(), 0, Vec::new());
        let mut one = |number: u64, line: &[u8]| {
            if line.trim_ascii().is_empty() {
                return Ok(());
            }
            count += 1;
            row.reset(number);
            fill(&mut row, line, &wanted, self.tags).and_then(|()| take(&row)).with_context(|| format!("line {number}"))
        };
        self.first.iter().try_for_each(|(number, line)| one(*number, line))?;
        while self.lines.next(&mut line)? {
            one(self.lines.number, &line)?;
        }
        Ok(count)
    }
}

pub fn read(lines: Lines<impl BufRead>, job: Job<'_>) -> Result<Found> {
    let records = Records::new(lines)?;
    let columns = Columns::named(records.header());
    let likely = super::columns::of_interest(&records.header(), job.options);
    let likely: Vec<_> = likely.into_iter().map(|column| (column, records.keys[column].as_str())).collect();
    let sampled = |(_, line): &(u64, Vec<u8>)| {
        let mut row = Row::default();
        fill(&mut row, line, &likely, false).ok().map(|()| row)
    };
    let sample: Vec<Row> = records.first.iter().filter_map(sampled).filter(|row| row.width() > 0).collect();
    let mut table = Table::new(&columns, &sample, job)?;
    let rows = records.for_each(&table.used(), |row| table.take(row))?;
    Ok(Found { form: format!("JSON Lines, with {}", table.finish()), rows, header: None })
}

#[inline]
fn fill(row: &mut Row, line: &[u8], wanted: &[(usize, &str)], tags: bool) -> Result<()> {
    entries(line, |key, value| {
        for &(column, name) in wanted {
            if name == key {
                row.set(column, |out| push_value(key, value, tags, out))?;
            } else if value.starts_with('{')
                && let Some(inner) = name.strip_prefix(key).and_then(|rest| rest.strip_prefix('.'))
            {
                fill(row, value.as_bytes(), &[(column, inner)], tags)?;
            }
        }
        Ok(())
    })
}

#[inline]
fn push_value(key: &str, value: &str, tags: bool, out: &mut Vec<u8>) -> Result<()> {
    match value.as_bytes() {
        b"null" => {}
        [b'"', ..] if value.contains('\\') => push_from_unicode(&serde_json::from_str::<String>(value)?, out),
        [b'"', ..] => push_from_unicode(&value[1..value.len() - 1], out),
        [b'[', ..] if tags => {
            for (n, tag) in serde_json::from_str::<Vec<&RawValue>>(value)?.into_iter().enumerate() {
                out.extend((n > 0).then_some(b'|'));
                push_value(key, tag.get(), tags, out)?;
            }
        }
        [b'{', ..] if tags => {}
        [b'[' | b'{', ..] => bail!("expected one value for {key:?}, found several; give each of them a line"),
        // A whole number is the same id with or without a decimal point.
        number => out.extend_from_slice(number.strip_suffix(b".0").unwrap_or(number)),
    }
    Ok(())
}

/// Shows `each` the keys of an object, with the text of their values. A blank line has none.
#[inline]
fn entries(line: &[u8], each: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
    struct Entries<F>(F);

    impl<'de, F: FnMut(&str, &str) -> Result<()>> Visitor<'de> for Entries<F> {
        type Value = Result<()>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut result = Ok(());
            while let Some((Key(key), value)) = map.next_entry::<Key<'de>, &'de RawValue>()? {
                result = result.and_then(|()| self.0(&key, value.get()));
            }
            Ok(result)
        }
    }

    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    let mut parser = serde_json::Deserializer::from_str(str::from_utf8(line).context("JSON must be UTF-8")?);
    let parsed = parser.deserialize_map(Entries(each)).and_then(|result| parser.end().map(|()| result));
    parsed.map_err(|error| {
        anyhow!("expected one whole JSON object a line: {}", error.to_string().replace("line 1 ", ""))
    })?
}
