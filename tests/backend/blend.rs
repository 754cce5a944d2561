//! Blended scores and their explanations against the f64 reference, on every device.

#[path = "../support/filter.rs"]
pub mod reference;

use anyhow::Result;
use mgcf_engine::backend::cpu::Cpu;
use mgcf_engine::backend::cuda::Cuda;
use mgcf_engine::backend::{Device, Hit};
use mgcf_engine::config::{Config, Settings};
use mgcf_engine::data::{Csr, Dataset, Events, Split};
use mgcf_engine::score::Blend;
use mgcf_engine::score::{EmbeddedGraph, Embeddings, Scorer, Tables, Who};

use crate::graphs::skewed;
use crate::rerank::scores_match as reranked_scores_match;
use crate::support::assert_close;
use crate::support::scene::{padded, random_matrix};

/// So few items that all are candidates, and the table is whole.
const USERS: usize = 70;
const ITEMS: usize = 83;

struct Case {
    config: Config,
    blend: Blend,
    pairs: Csr,
    vectors: [Vec<f32>; 3],
}

/// A share of the largest value. Scores just below a shortlist's last move by up to a thousandth.
const TOLERANCE: f64 = 1e-3;

pub fn usual(hop: f32) -> Blend {
    Blend::of([("user", 3.0), ("history", 1.5), ("length", 0.7), ("degree", 0.4), ("neighbours", 2.0), ("hop 1", hop)])
}

pub fn graph(
    config: &Config,
    pairs: &Csr,
    [users, items, history]: [Vec<f32>; 3],
    blend: &Blend,
) -> Result<EmbeddedGraph> {
    let embeddings = Embeddings { users, items, history, ..Embeddings::default() };
    let graph = EmbeddedGraph::new(config.clone(), pairs.clone().into(), embeddings.into());
    Ok(EmbeddedGraph { tables: Tables::new(&graph, Some(blend), None)?.into(), ..graph })
}

impl Case {
    fn new(dim: usize, blend: Blend) -> Result<Self> {
        let data = Dataset::from_pairs([("a", "x"), ("b", "y")], &Split::default())?;
        let config = Settings::default().resolve(&data)?;
        let vectors =
            [(1, USERS), (2, ITEMS), (3, ITEMS)].map(|(seed, rows)| padded(&random_matrix(seed, rows, dim), dim));
        Ok(Self { config, blend, pairs: skewed(USERS as u32, ITEMS as u32, 3), vectors })
    }

    fn all() -> Result<[Self; 5]> {
        let mut without_history = Self::new(5, usual(0.3))?;
        without_history.vectors[2].clear();
        Ok([
            Self::new(7, usual(1.1))?,
            Self::new(64, usual(-0.2))?,
            Self::new(1, usual(0.0))?,
            Self::new(0, Blend::one_hop())?,
            without_history,
        ])
    }

    fn scorer(&self, device: &Device, eligible: &[u32]) -> Result<Scorer> {
        Scorer::new(
            device,
            graph(&self.config, &self.pairs, self.vectors.clone(), &self.blend)?,
            Some(&self.blend),
            eligible,
        )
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
        let (events, nobody) = (Events::of_pairs(&histories), [None; USERS]);
        for (who, histories) in [(Who::Users(&users), &case.pairs), (Who::Histories(&events, &nobody), &histories)] {
            let (hits, known) = (scorer.top_k(who, &excluded, ITEMS), matches!(who, Who::Users(_)));
            for (row, list) in hits?.chunks(ITEMS).map(filled).enumerate().filter(|it| !histories.row(it.0).is_empty())
            {
                let all =
                    reference::scores(&scorer.graph, &case.blend, known.then_some(row as u32), histories.row(row));
                let (found, expected): (Vec<f64>, Vec<f64>) = list
                    .iter()
                    .filter(|hit| !histories.row(row).contains(&hit.item()))
                    .map(|hit| (f64::from(hit.score()), all[hit.item() as usize]))
                    .unzip();
                assert_close(&format!("row {row} by {}", case.blend), &found, &expected, TOLERANCE);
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
    let together = rank(1, &users)?;
    assert!(!together[together.len() - 1].is_empty());
    assert_eq!(together, rank(9, &users)?);
    for user in [3, 69] {
        assert_eq!(rank(2, &[user])?, together[5 * user as usize..][..5]);
    }
    Ok(())
}

fn explanations_match(device: &Device) -> Result<()> {
    for case in Case::all()?.into_iter().filter(|case| case.blend == Blend::one_hop()) {
        let (scorer, users) = (case.scorer(device, &case.pairs.occupied_columns())?, [2, 7, 30, 69]);
        let (hits, reasons) =
            scorer.explained(Who::Users(&users), &Csr::united_rows(&[&case.pairs], &users), ITEMS, ITEMS)?;
        let lists: Vec<_> = hits.chunks(ITEMS).map(filled).collect();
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
            assert_close(&format!("user {user} by {}", case.blend), &found, &expected, TOLERANCE);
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
    the_contributions_to_one_hop_are_its_derivatives: explanations_match
);
