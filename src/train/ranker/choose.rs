//! The course of fitting a second stage.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::linear::{Examples, ROUNDS};
use super::{Baseline, baselines, rerank};
use crate::backend::Device;
use crate::config::ModelKind;
use crate::metrics::{EvalSet, Groups, Metrics};
use crate::score::ranker::Ranker;
use crate::score::rerank::item_stats;
use crate::score::{Blend, EmbeddedGraph, Who};

/// The score that a run settled on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// The weights; `None` for the plain dot product.
    pub blend: Option<Blend>,
    /// Its validation scores, if there was validation.
    pub valid: Option<Metrics>,
    /// Those of some groups apart.
    pub groups: Groups,
    /// The validation recall that is lost without each source of evidence.
    pub sources: BTreeMap<String, f64>,
    /// The simple models beside it.
    pub baselines: Vec<Baseline>,
}

/// Fits the second stage of `graph` to the users of `eval_set`. The weights are pulled towards those of an `earlier`
/// blend, or else the priors, and without users they stay there. The graph's tables gain what a reranker needs.
///
/// `proceed` is told now and then how much of how much work is done, and can stop it with an error.
pub fn choose(
    device: &Device,
    graph: &mut EmbeddedGraph,
    eval_set: &EvalSet<'_>,
    earlier: Option<&Blend>,
    mut proceed: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Choice> {
    let (k, users) = (graph.config.k, eval_set.users().len());
    let reranks = graph.config.second_stage.is_some_and(|stage| stage.rerank) && rerank::can_fit(graph, users);
    let (mut done, all) = (0, users * if reranks { 5 } else { 3 });
    let mut count = |users: usize| proceed(done.min(all), all).map(|()| done += users);
    count(0)?;
    if reranks {
        Arc::make_mut(&mut graph.tables).statistics = item_stats::measure(graph)?;
    }
    let is_one_hop = graph.config.model == ModelKind::Filter && graph.config.hops() == Some(1);
    let (mut choice, mut ranker) = (Choice::default(), Ranker::with_priors(device, graph)?);
    if is_one_hop {
        ranker = Ranker::new(device, graph.clone(), &Blend::one_hop(), &graph.listable())?;
    }
    for (name, weight) in earlier.iter().flat_map(|blend| blend.terms()) {
        let place = ranker.names().position(|own| own == name);
        place.into_iter().for_each(|place| ranker.weights[place] = weight);
    }
    let priors = ranker.weights.clone();
    for most in ROUNDS.into_iter().filter(|_| users > 0 && !is_one_hop) {
        let examples = Examples::gather(&ranker, eval_set, most, &mut count)?;
        let fit = examples.fit(&priors, &ranker.weights)?;
        (ranker.weights, choice.sources) = (fit.weights(), examples.losses(&fit, &ranker.sources(), k));
    }
    let mut blend = if is_one_hop { Blend::one_hop() } else { ranker.blend() };
    let scores = if reranks {
        let (reranker, scores) = rerank::fit(&ranker, eval_set, &mut count)?;
        blend.reranker = reranker;
        scores
    } else {
        let rank = |users: &[u32], excluded: &_, k| {
            count(users.len()).and_then(|()| ranker.top_k(Who::Users(users), excluded, k))
        };
        eval_set.score_each(&[k], rank, |_, _, _| Ok(()))?
    };
    drop(ranker);
    count(users)?;
    let of = |model| baselines::of(model, device, graph, eval_set, false).transpose();
    choice.baselines = ModelKind::BASELINES.into_par_iter().filter_map(of).collect::<Result<_>>()?;
    if blend.reranker.is_none() {
        Arc::make_mut(&mut graph.tables).statistics = Vec::new();
    }
    let (valid, groups) = scores.unzip();
    Ok(Choice { blend: Some(blend), valid, groups: groups.unwrap_or_default(), ..choice })
}
