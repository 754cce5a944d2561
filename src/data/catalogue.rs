//! What is known of the items apart from the log: titles, categories, tags and text.

use anyhow::{Context, Result};
use bstr::{BStr, ByteSlice};

use super::ids::Interner;
use super::{Column, Condition, Csr, Ids};

/// The words of one cell that count as tags. Long descriptions add little after that.
const MOST_WORDS: usize = 64;

/// A table with one row for each item.
#[derive(Clone, Debug, PartialEq)]
pub struct Catalogue {
    /// The items.
    pub ids: Ids,
    /// The names of the other columns; without a header, their positions.
    pub names: Vec<String>,
    /// Which of those holds the titles.
    pub title: Option<usize>,
    /// For each column, each item's cell.
    pub cells: Vec<Ids>,
}

impl Catalogue {
    /// An item's title, if it has one.
    pub fn title(&self, id: &[u8]) -> Option<&BStr> {
        Some(self.cells[self.title?].get(self.ids.find(id)?).as_bstr()).filter(|title| !title.is_empty())
    }

    /// The items whose cell in the condition's column, or one of its tags, has one of the values, in any case.
    pub fn select(&self, Condition { column, values }: &Condition) -> Result<Vec<&[u8]>> {
        let wanted = column.to_string().to_lowercase();
        let position = |test: &dyn Fn(&str) -> bool| self.names.iter().position(|name| test(&name.to_lowercase()));
        // A file without a header has one column of tags at most times, whatever it is called.
        let unnamed = self.names.iter().all(|name| name.parse::<usize>().is_ok()) && matches!(column, Column::Name(_));
        let found = position(&|name| name == wanted)
            .or_else(|| position(&|name| name.trim_end_matches('s') == wanted.trim_end_matches('s')));
        let found = found.or((unnamed && self.names.len() == 2).then_some(1));
        let cells = &self.cells
            [found.with_context(|| format!("the catalogue has no column {wanted:?}; it has {:?}", self.names))?];
        let values: Vec<_> = values.iter().map(|value| value.as_bytes().to_lowercase()).collect();
        let passes =
            |cell: &[u8]| cell.split_str("|").chain([cell]).any(|tag| values.contains(&tag.trim().to_lowercase()));
        Ok(self.ids.iter().zip(cells.iter()).filter(|(_, cell)| passes(cell)).map(|(id, _)| id).collect())
    }

    /// The tags of each of `items`, as items × tags. Titles and text give their words. A tag that only one item has
    /// links nothing, and is left out.
    pub fn tags(&self, items: &Ids) -> Csr {
        let (rows, mut tags, mut pairs, mut name) =
            (items.places_in(&self.ids), Interner::default(), Vec::new(), Vec::new());
        for (column, cells) in self.cells.iter().enumerate() {
            let words: usize =
                cells.iter().take(1000).map(|cell| cell.fields().count() / cell.split_str("|").count()).sum();
            let is_text = self.title == Some(column) || words > 4 * cells.len().min(1000);
            for (item, cell) in
                (0..).zip(&rows).filter_map(|(item, row)| Some((item, cells.get((*row)?).to_lowercase())))
            {
                let parts =
                    cell.fields_with(|it| if is_text { !it.is_alphanumeric() } else { it == '|' }).map(ByteSlice::trim);
                for tag in parts.filter(|tag| !tag.is_empty()).take(MOST_WORDS) {
                    name.clear();
                    name.extend((column as u32).to_le_bytes().iter().chain(tag));
                    pairs.push((item, tags.index(&name)));
                }
            }
        }
        let all = Csr::from_pairs(items.len(), tags.ids.len(), pairs.into_iter());
        let counts = all.column_counts();
        all.filtered(|_, tag| counts[tag as usize] > 1)
    }
}
