//! Sampling, selection and the loss.

use mgcf_engine::backend::{self, Backend, Batch, Clock, Loss, MAX_CANDIDATES, Pooling, Rince, Rows, SampleGradients};
use mgcf_engine::config::Draw;
use mgcf_engine::random::{self, derive};

use super::super::reference::{self, Weights};
use super::super::scene::Scene;
use super::super::{assert_close, widened};
use super::{Checked, checked};

/// The batch of a step in the second epoch.
pub fn sample<'a, B: Backend>(scene: &'a Scene<'a, B>, draw: Draw, mixup: bool, window: u32) -> Checked<'a> {
    let (backend, shape, items, key) = (scene.backend, scene.shape, scene.graph.items as u32, 77);
    let seen = |user: u32| scene.pairs.row(user as usize);
    let pairs: Vec<[u32; 2]> =
        scene.pairs.pairs().filter(|pair| seen(pair.0).len() < items as usize).map(Into::into).collect();
    let steps = (pairs.len() / shape.batch) as u64;
    let step = 2 * steps - 1;
    let (on_device, clock) = (backend.upload(&pairs)?, backend.upload(&[Clock { step, ..Clock::start(0.0, 0.0) }])?);
    let run = move |batch: &mut Batch<B>| {
        backend.sample(backend::Sample {
            graph: &scene.graph,
            pairs: &on_device,
            by_user: draw == Draw::Users,
            key,
            window,
            mixup,
            clock: &clock,
            batch,
        })
    };
    checked(Batch::new(backend, shape.batch, shape.candidates, shape.layers + 1)?, run, |batch| {
        let (drawn, candidates, alphas) =
            (backend.read(&batch.pairs)?, backend.read(&batch.candidates)?, backend.read(&batch.alphas)?);
        for n in 0..shape.batch {
            let position = ((steps - 1) as usize * shape.batch + n) as u32;
            let mut pair = pairs[random::shuffled(derive(derive(key, 0), 1), position, pairs.len() as u32) as usize];
            let key = derive(derive(derive(key, 1), step), n as u64);
            if draw == Draw::Users {
                let [user, _] = pairs[random::below(key, 2048, pairs.len() as u32) as usize];
                pair = [user, seen(user)[random::below(key, 2049, seen(user).len() as u32) as usize]];
            }
            assert_eq!(drawn[n], pair);
            let seen = seen(pair[0]);
            for (m, &candidate) in candidates[n * batch.width..][..batch.width].iter().enumerate() {
                let seen_before = seen.binary_search(&candidate).expect_err("a candidate is one of the user's items");
                let unseen = items - seen.len() as u32;
                let count = if n % 4 == 0 { unseen } else { unseen.min(window) };
                let first = (i64::from(pair[1]) - i64::from(count / 2)).clamp(0, (unseen - count).into()) as u32;
                assert_eq!(candidate - seen_before as u32, first + random::below(key, m as u32, count));
            }
            for (layer, &alpha) in alphas[n * batch.depth..][..batch.depth].iter().enumerate() {
                assert_eq!(alpha, if mixup { random::unit(key, (MAX_CANDIDATES + layer) as u32) } else { 0.0 });
            }
        }
        Ok(())
    })
}

pub fn select<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    let (backend, depth) = (scene.backend, scene.batch.depth);
    let run = |winners: &mut B::Buffer<u32>| backend.select(scene.on_device(), &scene.batch, winners);
    checked(backend.zeros(scene.batch.size * depth)?, run, |winners| {
        for (sample, winners) in scene.samples.iter().zip(backend.read(winners)?.chunks(depth)) {
            let user = reference::pooled(&scene.layers, sample.user);
            for (layer, best) in reference::winners(&scene.layers, sample).into_iter().enumerate() {
                let (winner, rows) = (scene.graph.users + winners[layer] as usize, &scene.layers[layer]);
                assert!(sample.candidates.contains(&winner));
                // Another winner is right only if f32 cannot tell the two scores apart.
                let gap = reference::dot(&user, &rows[best]) - reference::dot(&user, &rows[winner]);
                assert!(
                    gap <= 1e-6 * reference::norm(&user) * reference::norm(&rows[best]),
                    "{gap} at {:?}",
                    scene.shape
                );
            }
        }
        Ok(())
    })
}

