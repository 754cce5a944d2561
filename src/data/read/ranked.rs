//! Reading ranked lists, such as another library's recommendations.

use anyhow::{Context, Result, bail, ensure};

use super::Rows;
use super::catalogue::read_rows;
use super::columns::{ITEM, Role, USER};
use super::row::Row;
use crate::data::Ids;
use crate::data::report::quoted;
use crate::data::spelling::unguarded;

/// Lists, by the indices of a data set.
pub struct Ranked {
    /// For each user, their items, best first and each once. One that the data lacks is `None`, and keeps its place.
    pub lists: Vec<Vec<Option<u32>>>,
    /// The rows whose user or item the data lacks.
    pub unknown: usize,
}

/// Reads a table with a row for each user and item. A list is in the order of the column `rank`, or else of `score`
/// from the highest, or else of the rows.
pub fn read_ranked(given: &Rows, users: &Ids, items: &Ids) -> Result<Ranked> {
    let (header, rows) = read_rows(given, items)?;
    let header =
        header.context("expected a header that names the columns of users and items, such as user,item,rank")?;
    let find = |role: &Role| match role.usual(&header)[..] {
        [column] => Ok(column),
        _ => bail!("expected one column of {}s, found {}", role.name, header.listed()),
    };
    let (user, item) = (find(&USER)?, find(&ITEM)?);
    let named = |(name, sign): (&str, f64)| {
        header.fields().position(|field| field.eq_ignore_ascii_case(name.as_bytes())).map(|column| (column, sign))
    };
    let order = [("rank", 1.0), ("score", -1.0), ("prediction", -1.0), ("rating", -1.0)].into_iter().find_map(named);
    let place = |row: &Row| {
        let Some((column, sign)) = order else { return Ok(0.0) };
        let number = str::from_utf8(unguarded(row.get(column))).ok().and_then(|text| text.parse::<f64>().ok());
        let number = number.filter(|number| !number.is_nan());
        number.map(|number| sign * number).with_context(|| {
            format!(
                "line {}: expected a number in {}, found {}",
                row.line,
                quoted(header.get(column)),
                quoted(row.get(column))
            )
        })
    };
    let index = |ids: &Ids, cell: &[u8]| {
        ids.find(cell).or_else(|| ids.find(unguarded(cell))).or_else(|| ids.find(cell.strip_suffix(b".0")?))
    };
    let (mut placed, mut unknown) = (vec![Vec::new(); users.len()], 0);
    for row in &rows {
        let (user, item, place) = (index(users, row.get(user)), index(items, row.get(item)), place(row)?);
        unknown += usize::from(user.and(item).is_none());
        user.into_iter().for_each(|user| placed[user as usize].push((place, item)));
    }
    ensure!(!rows.is_empty(), "there are no rows");
    ensure!(
        2 * unknown < rows.len(),
        "{unknown} of {} rows have a user or item that the data lacks; give the data's own ids, and not indices",
        rows.len()
    );
    let in_order = |mut list: Vec<(f64, Option<u32>)>| {
        let mut listed = foldhash::HashSet::default();
        list.sort_by(|a, b| a.0.total_cmp(&b.0));
        list.into_iter().map(|(_, item)| item).filter(|item| item.is_none() || listed.insert(*item)).collect()
    };
    Ok(Ranked { lists: placed.into_iter().map(in_order).collect(), unknown })
}
