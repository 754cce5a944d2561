//! The table of results for programs and spreadsheets.

use anyhow::Result;

use super::table::{Form, POPULAR};
use super::{Results, caption};
use crate::serve::Format;

/// A cell. Text must not become a formula, while a negative number must stay a number.
enum Cell {
    Text(String),
    Number(Option<f64>),
}

impl Results {
    /// The table as CSV, unrounded, with each deviation in a column of its own. The caption is in the last column of
    /// the first row.
    pub fn csv(&self) -> Result<String> {
        let rows = || self.rows.iter().map(Some).chain([None]);
        let text = |of: &dyn Fn(&super::Row) -> String, popular: &str| -> Vec<_> {
            rows().map(|row| Cell::Text(row.map_or(popular.into(), of))).collect()
        };
        let mut columns = vec![("name".to_owned(), text(&|row| row.name.clone(), POPULAR))];
        for column in self.columns() {
            let figures = || column.figures.iter().copied();
            columns.push((column.key.clone(), figures().map(|one| Cell::Number(one.map(|one| one.mean))).collect()));
            if column.form != Form::Gain {
                let deviations = figures().map(|one| Cell::Number(one.and_then(|one| one.deviation)));
                columns.push((format!("{}_deviation", column.key), deviations.collect()));
            }
        }
        columns.push(("runs".into(), text(&|row| row.runs.len().to_string(), "")));
        columns.push(("failed".into(), text(&|row| row.failed().to_string(), "")));
        if self.chosen.is_some() {
            columns.push(("chosen".into(), text(&|row| self.is_chosen(row).to_string(), "")));
        }
        columns.push(("settings".into(), text(&|row| caption::listed(row, |_| true), "")));
        columns.push(("caption".into(), vec![Cell::Text(self.caption.clone())]));

        let mut out = columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(",").into_bytes();
        for index in 0..rows().count() {
            for (number, (_, cells)) in columns.iter().enumerate() {
                out.push(if number == 0 { b'\n' } else { b',' });
                match cells.get(index) {
                    Some(Cell::Text(text)) => Format::Csv.push_id(text.as_bytes(), &mut out)?,
                    Some(Cell::Number(Some(number))) => out.extend(number.to_string().bytes()),
                    _ => {}
                }
            }
        }
        Ok(String::from_utf8(out)? + "\n")
    }
}