/// The losses, and the gradient on every layer that the operation's lists add up to.
pub fn loss<'a, B: Backend>(scene: &'a Scene<'a, B>, weights: Weights) -> Checked<'a> {
    let (backend, batch, layout) = (scene.backend, &scene.batch, scene.shape.layout);
    let (users, nodes) = (scene.graph.users, scene.graph.nodes());
    let winners: Vec<_> = scene.samples.iter().map(|sample| reference::winners(&scene.layers, sample)).collect();
    let on_device = backend.upload(&winners.concat().iter().map(|node| (node - users) as u32).collect::<Vec<_>>())?;
    let (units, mut gradients) =
        (super::pool::units(scene)?, SampleGradients::new(backend, batch, nodes, layout, Pooling::Mean)?);
    gradients.link(backend, batch)?;
    let buffers = (
        backend.zeros(batch.size)?,
        gradients,
        Rows::new(backend, batch.size, layout)?,
        backend.zeros(batch.size * batch.width)?,
    );

    let [l2, weight, temperature, q, lambda] =
        [weights.l2, weights.rince, weights.temperature, weights.q, weights.lambda].map(|x| x as f32);
    let run = move |(losses, gradients, anchors, slopes): &mut (_, _, _, _)| {
        let rince =
            (weight > 0.0).then_some(Rince { weight, temperature, q, lambda, units: &units, anchors, weights: slopes });
        backend.loss(Loss { layers: scene.on_device(), batch, winners: &on_device, l2, rince, losses, gradients })
    };
    checked(buffers, run, |(losses, gradients, anchors, slopes)| {
        let what = format!("loss at {:?}", scene.shape);
        let mut expected = vec![vec![0.0; layout.dim]; batch.depth * nodes];
        let mut actual = expected.clone();
        let mut add = |layer: usize, node: usize, row: &[f64]| {
            reference::add(&mut expected[layer * nodes + node], 1.0 / batch.size as f64, row)
        };
        let terms: Vec<_> = scene
            .samples
            .iter()
            .zip(&winners)
            .map(|(sample, winners)| reference::losses(&scene.layers, sample, winners, weights, &mut add))
            .collect();
        let losses = backend.read(losses)?;
        // Only RINCE reads rounded rows: the candidates' directions.
        for (n, tolerance) in [Scene::<B>::SUMMING, Scene::<B>::SUMMING, 2.0 * scene.rounding()].into_iter().enumerate()
        {
            let actual = widened(&losses.iter().map(|terms| terms[n]).collect::<Vec<_>>());
            assert_close(&what, &actual, &terms.iter().map(|terms| terms[n]).collect::<Vec<_>>(), tolerance);
        }

        let rows = [scene.download(&gradients.ego)?, scene.download(&gradients.deep)?];
        let (sources, shares) = (backend.read(&gradients.groups.sources)?, backend.read(&gradients.groups.weights)?);
        for (entry, &target) in backend.read(&gradients.targets)?.iter().enumerate() {
            let row = &rows[usize::from(target as usize >= nodes)][sources[entry] as usize];
            reference::add(&mut actual[target as usize], shares[entry].into(), row);
        }
        let (anchors, slopes) = (scene.download(anchors)?, backend.read(slopes)?);
        for ((sample, anchor), slopes) in
            scene.samples.iter().zip(&anchors).zip(slopes.chunks(batch.width)).filter(|_| weight > 0.0)
        {
            for (&node, &slope) in sample.candidates.iter().zip(slopes) {
                let row = reference::cosine_gradient(&reference::pooled(&scene.layers, node), anchor);
                (0..batch.depth).for_each(|layer| {
                    reference::add(&mut actual[layer * nodes + node], f64::from(slope) / batch.depth as f64, &row)
                });
            }
        }
        // A node's gradient sums several rounded rows, which partly cancel.
        assert_close(&what, &actual.concat(), &expected.concat(), 3.0 * scene.rounding());
        Ok(())
    })
}
