//! The simple baselines. Each is a blend with fixed weights, whose one setting is chosen on validation.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backend::Device;
use crate::config::ModelKind;
use crate::metrics::{EvalSet, Metrics};
use crate::score::{Blend, EmbeddedGraph, Scorer, Tables, Who};

/// A setting is chosen on this many users.
const USERS: usize = 3000;
/// Popularity breaks ties with this weight.
const TIES: f32 = 1e-4;

/// A simple model beside the run's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Which it is.
    pub model: ModelKind,
    /// Its weights.
    pub blend: Blend,
    /// Its validation scores, on the same users as the model's.
    pub valid: Option<Metrics>,
    /// Its test scores.
    pub test: Option<Metrics>,
}

/// A baseline with its best setting, or `None` if the evidence does not allow it. With `own_tables` it works out what it
/// needs, and otherwise it takes those of `graph`.
pub fn of(
    model: ModelKind,
    device: &Device,
    graph: &EmbeddedGraph,
    eval_set: &EvalSet<'_>,
    own_tables: bool,
) -> Result<Option<Baseline>> {
    let (past, k) = (&graph.past, graph.config.k);
    let ties = (if past.has_trends() { "trend 1" } else { "degree" }, TIES);
    let alone = |names: &[&str]| names.iter().map(|&name| Blend::of([(name, 1.0)])).collect();
    let with_ties = |names: &[&str]| Vec::from_iter(names.iter().map(|&name| Blend::of([(name, 1.0), ties])));
    // Without validation the first is taken.
    let settings: Vec<Blend> = match model {
        ModelKind::Popular => alone(&["degree"]),
        ModelKind::Trending if past.has_trends() => alone(&["trend 0.25", "trend 0.0625", "trend 1", "trend 4"]),
        ModelKind::BuyAgain if past.repeats => with_ties(&["own trend 8", "own count", "own strong", "own trend 1"]),
        ModelKind::ItemKnn if own_tables || graph.tables.get("near").is_some() => with_ties(&["near all"]),
        ModelKind::Ease if own_tables => [1.0, 0.25, 4.0, 16.0]
            .map(|strength| Blend { ease_strength: Some(strength), ..with_ties(&["ease all"]).remove(0) })
            .into(),
        ModelKind::Ease => with_ties(&["ease all"]),
        _ => return Ok(None),
    };
    let score = |blend: &Blend, eval_set: &EvalSet<'_>| {
        if eval_set.users().is_empty() {
            return Ok(None);
        }
        let tables = if own_tables { Tables::new(graph, Some(blend), None)?.into() } else { graph.tables.clone() };
        let scorer = Scorer::of_all(device, &EmbeddedGraph { tables, ..graph.clone() }, Some(blend))?;
        eval_set.score(&[k], |users, excluded, k| scorer.top_k(Who::Users(users), excluded, k))
    };
    let (mut best, sample) = ((&settings[0], f64::MIN), eval_set.part(USERS));
    for blend in settings.iter().filter(|_| settings.len() > 1) {
        let recall = score(blend, &sample)?.map_or(0.0, |scores| scores[&format!("recall@{k}")]);
        best = if recall > best.1 { (blend, recall) } else { best };
    }
    Ok(Some(Baseline { model, blend: best.0.clone(), valid: score(best.0, eval_set)?, test: None }))
}
