//! Grouping gradients, Adam and the clock.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Clock, Groups, Parameter, Term};
use mgcf_engine::random;

use super::super::reference::{self, Matrix};
use super::super::scene::{padded, random_matrix};
use super::super::{assert_close, widened};
use super::{Checked, checked};

type Entries = Vec<(u32, Term)>;

/// Targets with their terms, not yet grouped. One in a thousand goes to the last key.
fn random_entries<B: Backend>(backend: &B, keys: usize, count: usize, rows: usize) -> Result<(Groups<B>, Entries)> {
    let entry = |n: u32| {
        let target = if n.is_multiple_of(1000) { keys as u32 - 1 } else { random::below(30, n, keys as u32) };
        (target, Term { source: random::below(31, n, rows as u32), weight: random::unit(32, n) - 0.5 })
    };
    let entries: Vec<_> = (0..count as u32).map(entry).collect();
    let mut groups = Groups::new(backend, keys, count)?;
    groups.link(backend, |entry| entries[entry].1.source as usize)?;
    backend.fill(&mut groups.weights, entries.iter().map(|entry| entry.1.weight))?;
    Ok((groups, entries))
}

fn targets<B: Backend>(backend: &B, entries: &[(u32, Term)]) -> Result<B::Buffer<u32>> {
    backend.upload(&entries.iter().map(|entry| entry.0).collect::<Vec<_>>())
}

pub fn random_groups<B: Backend>(backend: &B, keys: usize, count: usize, rows: usize) -> Result<(Groups<B>, Entries)> {
    let (mut groups, entries) = random_entries(backend, keys, count, rows)?;
    backend.group(&targets(backend, &entries)?, &mut groups)?;
    Ok((groups, entries))
}

/// Each key's weighted sum of rows.
pub fn sums(entries: &[(u32, Term)], keys: usize, rows: &Matrix) -> Matrix {
    let mut sums = vec![vec![0.0; rows[0].len()]; keys];
    for (target, term) in entries {
        reference::add(&mut sums[*target as usize], term.weight.into(), &rows[term.source as usize]);
    }
    sums
}

pub fn group<B: Backend>(backend: &B, keys: usize, count: usize) -> Checked<'_> {
    let (mut groups, mut entries) = random_entries(backend, keys, count, 1 << 30)?;
    let targets = targets(backend, &entries)?;
    // An earlier call must leave nothing behind.
    backend.group(&targets, &mut groups)?;
    checked(
        groups,
        move |groups| backend.group(&targets, groups),
        |groups| {
            entries.sort_by_key(|entry| entry.0);
            let offsets = (0..=keys as u32).map(|key| entries.partition_point(|entry| entry.0 < key) as u32);
            assert!(
                backend.read(&groups.offsets)?.iter().copied().eq(offsets),
                "offsets of {count} entries in {keys} groups"
            );
            assert!(
                backend.read(&groups.terms)?.iter().eq(entries.iter().map(|entry| &entry.1)),
                "order of {count} entries"
            );
            Ok(())
        },
    )
}

/// Three steps on two parameters, with the clock taking the means of `samples` losses.
pub fn adam<B: Backend>(backend: &B, blocks: usize, samples: usize) -> Checked<'_> {
    let start = [blocks, 1].map(|blocks| padded(&random_matrix(40, blocks, 32), 32));
    let gradients = [blocks, 1].map(|blocks| padded(&random_matrix(41, blocks, 32), 32));
    let losses: Vec<[f32; 3]> = (0..samples as u32).map(|n| [42, 43, 44].map(|key| random::unit(key, n))).collect();
    let parameter = |values: &[f32]| {
        anyhow::Ok(Parameter { values: backend.upload(values)?, ..Parameter::new(backend, values.len())? })
    };
    let mut buffers = (parameter(&start[0])?, parameter(&start[1])?, backend.upload(&[Clock::start(0.01, 0.1)])?);
    let (large, small, on_device) =
        (backend.upload(&gradients[0])?, backend.upload(&gradients[1])?, backend.upload(&losses)?);
    let run = move |(first, second, clock): &mut (Parameter<B>, Parameter<B>, B::Buffer<Clock>)| {
        backend.adam(clock, &mut [(first, &large), (second, &small)])?;
        backend.tick(&on_device, clock)
    };
    run(&mut buffers).and(run(&mut buffers))?;
    checked(buffers, run, |(first, second, clock)| {
        for ((parameter, start), gradient) in [first, second].into_iter().zip(&start).zip(&gradients) {
            let steps = |(&value, &gradient): (&f32, &f32)| {
                (1..=3).fold([value.into(), 0.0, 0.0], |state, t| reference::adam(state, gradient.into(), t, 0.01, 0.1))
            };
            let expected: Vec<_> = start.iter().zip(gradient).map(steps).collect();
            for (part, buffer) in [&parameter.values, &parameter.mean, &parameter.square].into_iter().enumerate() {
                let expected: Vec<_> = expected.iter().map(|state| state[part]).collect();
                // A few roundings of f32.
                assert_close("adam", &widened(&backend.read(buffer)?), &expected, 1e-6);
            }
        }
        let clock = backend.read(clock)?[0];
        let sums =
            [0, 1, 2].map(|n| 3.0 * losses.iter().map(|sample| f64::from(sample[n])).sum::<f64>() / samples as f64);
        assert_eq!(clock.step, 3);
        assert_close("the clock's losses", &clock.losses, &sums, 1e-12);
        Ok(())
    })
}
