//! `report.html`.

use anyhow::Result;

use crate::summary::Summary;

/// The page for a run.
pub fn render(summary: &Summary) -> Result<String> {
    Ok(summary.model.name().into())
}
