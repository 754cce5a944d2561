//! Ranking.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Hit, Lists, TopK};
use mgcf_engine::data::Csr;
use mgcf_engine::score::resident::{catalogue, measure};

use super::super::{reference, widened};
use super::{Checked, checked};

/// Up to this many queries' lists are compared with a full sort.
const CHECKED: usize = 200;

/// `score(query, item)` is exact to `slack(query)`; equal scores must come in the order of the items.
fn verify<B: Backend>(
    backend: &B,
    hits: &B::Buffer<Hit>,
    (excluded, eligible, k): (&Csr, &[u32], usize),
    score: impl Fn(usize, u32) -> f64,
    slack: impl Fn(usize) -> f64,
) -> Result<()> {
    let hits = backend.read(hits)?;
    for (query, list) in hits.chunks(k).enumerate().step_by(excluded.rows().div_ceil(CHECKED)) {
        let allowed = eligible.iter().filter(|item| !excluded.row(query).contains(item));
        let mut expected: Vec<_> = allowed.map(|&item| (score(query, item) + 0.0, item)).collect();
        expected.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let (found, empty) = list.split_at(expected.len().min(k));
        assert!(empty.iter().all(|hit| hit.is_empty()) && found.is_sorted_by(|a, b| a > b), "query {query}: {list:?}");
        for (hit, &(best, item)) in found.iter().zip(&expected) {
            let own = expected.iter().find(|entry| entry.1 == hit.item()).expect("an item that is not allowed").0;
            assert!(
                hit.item() == item || (own != best && (own - best).abs() <= slack(query)),
                "query {query}: {} for {item}",
                hit.item()
            );
            assert!(
                (f64::from(hit.score()) - own).abs() <= slack(query),
                "query {query}: score {} for {own}",
                hit.score()
            );
        }
    }
    Ok(())
}

pub fn top_k<'a, B: Backend>(
    backend: &'a B,
    (queries, items, dim): (&[f32], &[f32], usize),
    (excluded, eligible, k): (&Csr, &[u32], usize),
) -> Checked<'a> {
    let vectors = |values: &[f32]| measure(backend, backend.upload(values)?, values.len() / dim, dim);
    let catalogue = catalogue(backend, &vectors(items)?, eligible.iter().map(|&item| (item, item)))?;
    let (on_device, lists) = (vectors(queries)?, Lists::upload(backend, excluded)?);
    let run =
        move |hits: &mut B::Buffer<Hit>| backend.top_k(&on_device, &catalogue, TopK { excluded: &lists, k, hits });
    checked(backend.upload(&vec![Hit::new(0, 1e9); excluded.rows() * k])?, run, |hits| {
        let (queries, items) = (widened(queries), widened(items));
        let (queries, items): (Vec<_>, Vec<_>) = (queries.chunks(dim).collect(), items.chunks(dim).collect());
        let longest = items.iter().map(|item| reference::norm(item)).fold(0.0, f64::max);
        let score = |query: usize, item: u32| reference::dot(queries[query], items[item as usize]);
        verify(backend, hits, (excluded, eligible, k), score, |query| 2e-6 * reference::norm(queries[query]) * longest)
    })
}
