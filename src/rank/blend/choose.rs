//! Deciding on validation whether a model's score is a blend, and which.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Blend, Examples};
use crate::backend::{Device, Hit};
use crate::data::Csr;
use crate::rank::{Basis, Scorer, Task, Who};
use crate::summary::Metrics;

/// A fitted blend must gain this many standard errors: the one-sided 5% level.
const CONFIDENCE: f64 = 1.645;
/// Fewer users than this say too little about that error.
pub const FEWEST_USERS: usize = 30;

/// The score that a run settled on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The weights; `None` for the plain dot product.
    pub blend: Option<Blend>,
    /// Its validation scores, if there was validation.
    pub valid: Option<Metrics>,
}

/// Fits a blend of `hops` hops to the users of `task`, and keeps it if their lists of `k` items are clearly better
/// than by the plain score: the dot product, or for a model without vectors [one hop](Blend::one_hop). Without
/// users it takes [fixed weights](Blend::fixed).
///
/// `proceed` is told now and then how many of how many lists are made, and can stop the work with an error.
pub fn choose(
    device: &Device,
    basis: &Basis<'_>,
    (hops, k): (usize, usize),
    task: &Task<'_>,
    mut proceed: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Choice> {
    let plain = (basis.dim() == 0).then(Blend::one_hop);
    if task.users().is_empty() {
        return Ok(Choice { blend: plain.or(Some(Blend::fixed())), valid: None });
    }
    let fits = task.users().len() >= FEWEST_USERS && (plain.is_none() || hops > 1);
    let (mut done, lists) = (0, task.users().len() * if fits { 3 } else { 1 });
    let mut count = |users: usize| proceed(done, lists).map(|()| done += users);

    let (plain, before) = judge(device, basis, plain, k, task, &mut count)?;
    if !fits {
        return Ok(plain);
    }
    let fitted = Examples::gather(device, basis, hops, task, &mut count)?.fit(&[])?;
    if !fitted.is_sound() {
        return Ok(plain);
    }
    let (fitted, after) = judge(device, basis, Some(fitted), k, task, &mut count)?;
    Ok(if is_clear_gain(&before, &after) { fitted } else { plain })
}

/// A score with its validation metrics, and each user's merit.
fn judge(
    device: &Device,
    basis: &Basis<'_>,
    blend: Option<Blend>,
    k: usize,
    task: &Task<'_>,
    count: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<(Choice, Vec<f64>)> {
    let scorer = Scorer::of_all(device, basis, blend.as_ref())?;
    let (valid, merits) = merits(task, k, |users, excluded, k| {
        count(users.len()).and_then(|()| scorer.top_k(Who::Users(users), excluded, k))
    })?;
    Ok((Choice { blend, valid }, merits))
}

/// The metrics of the lists that `rank` gives, and each user's merit: their recall plus NDCG.
pub(super) fn merits(
    task: &Task<'_>,
    k: usize,
    rank: impl FnMut(&[u32], &Csr, usize) -> Result<Vec<Hit>>,
) -> Result<(Option<Metrics>, Vec<f64>)> {
    let mut merits = Vec::new();
    let metrics = task.score_each(&[k], rank, |_, scores| {
        let [recall, ndcg, ..] = scores[0].0;
        merits.push(recall + ndcg);
        Ok(())
    })?;
    Ok((metrics, merits))
}

/// Whether the users' merits rose by more than chance would explain.
pub(super) fn is_clear_gain(before: &[f64], after: &[f64]) -> bool {
    let (gains, users) = (after.iter().zip(before).map(|(after, before)| after - before), after.len() as f64);
    let mean = gains.clone().sum::<f64>() / users;
    let error = (gains.map(|gain| (gain - mean).powi(2)).sum::<f64>() / (users - 1.0) / users).sqrt();
    mean > CONFIDENCE * error
}
