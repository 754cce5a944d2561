//! Top-K.

use anyhow::Result;
use mgcf_engine::backend::cpu::Cpu;
use mgcf_engine::backend::{Backend, Device};
use mgcf_engine::data::Csr;
use mgcf_engine::error::NotFinite;
use mgcf_engine::random;
use mgcf_engine::score::FlatIndex;
use mgcf_engine::score::resident::measure;

use crate::graphs::skewed;
use crate::support::checks;

/// Rows whose lengths differ by up to `spread` times.
fn vectors(seed: u64, rows: usize, dim: usize, spread: f32) -> Vec<f32> {
    let value = |at: usize| (random::unit(seed, at as u32) - 0.5) * spread.powf(random::unit(!seed, (at / dim) as u32));
    (0..rows * dim).map(value).collect()
}

pub fn top_k_matches_a_full_sort(backend: &impl Backend) -> Result<()> {
    // A wide spread of lengths lets queries stop early.
    for (queries, items, dim, k, spread) in [
        (5, 5, 1, 1, 1.0),
        (67, 700, 7, 20, 50.0),
        (9, 257, 64, 33, 1.0),
        (5, 70, 512, 100, 2.0),
        (200, 600, 2, 3, 9.0),
        (13, 520, 100, 32, 9.0),
    ] {
        let eligible: Vec<u32> = (0..items as u32).filter(|item| item % 7 != 3).collect();
        let data = (&vectors(1, queries, dim, 9.0)[..], &vectors(2, items, dim, spread)[..], dim);
        drop(checks::top_k(backend, data, (&skewed(queries as u32, items as u32, 4), &eligible, k))?);
    }
    checks::top_k(backend, (&[1.0; 5], &[1.0; 5], 1), (&skewed(5, 5, 4), &[], 2)).map(drop)
}

pub fn the_lower_item_wins_a_tie(backend: &impl Backend) -> Result<()> {
    // Small whole numbers give exact scores with many ties, zero vectors, and both signs of zero.
    let whole = |seed, rows| vectors(seed, rows, 2, 1.0).iter().map(|value| (4.0 * value).round()).collect::<Vec<_>>();
    let (queries, items) = ([vec![0.0; 6], whole(1, 17)].concat(), whole(2, 600));
    let all: Vec<u32> = (0..600).collect();
    checks::top_k(backend, (&queries, &items, 2), (&skewed(20, 600, 5), &all, 25)).map(drop)
}

pub fn vectors_that_are_not_finite_are_refused(backend: &impl Backend) -> Result<()> {
    for bad in [f32::NAN, f32::NEG_INFINITY, 1e30] {
        let values = backend.upload(&[[1.0; 79].as_slice(), &[bad]].concat())?;
        assert!(measure(backend, values, 2, 40).is_err_and(|error| error.is::<NotFinite>()));
    }
    Ok(())
}

/// A GPU screens in 16 bits, and the CPU screens many queries in 8. One alone on the CPU is not screened.
pub fn screening_changes_no_list(device: &Device) -> Result<()> {
    // Nearly parallel items differ by far less than 8 bits can tell; the last case has one column that dwarfs the rest.
    for (dim, scale, shared, spike) in
        [(5, 1.0, 0.0, 1.0), (64, 1e-21, 0.0, 1.0), (67, 1e8, 300.0, 1.0), (512, 1.0, 30.0, 1.0), (33, 1.0, 0.0, 900.0)]
    {
        let shaped = |values: Vec<f32>, shared: f32| {
            let value = |(at, value): (usize, f32)| scale * (value + shared) * if at % dim == 0 { spike } else { 1.0 };
            values.into_iter().enumerate().map(value).collect::<Vec<_>>()
        };
        let (queries, items) = (shaped(vectors(1, 100, dim, 2.0), 0.0), shaped(vectors(2, 1500, dim, 1.0), shared));
        let index = |device| FlatIndex::new(device, &items, dim, &(0..1500).collect::<Vec<_>>());
        let cpu = if matches!(device, Device::Cpu(_)) { device.clone() } else { Device::Cpu(Cpu::new()?) };
        let (ranker, exact) = (index(device)?, index(&cpu)?);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
        let together = pool.install(|| ranker.top_k(&queries, &Csr::empty(100, 1500), 3))?;
        for (query, list) in queries.chunks(dim).zip(together.chunks(3)) {
            assert_eq!(list, exact.top_k(query, &Csr::empty(1, 1500), 3)?, "{dim} dimensions");
        }
    }
    Ok(())
}

pub fn two_devices_agree_bit_for_bit(devices: [Device; 2]) -> Result<()> {
    let [first, second] = devices.map(|device| {
        let ranker = FlatIndex::new(&device, &vectors(2, 500, 50, 3.0), 50, &(0..500).collect::<Vec<_>>())?;
        ranker.top_k(&vectors(1, 30, 50, 3.0), &skewed(30, 500, 4), 20)
    });
    let hits = first?;
    assert!(!hits[hits.len() - 1].is_empty());
    assert_eq!(hits, second?);
    Ok(())
}
