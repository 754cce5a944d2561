//! Blended scores and their explanations against the f64 reference, on every device.

#[path = "../support/filter.rs"]
pub mod reference;

use anyhow::Result;
use mgcf_engine::backend::cpu::Cpu;
use mgcf_engine::backend::cuda::Cuda;
use mgcf_engine::backend::{Device, Hit, Precision};
use mgcf_engine::config::{Config, Settings};
use mgcf_engine::data::{Csr, Dataset, Split};
use mgcf_engine::score::Blend;
use mgcf_engine::score::{EmbeddedGraph, Embeddings, Scorer, Who};

use crate::graphs::skewed;
use crate::rerank::scores_match as reranked_scores_match;
use crate::support::assert_close;
use crate::support::scene::{padded, random_matrix};

/// More users than the narrowest block holds, and a number of items that fills no tile.
const USERS: usize = 70;
const ITEMS: usize = 83;

struct Case {
    config: Config,
    blend: Blend,
    pairs: Csr,
    vectors: [Vec<f32>; 3],
    /// A share of the largest value. A third hop has been rounded to bfloat16's 8 bits seven times, and the
    /// errors mostly cancel.
    tolerance: f64,
}

impl Case {
    fn new(precision: Precision, dim: usize, blend: Blend) -> Result<Self> {
        let data = Dataset::from_pairs([("a", "x"), ("b", "y")], &Split::default())?;
        let config = Settings { precision: Some(precision), ..Settings::default() }.resolve(&data)?;
        let vectors =
            [(1, USERS), (2, ITEMS), (3, ITEMS)].map(|(seed, rows)| padded(&random_matrix(seed, rows, dim), dim));
        let tolerance = if precision == Precision::F32 { 2e-5 } else { 0.02 };
        Ok(Self { config, blend, pairs: skewed(USERS as u32, ITEMS as u32, 3), vectors, tolerance })
    }

    fn all() -> Result<[Self; 5]> {
        let full = Blend { hops: vec![1.1, -0.2, 0.02], ..Blend::fixed() };
        let mut without_history = Self::new(Precision::F32, 5, Blend { hops: vec![0.0, 0.3], ..Blend::fixed() })?;
        without_history.vectors[2].clear();
        Ok([
            Self::new(Precision::F32, 7, full.clone())?,
            Self::new(Precision::Mixed, 64, full)?,
            Self::new(Precision::F32, 1, Blend::fixed())?,
            Self::new(Precision::Mixed, 0, Blend::one_hop())?,
            without_history,
        ])
    }

    fn scorer(&self, device: &Device, eligible: &[u32]) -> Result<Scorer> {
        let [users, items, history] = &self.vectors;
        let graph = EmbeddedGraph {
            config: self.config.clone(),
            pairs: self.pairs.clone().into(),
            embeddings: Embeddings {
                users: users.to_vec(),
                items: items.to_vec(),
                history: history.to_vec(),
                ..Embeddings::default()
            }
            .into(),
        };
        Scorer::new(device, graph, Some(&self.blend), eligible)
    }
}

pub fn filled(list: &[Hit]) -> Vec<Hit> {
    list.iter().copied().filter(|hit| !hit.is_empty()).collect()
}

