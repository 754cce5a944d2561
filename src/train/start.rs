//! The table's starting values.

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::data::{Csr, Dataset};
use crate::random;
use crate::store::Model;

/// The rows of an earlier model's table, by the nodes of new data.
pub struct Earlier {
    table: Vec<f32>,
    rows: Vec<Option<u32>>,
}

impl Earlier {
    pub fn new(model: Model, config: &Config, data: &Dataset) -> Result<Self> {
        let (earlier, dim) = (model.config.dim, config.dim);
        ensure!(earlier == dim, "the earlier model has {earlier} dimensions, so --dim {dim} cannot start from it");
        ensure!(!model.table.is_empty(), "a model that was loaded to serve has no table to start from");
        let trained = model.trained_pairs();
        let item_counts = trained.column_counts();
        let (users, items) = (model.users.lookup(), model.items.lookup());
        let users = data.users.iter().map(|id| users.find(id).filter(|&user| !trained.row(user as usize).is_empty()));
        let items = data.items.iter().map(|id| items.find(id).filter(|&item| item_counts[item as usize] > 0));
        let rows: Vec<_> = users.chain(items.map(|item| item.map(|item| item + model.users.len() as u32))).collect();
        ensure!(rows.iter().any(Option::is_some), "the earlier model knows none of these users and items");
        drop(trained);
        Ok(Self { table: model.table, rows })
    }

    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&self.table))
    }
}

/// Writes a node's starting row: the earlier model's if it has one, and otherwise Xavier-uniform, with the users
/// and the items as two tables.
pub fn values<'a>(config: &Config, pairs: &Csr, earlier: Option<&'a Earlier>) -> impl Fn(u32, &mut [f32]) + Sync + 'a {
    let counts = [pairs.occupied_rows().len(), pairs.occupied_columns().len()];
    let bounds = counts.map(|count| (6.0 / (count + config.dim) as f32).sqrt());
    let (key, users) = (random::derive(config.seed, 0), pairs.rows());
    move |node, row| {
        if let Some(earlier) = earlier
            && let Some(found) = earlier.rows[node as usize]
        {
            return row.copy_from_slice(&earlier.table[found as usize * row.len()..][..row.len()]);
        }
        let (key, bound) = (random::derive(key, node.into()), bounds[usize::from(node as usize >= users)]);
        row.iter_mut().zip(0..).for_each(|(value, column)| *value = bound * (2.0 * random::unit(key, column) - 1.0));
    }
}
