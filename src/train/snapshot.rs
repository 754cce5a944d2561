//! The state of training in the middle of a phase, as the tensors of a checkpoint.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::engine::{Engine, Part};
use crate::backend::Clock;
use crate::config::Config;
use crate::fs::tensors::{Reader, Tensor};
use crate::nn::weight_rows;

const PARTS: [(&str, Part); 3] = [("table", Part::Values), ("adam_mean", Part::Mean), ("adam_square", Part::Square)];
/// Only a model with dense layers has these.
const WEIGHTS: [(&str, Part); 3] =
    [("weights", Part::Values), ("weights_mean", Part::Mean), ("weights_square", Part::Square)];

/// All that [`restore`] needs.
pub fn take<'a>(engine: &'a dyn Engine, config: &Config) -> Result<Vec<Tensor<'a>>> {
    let clock = Tensor::owned("clock", bytemuck::bytes_of(&engine.clock()).to_vec().into());
    let mut state = vec![Tensor::list("nodes", &engine.order().nodes), clock];
    let (best, best_weights) = engine.best()?.unzip();
    let mut weights = Vec::from_iter(best_weights.map(|values| ("best_weights", values)));
    for ((name, part), (dense, _)) in PARTS.into_iter().zip(WEIGHTS) {
        state.push(Tensor::owned(name, engine.read(part)?).in_rows(config.layout().stride()));
        weights.push((dense, engine.weights(part)?));
    }
    weights.retain(|(_, values)| !values.is_empty());
    state.extend(
        best.into_iter().chain(weights.into_iter().map(|(name, values)| Tensor::owned(name, Cow::from(values)))),
    );
    Ok(state)
}

/// Puts a saved state into an engine. The file lists its own order of the
/// nodes, so it does not depend on the engine's.
pub fn restore(file: &Reader, engine: &mut dyn Engine, config: &Config, folder: &Path) -> Result<()> {
    let (stride, count) = (config.layout().stride(), weight_rows(config).len() * config.dim());
    let weights = |name: &str| {
        let values: Vec<f32> = if count == 0 { Vec::new() } else { file.list(name)? };
        ensure!(values.len() == count, file.damaged("its weights"));
        Ok(values)
    };
    let nodes: Vec<u32> = file.list("nodes")?;
    let order = engine.order();
    ensure!(nodes.iter().all(|&node| order.position(node).is_some()), "the checkpoint has other nodes than the data");
    let mut row_of_node = vec![usize::MAX; order.nodes.iter().max().map_or(0, |&last| last as usize + 1)];
    nodes.iter().enumerate().for_each(|(row, &node)| row_of_node[node as usize] = row);
    let row = |node: u32| row_of_node[node as usize];
    ensure!(order.nodes.iter().all(|&node| row(node) != usize::MAX), "the checkpoint lacks nodes that the data has");

    let load = |engine: &mut dyn Engine, part, [table, dense]: [&str; 2]| {
        let table: Vec<f32> = file.matrix(table, nodes.len(), stride)?;
        engine.write(part, &|node, out| out.copy_from_slice(&table[row(node) * stride..][..out.len()]))?;
        engine.set_weights(part, &weights(dense)?)
    };
    if file.has("best_table") {
        load(engine, Part::Values, ["best_table", "best_weights"])?;
        engine.keep_best(folder)?;
    }
    for ((table, part), (dense, _)) in PARTS.into_iter().zip(WEIGHTS) {
        load(engine, part, [table, dense])?;
    }
    let clock = bytemuck::try_pod_read_unaligned::<Clock>(&file.list::<u8>("clock")?);
    engine.set_clock(clock.ok().context("the checkpoint's clock is damaged")?)
}