fn scores_match(device: &Device) -> Result<()> {
    for case in Case::all()? {
        let mut eligible = case.pairs.occupied_columns();
        eligible.retain(|item| item % 9 != 4);
        let (scorer, users) = (case.scorer(device, &eligible)?, (0..USERS as u32).collect::<Vec<_>>());
        let (excluded, histories) = (skewed(USERS as u32, ITEMS as u32, 8), skewed(USERS as u32, ITEMS as u32, 9));
        for (who, histories) in [(Who::Users(&users), &case.pairs), (Who::Histories(&histories), &histories)] {
            let (hits, known) = (scorer.top_k(who, &excluded, ITEMS), matches!(who, Who::Users(_)));
            if !known && scorer.graph.embeddings.history.len() < scorer.graph.embeddings.items.len() {
                assert!(hits.is_err_and(|error| error.to_string().contains("not a sum over their items")));
                continue;
            }
            for (row, list) in hits?.chunks(ITEMS).map(filled).enumerate() {
                let all =
                    reference::scores(&scorer.graph, &case.blend, known.then_some(row as u32), histories.row(row));
                let (found, expected): (Vec<f64>, Vec<f64>) =
                    list.iter().map(|hit| (f64::from(hit.score()), all[hit.item() as usize])).unzip();
                assert_close(&format!("row {row} by {}", case.blend), &found, &expected, case.tolerance);
                let mut items: Vec<u32> = list.iter().map(|hit| hit.item()).collect();
                items.sort_unstable();
                assert!(items.iter().eq(eligible.iter().filter(|item| !excluded.row(row).contains(item))));
                assert!(list.is_sorted_by(|a, b| a > b));
            }
        }
    }
    Ok(())
}

fn lists_stand_alone(device: &Device) -> Result<()> {
    let [_, case, ..] = Case::all()?;
    let (all, users) = (case.pairs.occupied_columns(), (0..USERS as u32).collect::<Vec<_>>());
    let rank = |threads: usize, users: &[u32]| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        pool.install(|| {
            case.scorer(device, &all)?.top_k(Who::Users(users), &Csr::united_rows(&[&case.pairs], users), 5)
        })
    };
    // Nine threads take wider blocks than one.
    let together = rank(1, &users)?;
    assert!(!together[together.len() - 1].is_empty());
    assert_eq!(together, rank(9, &users)?);
    for user in [3, 69] {
        assert_eq!(rank(2, &[user])?, together[5 * user as usize..][..5]);
    }
    Ok(())
}

fn explanations_match(device: &Device) -> Result<()> {
    for case in Case::all()? {
        // Between them, these lists hold more items than a block is wide.
        let (scorer, users) = (case.scorer(device, &case.pairs.occupied_columns())?, [2, 7, 30, 69]);
        let hits = scorer.top_k(Who::Users(&users), &Csr::empty(users.len(), ITEMS), ITEMS)?;
        let lists: Vec<_> = hits.chunks(ITEMS).map(filled).collect();
        let reasons = scorer.explain(Who::Users(&users), &lists, ITEMS)?;
        for ((user, list), reasons) in users.into_iter().zip(&lists).zip(reasons) {
            let (history, mut found, mut expected) = (case.pairs.row(user as usize), Vec::new(), Vec::new());
            for (place, &own) in history.iter().enumerate() {
                let shares = reference::shares(&scorer.graph, &case.blend, Some(user), history, place);
                for (hit, reasons) in list.iter().zip(&reasons) {
                    found.push(reasons.iter().find(|hit| hit.item() == own).map_or(0.0, |hit| hit.score().into()));
                    expected.push(shares[hit.item() as usize].max(0.0));
                }
            }
            assert!(expected.iter().any(|&share| share > 0.0));
            assert_close(&format!("user {user} by {}", case.blend), &found, &expected, case.tolerance);
            assert!(reasons.iter().all(|hits| hits.is_sorted_by(|a, b| a > b)));
        }
    }
    Ok(())
}

macro_rules! on_every_device {
    ($($name:ident: $body:ident),*) => {
        mod cpu {
            $(#[test]
            fn $name() -> anyhow::Result<()> {
                super::Cpu::all().into_iter().try_for_each(|cpu| super::$body(&super::Device::Cpu(cpu)))
            })*
        }
        mod cuda {
            $(#[test]
            #[ignore = "needs a CUDA driver"]
            fn $name() -> anyhow::Result<()> {
                super::$body(&super::Device::Cuda(super::Cuda::open(0)?))
            })*
        }
    };
}

on_every_device!(
    every_score_matches_the_reference: scores_match,
    every_reranked_score_matches_the_reference: reranked_scores_match,
    a_list_depends_on_neither_the_block_nor_the_threads: lists_stand_alone,
    contributions_are_the_derivatives_of_the_score: explanations_match
);
