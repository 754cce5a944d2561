//! Each operation alone.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Form};
use mgcf_engine::config::Draw;
use mgcf_engine::data::Csr;

use crate::graphs::{shapes, skewed};
use crate::support::checks::{self, Product};
use crate::support::reference::Weights;
use crate::support::scene::{Scene, Shape, random_matrix};

/// Runs a check at every shape.
fn at_every_shape<B: Backend>(backend: &B, check: impl Fn(&Scene<'_, B>) -> Result<()>) -> Result<()> {
    let pairs = skewed(71, 83, 1);
    shapes().try_for_each(|shape| check(&Scene::new(backend, &pairs, shape)?))
}

pub fn propagation_matches_in_every_form(backend: &impl Backend) -> Result<()> {
    fn all_forms<B: Backend>(scene: &Scene<'_, B>) -> Result<()> {
        Product::ALL.into_iter().try_for_each(|form| checks::propagate(scene, form).map(drop))?;
        checks::scale(scene).map(drop)
    }
    at_every_shape(backend, all_forms)?;
    // Rows of several pieces on both sides; the hub has more pieces than a warp has teams.
    for (pairs, dim) in [(skewed(2600, 530, 2), 64), (skewed(1030, 20, 3), 96)] {
        for shape in shapes().filter(|shape| shape.layout.dim == dim) {
            all_forms(&Scene::new(backend, &pairs, Shape { layers: 0, batch: 300, ..shape })?)?;
        }
    }
    Ok(())
}

pub fn a_graph_can_be_refilled_in_place(backend: &impl Backend) -> Result<()> {
    let (full, shape) = (skewed(600, 83, 1), shapes().nth(2).unwrap());
    let view = Csr::from_pairs(600, 83, full.pairs().step_by(2));
    let mut graph = Scene::new(backend, &full, shape)?.graph;
    graph.fill(backend, &view, shape.layout)?;
    checks::propagate(&Scene { graph, ..Scene::new(backend, &view, shape)? }, Product::Forward).map(drop)
}

pub fn sampling_draws_the_specified_unseen_items(backend: &impl Backend) -> Result<()> {
    at_every_shape(backend, |scene| {
        checks::sample(scene, Draw::Users, true, u32::MAX).map(drop)?;
        checks::sample(scene, Draw::Pairs, true, u32::MAX).and(checks::sample(scene, Draw::Pairs, false, 11)).map(drop)
    })?;
    // User 0 has every item, user 1 all but one, and user 2 a long row with gaps.
    let dense = (0..3).flat_map(|user| (0..700).map(move |item| (user, item)));
    let pairs =
        Csr::from_pairs(3, 700, dense.filter(|&(user, item)| [true, item != 345, item % 3 != 0][user as usize]));
    shapes()
        .step_by(2)
        .try_for_each(|shape| checks::sample(&Scene::new(backend, &pairs, shape)?, Draw::Pairs, true, 300).map(drop))
}

pub fn selection_picks_the_best_mixed_candidate(backend: &impl Backend) -> Result<()> {
    at_every_shape(backend, |scene| checks::select(scene).map(drop))
}

pub fn the_first_candidate_wins_a_tie(backend: &impl Backend) -> Result<()> {
    // Every item has one user and the same rows.
    let pairs = Csr::from_pairs(50, 50, (0..50).map(|n| (n, n)));
    for shape in shapes() {
        let mut scene = Scene::new(backend, &pairs, shape)?;
        let same = vec![random_matrix(1, 1, shape.layout.dim).remove(0); 100];
        scene.rows = (0..=shape.layers).map(|_| scene.upload(&same)).collect::<Result<_>>()?;
        let mut winners = backend.zeros(shape.batch * scene.batch.depth)?;
        backend.select(scene.on_device(), &scene.batch, &mut winners)?;
        let first = scene.samples.iter().flat_map(|sample| vec![sample.candidates[0] as u32 - 50; shape.layers + 1]);
        assert!(backend.read(&winners)?.iter().copied().eq(first), "{shape:?}");
    }
    Ok(())
}

pub fn losses_and_their_gradients_match(backend: &impl Backend) -> Result<()> {
    // Weights at which each term is a visible part of the gradient.
    let weights = Weights { l2: 0.3, rince: 0.2, temperature: 0.7, q: 0.4, lambda: 0.1 };
    at_every_shape(backend, |scene| {
        [0.0, 0.2].into_iter().try_for_each(|rince| checks::loss(scene, Weights { rince, ..weights }).map(drop))
    })
}

pub fn pooling_and_normalising_match(backend: &impl Backend) -> Result<()> {
    at_every_shape(backend, |scene| {
        checks::pool(scene).and(checks::normalize(scene)).and(checks::normalize_backward(scene)).map(drop)
    })
}

pub fn dense_layers_and_dropout_match(backend: &impl Backend) -> Result<()> {
    // Each form meets every width but the widest, at one precision or the other.
    let (pairs, mut forms) = (skewed(37, 40, 1), [Form::Single, Form::Pair, Form::Gated].into_iter().cycle());
    for shape in shapes() {
        let scene = Scene::new(backend, &pairs, shape)?;
        for form in forms.by_ref().take(if shape.layout.dim < 512 { 2 } else { 1 }) {
            checks::dense(&scene, form).and(checks::dense_backward(&scene, form)).map(drop)?;
        }
        checks::dropout(&scene).map(drop)?;
    }
    // Runs of several tiles.
    let (pairs, shape) = (skewed(8200, 40, 1), shapes().nth(2).unwrap());
    let scene = Scene::new(backend, &pairs, shape)?;
    checks::dense(&scene, Form::Gated).and(checks::dense_backward(&scene, Form::Gated)).map(drop)
}

pub fn contrast_matches_in_groups_of_any_size(backend: &impl Backend) -> Result<()> {
    at_every_shape(backend, |scene| {
        let cases = [(5, None), (100, None), (100, Some([0.3, 0.025]))];
        cases.into_iter().try_for_each(|(group, rince)| checks::contrast(scene, group, rince).map(drop))
    })?;
    // A group of several bands.
    let (pairs, shape) = (skewed(400, 500, 1), Shape { batch: 600, ..shapes().nth(3).unwrap() });
    checks::contrast(&Scene::new(backend, &pairs, shape)?, 550, None).map(drop)
}

pub fn grouping_is_a_stable_sort(backend: &impl Backend) -> Result<()> {
    let sizes =
        [(1, 1), (1, 128), (1, 300), (1, 16_385), (3, 50_000), (63, 5), (2048, 1000), (2049, 17_001), (70_001, 999)];
    sizes.into_iter().try_for_each(|(keys, entries)| checks::group(backend, keys, entries).map(drop))
}

pub fn adam_and_the_clock_match(backend: &impl Backend) -> Result<()> {
    [(1, 1), (67, 2500)].into_iter().try_for_each(|(blocks, samples)| checks::adam(backend, blocks, samples).map(drop))
}

pub fn a_sweep_reads_every_word(backend: &impl Backend) -> Result<()> {
    let (words, mut sum) = ((0..64 * 201).collect::<Vec<u32>>(), backend.zeros(1)?);
    backend.sweep(&backend.upload(&words)?, 3, &mut sum)?;
    assert_eq!(backend.read(&sum)?[0], 3 * words.iter().sum::<u32>());
    Ok(())
}
