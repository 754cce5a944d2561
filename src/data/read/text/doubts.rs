//! Files that would read without a fault and still train as nonsense. `--format` overrules each of these checks.

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use crate::data::read::row::Row;
use crate::data::read::tally::{commonest, distinct, mostly};
use crate::data::read::times::{is_date, looks_like_time};
use crate::data::read::values::{is_digits, parse_number};
use crate::data::report::quoted;
use crate::data::{Format, Ids};
use crate::options::Value;

/// Advice that spells out each of these readings.
pub fn readings(formats: &[Format]) -> String {
    let line = |&format: &Format| format!("\n  `format={}`: {}", format.name(), Format::CHOICES[format as usize].1);
    format!("Say which it is:{}", formats.iter().map(line).collect::<String>())
}

/// The error of a file that could have any of these forms.
pub fn ambiguous(row: &Row, cause: &str, formats: &[Format]) -> anyhow::Error {
    anyhow::anyhow!("line {}: {cause}: {}. {}", row.line, row.listed(), readings(formats))
}

/// Checks rows without a header for a first column that holds the same kind of id as the later ones.
pub fn check_not_baskets(rows: &[Row]) -> Result<()> {
    let later: foldhash::HashSet<&[u8]> = rows.iter().flat_map(|row| row.fields().skip(1)).collect();
    let shared = rows.len() >= 5 && mostly(rows.iter(), |row| later.contains(row.get(0)));
    let widths: foldhash::HashSet<usize> = rows.iter().map(Row::filled).collect();
    // Numbers are shared by chance, and a rating may be missing, so it takes more than two widths to suspect them.
    let words = || rows.iter().flat_map(Row::fields).all(|cell| parse_number(cell).is_none());
    let repeats = || !distinct(rows.iter().map(|row| row.get(0)));
    let third_is_shared = || mostly(values(rows, 2), |cell| rows.iter().any(|row| row.get(1) == cell));
    if shared && repeats() && (widths.len() > 2 || words() && third_is_shared()) {
        let cause = "the first column repeats, and holds the same ids as the others";
        return Err(ambiguous(&rows[0], cause, &[Format::Baskets, Format::Adjacency, Format::Table]));
    }
    Ok(())
}

fn values(rows: &[Row], column: usize) -> impl Iterator<Item = &[u8]> + Clone {
    rows.iter().map(move |row| row.get(column)).filter(|value| !value.is_empty())
}

/// Whether a column has many values, all of them numbers from 0 to 10.
pub fn looks_like_ratings(rows: &[Row], column: usize) -> bool {
    let is_rating = |value| parse_number(value).is_some_and(|number| (0.0..=10.0).contains(&number));
    values(rows, column).count() >= 20 && values(rows, column).all(is_rating)
}

/// Checks that the first two columns of a table without a header can be a user and an item.
pub fn check_column_order(rows: &[Row], width: usize) -> Result<()> {
    let always = |column, test: fn(&[u8]) -> bool| !rows.is_empty() && values(rows, column).all(test);
    let later_time = (2..width.min(20)).any(|column| always(column, looks_like_time));
    let many_items = values(rows, 2).all(|value| parse_number(value).is_some_and(|number| number < 1e8))
        && values(rows, 2).filter_map(parse_number).any(|number| number > 100.0);
    let (column, found) =
        match (0..2).find(|&at| always(at, if width > 2 && !later_time { looks_like_time } else { is_date })) {
            Some(column) => (column, "times"),
            None if looks_like_ratings(rows, 1) && many_items => (1, "ratings"),
            None => return Ok(()),
        };
    bail!(
        "line {}: expected ids in column {}, found what look like {found}, such as {}; \
         give the positions of the ids with `user_column` and `item_column`",
        rows[0].line,
        column + 1,
        quoted(rows[0].get(column))
    )
}

/// Checks a training table in which no user has a second row. Only without a header can it be a catalogue.
pub fn check_one_row_each(rows: &[Row], item: usize, has_header: bool) -> Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    let numbered = |word: &[u8]| word.iter().any(u8::is_ascii_digit);
    let is_list = |value: &[u8]| {
        let words = || value.fields_with(|c| " ,;|".contains(c));
        words().count() > 1 && words().all(numbered)
    };
    let no_item_repeats = rows.len() >= 20 && commonest(values(rows, item)).1 == 1;
    let is_title = |value: &[u8]| value.contains(&b' ') || no_item_repeats && !numbered(value);
    ensure!(
        !mostly(values(rows, item), |value| is_list(value) || !has_header && is_title(value)),
        "line {}: expected one interaction a row, but no user has a second row and the items are like {}. \
         This looks like a catalogue, or a list of items in each cell; if it is neither, pass `format=table`",
        first.line,
        quoted(first.get(item))
    );
    Ok(())
}

/// Checks that the first user is not the rule under a header, and the last not a row of totals.
pub fn check_ends(users: &Ids) -> Result<()> {
    let is_rule = |id: &&[u8]| id.len() >= 3 && id.iter().all(|byte| b"-=:+".contains(byte));
    let is_total =
        |id: &&[u8]| ["total", "totals", "grand total", "sum"].iter().any(|it| id.eq_ignore_ascii_case(it.as_bytes()));
    let last = users.len().checked_sub(1).map(|last| users.get(last as u32));
    match users.iter().next().filter(is_rule).or(last.filter(is_total)) {
        Some(id) => {
            bail!(
                "the row of user {} looks like a rule or a total; remove it, or pass `format=table` to keep it",
                quoted(id)
            )
        }
        None => Ok(()),
    }
}

/// Checks one row of adjacency lists, where any words would pass for ids. `numbered` counts the rows so far that
/// start with a number.
#[inline]
pub fn check_list(row: &Row, numbered: &mut usize) -> Result<()> {
    let user = row.get(0);
    if is_digits(user) {
        *numbered += 1;
        return Ok(());
    }
    let unsplit = row.filled() == 1 && user.find_byteset(" \t,;|").is_some();
    let prose = row.filled() > 1 && !row.fields().flatten().any(u8::is_ascii_digit);
    ensure!(
        *numbered == 0 || !(unsplit || prose && *numbered > 1),
        "expected a user and items like those of the other rows, found {}. If that is right, pass `format=adjacency`",
        row.listed()
    );
    Ok(())
}
