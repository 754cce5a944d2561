//! Reranked scores against `docs/second-stage.md` in plain f64, on every device.

use anyhow::Result;
use mgcf_engine::backend::{Device, Hit, Precision};
use mgcf_engine::config::Settings;
use mgcf_engine::data::{Csr, Dataset, Events, Split};
use mgcf_engine::random;
use mgcf_engine::score::{Blend, CANDIDATES};
use mgcf_engine::score::{EmbeddedGraph, Scorer, Who};
use serde_json::json;

use crate::blend::reference::{dot, history_vector, length, row, scale};
use crate::blend::{filled, graph, usual};
use crate::graphs::skewed;
use crate::support::assert_close;
use crate::support::scene::{padded, random_matrix};

/// Some users lack more items than a shortlist holds, and some fewer. One has none.
const USERS: usize = 9;
const ITEMS: usize = 150;
const FEATURES: usize = 47;

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    dot(a, b) / length(a) / length(b)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

fn stats(graph: &EmbeddedGraph, item: usize) -> Vec<f64> {
    let (vector, users) = (row(graph, &graph.embeddings.items, item), graph.pairs.transposed().row(item).to_vec());
    let direction = |user: u32, at: usize| {
        let user = row(graph, &graph.embeddings.users, user as usize);
        user[at] / length(&user)
    };
    let centre: Vec<f64> = (0..graph.dim()).map(|at| mean(users.iter().map(|&user| direction(user, at)))).collect();
    let others = graph.pairs.occupied_columns().into_iter().filter(|&other| other as usize != item);
    let near =
        |other: u32| (10.0 * (cosine(&vector, &row(graph, &graph.embeddings.items, other as usize)) - 1.0)).exp();
    vec![
        (users.len().max(1) as f64).ln(),
        length(&vector).ln(),
        dot(&centre, &vector) / length(&vector),
        length(&centre),
        mean(users.iter().map(|&user| (graph.pairs.row(user as usize).len() as f64).ln())),
        others.map(near).sum::<f64>().ln_1p(),
    ]
}

/// An item's similarity to `others`, each of which has `width` values.
fn similarity(graph: &EmbeddedGraph, item: u32, others: &[(u32, Vec<f64>)], width: usize) -> Vec<f64> {
    let vector = |item: u32| row(graph, &graph.embeddings.items, item as usize);
    let rest = others.iter().filter(|(other, _)| *other != item);
    let cosines: Vec<_> = rest.map(|(other, values)| (cosine(&vector(item), &vector(*other)), values)).collect();
    let mass = |sharpness: f64| cosines.iter().map(|(c, _)| (sharpness * (c - 1.0)).exp()).sum::<f64>().max(1e-18);
    let weighted = |at: usize| cosines.iter().map(|(c, values)| (10.0 * (c - 1.0)).exp() * values[at]).sum::<f64>();
    let masses = [5.0, 10.0, 20.0].map(|sharpness| (mass(sharpness) / others.len().max(1) as f64).ln());
    let nearest = cosines.iter().map(|(c, _)| *c).fold(-1.0, f64::max);
    masses.into_iter().chain([nearest]).chain((0..width).map(|at| weighted(at) / mass(10.0))).collect()
}

/// The new score of each item on a shortlist.
fn reranked(graph: &EmbeddedGraph, blend: &Blend, user: Option<u32>, history: &[u32], listed: &[Hit]) -> Vec<f64> {
    let from_history = history_vector(graph, history);
    let own = user.map_or(from_history.clone(), |user| row(graph, &graph.embeddings.users, user as usize));
    let profile = |item: u32| {
        let vector = row(graph, &graph.embeddings.items, item as usize);
        (item, [stats(graph, item as usize), vec![cosine(&own, &vector), cosine(&from_history, &vector)]].concat())
    };
    let had: Vec<_> = history.iter().map(|&item| profile(item)).collect();
    let scores: Vec<f64> = listed.iter().map(|hit| hit.score().into()).collect();
    let top = mean(scores.iter().take(20).copied());
    let mut of_user = vec![(history.len().max(1) as f64).ln(), scale(graph, history).ln_1p()];
    of_user.extend((0..8).map(|at| mean(had.iter().map(|(_, profile)| profile[at]))));
    let to_history: Vec<_> = listed.iter().map(|hit| similarity(graph, hit.item(), &had, 8)).collect();
    let mut listed: Vec<_> = listed.iter().map(|hit| profile(hit.item())).collect();
    (0..listed.len()).for_each(|place| listed[place].1.extend([scores[place] - top, to_history[place][1]]));

    let reranker = blend.reranker.as_ref().unwrap();
    let corrected = |place: usize| {
        let (item, values) = &listed[place];
        let of_item = [scores[place], scores[place] - top, (place as f64 + 1.0).ln()];
        let features =
            [&of_item, &values[..8], &of_user, &to_history[place], &similarity(graph, *item, &listed, 10)].concat();
        let input = |at: usize| {
            ((features[at] - f64::from(reranker.means[at])) * f64::from(reranker.factors[at])).clamp(-4.0, 4.0)
        };
        let inputs: Vec<f64> = (0..FEATURES).map(input).chain([1.0]).collect();
        let output = |weights: &Vec<f32>| {
            let weight = |row: usize, unit: usize| f64::from(weights[32 * row + unit]);
            let hidden = |unit| (0..=FEATURES).map(|row| inputs[row] * weight(row, unit)).sum::<f64>().max(0.0);
            (0..32).map(|unit| hidden(unit) * weight(FEATURES + 1, unit)).sum::<f64>()
        };
        scores[place] + mean(reranker.networks.iter().map(output))
    };
    let corrected: Vec<f64> = (0..scores.len()).map(corrected).collect();
    let lowest = |scores: &[f64]| scores.iter().copied().fold(f64::INFINITY, f64::min);
    corrected.iter().map(|score| score - lowest(&corrected) + lowest(&scores)).collect()
}

