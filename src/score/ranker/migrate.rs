//! Bringing the weights of formats 2 and 3 up to date. Their hops were walks over the whole graph, and today's follow
//! a table. The old sum of the further hops is fitted with today's terms, by least squares on a sample of users.

use anyhow::{Context, Result};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::{Blend, Ranker, Shortlist};
use crate::backend::{Device, cpu::Cpu};
use crate::data::Csr;
use crate::score::{EmbeddedGraph, Who};

const USERS: usize = 96;
/// The beams that are tried, until the fit leaves less than this share of the scores' variance.
const BEAMS: ([usize; 4], f64) = ([64, 64, 512, 4096], 1e-3);

/// The blend that scores most like an `old` one. `graph` has the tables for it.
pub fn refit_hops(graph: &EmbeddedGraph, old: &Blend) -> Result<Blend> {
    if old.hops.len() < 2 {
        return Ok(old.clone());
    }
    let (mut blend, all) = (Blend { reranker: None, ..old.clone() }, graph.pairs.occupied_rows());
    let users: Vec<u32> = all.iter().copied().step_by(all.len().div_ceil(USERS)).collect();
    let roots: Vec<f32> =
        graph.pairs.column_counts().into_iter().map(|degree| (degree.max(1) as f32).sqrt().recip()).collect();
    let round = |scores: &[Vec<f32>], blend: &Blend| -> Result<(Blend, f64)> {
        let ranker = Ranker::new(&Device::Cpu(Cpu::new()?), graph.clone(), blend, &graph.listable())?;
        let names: Vec<&str> = ranker.names().collect();
        let kept = |name: &str| old.terms().find(|it| it.0 == name && !name.starts_with("hop")).map_or(0.0, |it| it.1);
        let equations = ranker.shortlists(Who::Users(&users), |at, _, Shortlist { hits, values, scale }| {
            // The places near the top decide a list, and a constant for each user decides nothing.
            let weights = DVector::from_fn(hits.len(), |place, _| (place as f64 + 8.0).recip());
            let mut terms =
                DMatrix::from_fn(hits.len(), names.len() + 2, |place, term| match term.checked_sub(names.len()) {
                    None => f64::from(values[term * hits.len() + place]),
                    Some(0) => f64::from(scale * scores[at][hits[place].item() as usize]),
                    Some(_) => f64::from(hits[place].score()),
                });
            for mut column in terms.column_iter_mut() {
                let mean = column.dot(&weights) / weights.sum();
                column.zip_apply(&weights, |value, weight| *value = (*value - mean) * weight.sqrt());
            }
            terms.tr_mul(&terms)
        })?;
        let (sum, count) = (equations.into_iter().sum::<DMatrix<f64>>(), names.len());
        let mut normal = sum.view((0, 0), (count, count)).into_owned();
        normal.set_diagonal(&normal.diagonal().map(|value| value * (1.0 + 1e-6) + 1e-9));
        let fitted =
            normal.cholesky().context("the blend's terms are not finite")?.solve(&sum.view((0, count), (count, 1)));
        let left = (sum[(count, count)] - fitted.dot(&sum.view((0, count), (count, 1)))) / sum[(count + 1, count + 1)];
        let weights = names.iter().zip(&fitted).map(|(&name, &weight)| (name, kept(name) + weight as f32));
        Ok((Blend { beam: blend.beam, ..Blend::of(weights) }, left))
    };
    let scores: Vec<_> = users.par_iter().map(|&user| exact(&graph.pairs, &roots, user, &old.hops)).collect();
    // The first round's shortlists are by the old weights, which may suit the new terms badly.
    for (n, beam) in BEAMS.0.into_iter().enumerate() {
        let left;
        (blend, left) = round(&scores, &Blend { beam: Some(beam), ..blend })?;
        if n > 0 && left < BEAMS.1 {
            break;
        }
    }
    Ok(Blend { reranker: old.reranker.clone(), ..blend })
}

/// The weighted sum of the hops from a user's items to every item.
fn exact(pairs: &Csr, roots: &[f32], user: u32, weights: &[f32]) -> Vec<f32> {
    let (mut walked, mut scores) = (vec![0.0; roots.len()], vec![0.0; roots.len()]);
    pairs.row(user as usize).iter().for_each(|&item| walked[item as usize] = 1.0);
    for weight in weights {
        let from: Vec<f32> = walked.iter_mut().zip(roots).map(|(value, root)| std::mem::take(value) * root).collect();
        for items in (0..pairs.rows()).map(|user| pairs.row(user)) {
            let sum = items.iter().map(|&item| from[item as usize]).sum::<f32>() / (items.len() as f32).sqrt();
            items.iter().for_each(|&item| walked[item as usize] += sum);
        }
        walked.iter_mut().zip(roots).for_each(|(value, root)| *value *= root);
        scores.iter_mut().zip(&walked).for_each(|(score, value)| *score += weight * value);
    }
    scores
}
