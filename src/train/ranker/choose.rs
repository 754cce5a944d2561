//! Deciding on validation whether a model's score is a blend, and which.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Examples;
use crate::backend::{Device, Hit};
use crate::config::FEWEST_USERS;
use crate::data::Csr;
use crate::metrics::EvalSet;
use crate::metrics::Metrics;
use crate::metrics::is_clear_gain;
use crate::score::Blend;
use crate::score::{EmbeddedGraph, Scorer, Who};

/// The score that a run settled on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The weights; `None` for the plain dot product.
    pub blend: Option<Blend>,
    /// Its validation scores, if there was validation.
    pub valid: Option<Metrics>,
}

/// Fits a blend of `hops` hops to the users of `eval_set`, and keeps it if their lists of `k` items are clearly better
/// than by the plain score: the dot product, or for a model without vectors [one hop](Blend::one_hop). Without
/// users it takes [fixed weights](Blend::fixed).
///
/// `proceed` is told now and then how many of how many lists are made, and can stop the work with an error.
pub fn choose(
    device: &Device,
    graph: &EmbeddedGraph,
    (hops, k): (usize, usize),
    eval_set: &EvalSet<'_>,
    mut proceed: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Choice> {
    let plain = (graph.dim() == 0).then(Blend::one_hop);
    if eval_set.users().is_empty() {
        return Ok(Choice { blend: plain.or(Some(Blend::fixed())), valid: None });
    }
    let fits = eval_set.users().len() >= FEWEST_USERS && (plain.is_none() || hops > 1);
    let (mut done, lists) = (0, eval_set.users().len() * if fits { 3 } else { 1 });
    let mut count = |users: usize| proceed(done, lists).map(|()| done += users);

    let (plain, before) = judge(device, graph, plain, k, eval_set, &mut count)?;
    if !fits {
        return Ok(plain);
    }
    let fitted = Examples::gather(device, graph, hops, eval_set, &mut count)?.fit(&[])?;
    if !fitted.is_sound() {
        return Ok(plain);
    }
    let (fitted, after) = judge(device, graph, Some(fitted), k, eval_set, &mut count)?;
    Ok(if is_clear_gain(&before, &after) { fitted } else { plain })
}

/// A score with its validation metrics, and each user's merit.
fn judge(
    device: &Device,
    graph: &EmbeddedGraph,
    blend: Option<Blend>,
    k: usize,
    eval_set: &EvalSet<'_>,
    count: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<(Choice, Vec<f64>)> {
    let scorer = Scorer::of_all(device, graph, blend.as_ref())?;
    let (valid, merits) = merits(eval_set, k, |users, excluded, k| {
        count(users.len()).and_then(|()| scorer.top_k(Who::Users(users), excluded, k))
    })?;
    Ok((Choice { blend, valid }, merits))
}

/// The metrics of the lists that `rank` gives, and each user's merit: their recall plus NDCG.
pub(crate) fn merits(
    eval_set: &EvalSet<'_>,
    k: usize,
    rank: impl FnMut(&[u32], &Csr, usize) -> Result<Vec<Hit>>,
) -> Result<(Option<Metrics>, Vec<f64>)> {
    let mut merits = Vec::new();
    let metrics = eval_set.score_each(&[k], rank, |_, scores| {
        let [recall, ndcg, ..] = scores[0].0;
        merits.push(recall + ndcg);
        Ok(())
    })?;
    Ok((metrics, merits))
}