pub fn scores_match(device: &Device) -> Result<()> {
    let data = Dataset::from_pairs([("a", "x"), ("b", "y")], &Split::default())?;
    let config = Settings { precision: Some(Precision::F32), ..Settings::default() }.resolve(&data)?;
    let vectors = [(1, USERS), (2, ITEMS), (3, ITEMS)].map(|(seed, rows)| padded(&random_matrix(seed, rows, 6), 6));
    let [pairs, excluded, strangers] = [3, 8, 9].map(|seed| skewed(USERS as u32, ITEMS as u32, seed));

    // The reranker is read as a model file holds it.
    let drawn = |key, count: usize| (0..count as u32).map(|at| random::unit(key, at) - 0.4).collect::<Vec<_>>();
    let networks = [3, 4].map(|key| drawn(key, 32 * (FEATURES + 2)));
    let reranker = json!({"means": drawn(1, FEATURES), "factors": drawn(2, FEATURES), "networks": networks});
    let plain = usual(0.5);
    let blend = Blend { reranker: Some(serde_json::from_value(reranker)?), ..plain.clone() };
    let graph = graph(&config, &pairs, vectors, &blend)?;
    let eligible: Vec<u32> = pairs.occupied_columns().into_iter().filter(|item| item % 9 != 4).collect();
    let (first, both) =
        (Scorer::of_all(device, &graph, Some(&plain))?, Scorer::new(device, graph.clone(), Some(&blend), &eligible)?);

    let (everyone, events) = (Vec::from_iter(0..USERS as u32), Events::of_pairs(&strangers));
    for (who, histories, known) in
        [(Who::Users(&everyone), &pairs, true), (Who::Histories(&events, &[None; USERS]), &strangers, false)]
    {
        let before = first.top_k(who, &Csr::empty(USERS, ITEMS), ITEMS)?;
        let (after, short) = (both.top_k(who, &excluded, ITEMS)?, both.top_k(who, &excluded, 3)?);
        for user in (0..USERS).filter(|&user| !histories.row(user).is_empty()) {
            let ([before, after], history) =
                ([&before, &after].map(|all| filled(&all[user * ITEMS..][..ITEMS])), histories.row(user));
            let outside = before.iter().copied().filter(|hit| !history.contains(&hit.item()));
            let listed: Vec<Hit> = outside.take(CANDIDATES).collect();
            let mut expected = vec![f64::NAN; ITEMS];
            before.iter().for_each(|hit| expected[hit.item() as usize] = hit.score().into());
            let new = reranked(&graph, &blend, known.then_some(user as u32), history, &listed);
            listed.iter().zip(new).for_each(|(hit, score)| expected[hit.item() as usize] = score);

            let (found, expected): (Vec<f64>, Vec<f64>) =
                after.iter().map(|hit| (f64::from(hit.score()), expected[hit.item() as usize])).unzip();
            assert_close(&format!("user {user}, known {known}"), &found, &expected, 1e-4);
            let mut items: Vec<u32> = after.iter().map(|hit| hit.item()).collect();
            items.sort_unstable();
            assert!(items.iter().eq(eligible.iter().filter(|item| !excluded.row(user).contains(item))));
            assert!(after.is_sorted_by(|a, b| a > b) && after[..after.len().min(3)] == filled(&short[3 * user..][..3]));
        }
    }
    Ok(())
}
