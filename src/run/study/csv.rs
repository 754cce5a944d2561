//! The table of results for programs and spreadsheets.

use anyhow::Result;

use super::table::{Form, POPULAR};
use super::{Results, caption};
use crate::data::spelling::spreadsheet_safe;

impl Results {
    /// The table as CSV, unrounded, with each deviation in a column of its own. The caption is in the last column of
    /// the first row.
    pub fn csv(&self) -> Result<String> {
        let guarded = |text: &str| spreadsheet_safe(text.as_bytes()).into_owned();
        let number = |value: Option<f64>| value.map(|value| value.to_string().into_bytes()).unwrap_or_default();
        let rows = || self.rows.iter().map(Some).chain([None]);
        let text = |of: &dyn Fn(&super::Row) -> String, popular: &str| -> Vec<_> {
            rows().map(|row| guarded(&row.map_or(popular.into(), of))).collect()
        };
        let mut columns = vec![("name".to_owned(), text(&|row| row.name.clone(), POPULAR))];
        for column in self.columns(&self.ks).into_iter().chain(self.breakdown()) {
            let figures = || column.figures.iter().copied();
            columns.push((column.key.clone(), figures().map(|one| number(one.map(|one| one.mean))).collect()));
            if matches!(column.form, Form::Decimals(_)) {
                let deviations = figures().map(|one| number(one.and_then(|one| one.deviation)));
                columns.push((format!("{}_deviation", column.key), deviations.collect()));
            }
        }
        columns.push(("runs".into(), text(&|row| row.runs.len().to_string(), "")));
        columns.push(("failed".into(), text(&|row| row.failed().to_string(), "")));
        if self.chosen.is_some() {
            columns.push(("chosen".into(), text(&|row| self.is_chosen(row).to_string(), "")));
        }
        columns.push(("settings".into(), text(&|row| caption::listed(row, |_| true), "")));
        columns.push(("caption".into(), vec![guarded(&self.caption)]));

        let mut out = csv::Writer::from_writer(Vec::new());
        out.write_record(columns.iter().map(|(name, _)| name))?;
        for index in 0..rows().count() {
            out.write_record(columns.iter().map(|(_, cells)| cells.get(index).map_or(&[][..], Vec::as_slice)))?;
        }
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}
