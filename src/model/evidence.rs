//! The events, the catalogue and the tables in a model file.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::file::{id_tensors, pair_tensors, read_ids};
use crate::data::{Catalogue, Csr, Events, Evidence, Rules, Timing};
use crate::fs::tensors::{Reader, Tensor};
use crate::score::Tables;
use crate::score::ranker::table::Table;

const PARTS: [&str; 3] = ["train", "valid", "test"];

/// What the JSON document says of them. Formats before 4 have none of it.
#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    timing: Timing,
    rules: Rules,
    /// The names of the catalogue's columns, and which holds the titles.
    catalogue: Option<(Vec<String>, Option<usize>)>,
    /// The name of each table, and its number of columns.
    tables: Vec<(String, usize)>,
}

pub fn write<'a>(evidence: &'a Evidence, tables: &'a Tables, all: &mut Vec<Tensor<'a>>) -> Outline {
    for (part, events) in PARTS.iter().zip(evidence.events.iter().flatten()) {
        all.push(Tensor::list(&format!("{part}_event_offsets"), events.offsets()));
        all.push(Tensor::list::<u64>(&format!("{part}_events"), bytemuck::cast_slice(events.all())).in_rows(2));
    }
    if let Some(Catalogue { ids, cells, .. }) = &evidence.catalogue {
        all.extend(id_tensors(("catalogue", ids)));
        all.extend(cells.iter().enumerate().flat_map(|(n, cells)| id_tensors((&format!("catalogue_{n}"), cells))));
    }
    for (name, Table { pattern, weights }) in &tables.by_name {
        all.extend(pair_tensors((name, pattern)));
        all.push(Tensor::list(&format!("{name}_weights"), weights));
    }
    all.extend((!tables.statistics.is_empty()).then(|| Tensor::list("item_statistics", &tables.statistics)));
    Outline {
        timing: evidence.timing,
        rules: evidence.rules.clone(),
        catalogue: evidence.catalogue.as_ref().map(|it| (it.names.clone(), it.title)),
        tables: tables.by_name.iter().map(|(name, table)| (name.clone(), table.pattern.columns())).collect(),
    }
}

pub fn read(
    file: &Reader,
    Outline { timing, rules, catalogue, tables }: Outline,
    [users, items]: [usize; 2],
) -> Result<(Evidence, Tables)> {
    let part = |part: &str| {
        let words: Vec<u64> = file.list(&format!("{part}_events"))?;
        let all = bytemuck::try_cast_slice(&words).ok().with_context(|| file.damaged("its events"))?.to_vec();
        Events::from_parts(users, items, file.list(&format!("{part}_event_offsets"))?, all)
            .with_context(|| file.damaged("its events"))
    };
    let events = file
        .has("train_events")
        .then(|| anyhow::Ok([part(PARTS[0])?, part(PARTS[1])?, part(PARTS[2])?]))
        .transpose()?;
    let read_catalogue = |(names, title): (Vec<String>, Option<usize>)| {
        let ids = read_ids(file, "catalogue")?;
        let cells = (0..names.len()).map(|n| read_ids(file, &format!("catalogue_{n}"))).collect::<Result<Vec<_>>>()?;
        let fits = cells.iter().all(|cells| cells.len() == ids.len()) && title.is_none_or(|title| title < names.len());
        ensure!(fits, file.damaged("its catalogue"));
        Ok(Catalogue { ids, names, title, cells })
    };
    let table = |(name, columns): (String, usize)| {
        let (offsets, indices) = (file.list(&format!("{name}_offsets"))?, file.list(&format!("{name}_items"))?);
        let fits = offsets.len() == items + 1
            && if name == "tags" { columns <= crate::data::MAX_IDS } else { columns == items };
        ensure!(fits, file.damaged("its tables"));
        let weights = file.list(&format!("{name}_weights"))?;
        let table = Csr::from_parts(columns, offsets, indices).and_then(|pattern| Table::new(pattern, weights));
        Ok((name, table.with_context(|| file.damaged("its tables"))?))
    };
    let statistics = if file.has("item_statistics") { file.list("item_statistics")? } else { Vec::new() };
    let periodic = !matches!(timing, Timing::Cutoff { period: ..=0 });
    ensure!(periodic && crate::score::resident::in_range(&statistics), file.damaged("its settings"));
    let tables = Tables { by_name: tables.into_iter().map(table).collect::<Result<_>>()?, statistics };
    Ok((Evidence { events, timing, catalogue: catalogue.map(read_catalogue).transpose()?, rules }, tables))
}
