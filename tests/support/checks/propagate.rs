//! The sparse product with each of its epilogues.

use mgcf_engine::backend::{Addend, Backend, Clock, Listed, Output, Parameter, Propagate, Rows, Skip};
use mgcf_engine::random;

use super::super::scene::{Scene, padded, random_matrix, unpadded};
use super::super::{assert_close, reference};
use super::optimise::{random_groups, sums};
use super::{Checked, checked};

/// The forms that the product takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Product {
    Forward,
    /// Forward, for the batch's users only.
    LastForward,
    /// With edge values, reading the batch's users only.
    Weighted,
    /// The addend alone.
    Seed,
    /// With an addend, reading the batch's users only.
    FirstBackward,
    /// Averaged with the input, with two dense addends, and not divided by the roots.
    Lazy,
    Gradient,
    Adam,
}

impl Product {
    pub const ALL: [Self; 8] = [
        Self::Forward,
        Self::LastForward,
        Self::Weighted,
        Self::Seed,
        Self::FirstBackward,
        Self::Lazy,
        Self::Gradient,
        Self::Adam,
    ];
}

pub fn propagate<'a, B: Backend>(scene: &'a Scene<'a, B>, form: Product) -> Checked<'a> {
    use Product::*;
    let (backend, layout, users, nodes) = (scene.backend, scene.shape.layout, scene.graph.users, scene.graph.nodes());
    let mut active = backend.upload(&vec![7u8; users])?;
    backend.mark(&scene.batch, &mut active)?;
    let mut skipped = vec![true; users];
    scene.samples.iter().for_each(|sample| skipped[sample.user] = false);
    assert!(backend.read(&active)?.iter().copied().eq(skipped.iter().map(|&skipped| u8::from(!skipped))));
    let skipped_users = || (0..users).filter(|&user| skipped[user]);

    // Rows that may not be read are NaN on the device.
    let (mut input, mut stored) = (scene.layers[0].clone(), scene.download(&scene.rows[0])?);
    if matches!(form, Weighted | FirstBackward) {
        skipped_users()
            .for_each(|user| (input[user], stored[user]) = (vec![0.0; layout.dim], vec![f64::NAN; layout.dim]));
    }
    let value = |edge: usize| match form {
        Weighted => 2.0 * random::unit(9, edge as u32),
        _ => f32::from(form != Seed),
    };
    let mut expected = reference::product(&scene.neighbours, &input, (0..).map(|edge| value(edge).into()));
    let values = backend.upload(&(0..2 * scene.pairs.len()).map(value).collect::<Vec<_>>())?;

    // Two layers' worth of keys, of which the second is used.
    let (term_rows, item_rows) =
        (random_matrix(20, 3 * scene.shape.batch, layout.dim), random_matrix(21, nodes - users, layout.dim));
    let (groups, entries) = random_groups(backend, 2 * nodes, 8 * scene.shape.batch, term_rows.len())?;
    let adds = matches!(form, Seed | FirstBackward | Lazy | Gradient | Adam);
    let node_rows = random_matrix(23, nodes, layout.dim);
    if form == Lazy {
        for ((sum, own), extra) in expected.iter_mut().zip(&input).zip(&node_rows) {
            reference::add(sum, 1.0, own);
            *sum = reference::scaled(0.5, sum);
            reference::add(sum, 1.0, extra);
        }
    }
    let node_rows = scene.upload(&node_rows)?;
    if adds {
        let own = sums(&entries, 2 * nodes, &term_rows);
        expected.iter_mut().zip(&own[nodes..]).for_each(|(sum, row)| reference::add(sum, 1.0, row));
        expected[users..].iter_mut().zip(&item_rows).for_each(|(sum, row)| reference::add(sum, 1.0, row));
    }
    let before = random_matrix(22, nodes, layout.dim);
    if form == LastForward {
        let kept = scene.times_roots(&before, 1);
        skipped_users().for_each(|user| expected[user].clone_from(&kept[user]));
    }

    let (input, term_rows, item_rows) = (scene.upload(&stored)?, scene.upload(&term_rows)?, scene.upload(&item_rows)?);
    // An ε near the gradient's size keeps the update from being a mere sign.
    let clock = backend.upload(&[Clock::start(0.1, 0.5)])?;
    let mut table = Parameter::new(backend, nodes * layout.stride())?;
    backend.write(&mut table.values, 0, &padded(&before, layout.stride()))?;
    let run = move |(layer, table): &mut (Rows<B>, Parameter<B>)| {
        backend.propagate(Propagate {
            graph: &scene.graph,
            layout,
            input: (form != Seed).then_some(&input),
            values: (form == Weighted).then_some(&values),
            skip: match form {
                LastForward => Skip::Outputs(&active),
                Weighted | FirstBackward => Skip::Inputs(&active),
                _ => Skip::None,
            },
            lazy: form == Lazy,
            addend: Addend {
                listed: adds.then_some(Listed { groups: &groups, first_key: nodes, rows: &term_rows }),
                dense: [adds.then_some(&item_rows), (form == Lazy).then_some(&node_rows)],
            },
            output: match form {
                Gradient => Output::Gradient(&mut table.values),
                Adam => Output::Adam { table, clock: &clock, layer },
                Lazy => Output::Unscaled(layer),
                _ => Output::Layer(layer),
            },
        })
    };
    checked((scene.upload(&before)?, table), run, |(layer, table)| {
        let what = format!("{form:?} at {:?}", scene.shape);
        let check = |buffer: &B::Buffer<f32>, expected: &[f64]| {
            assert_close(&what, &unpadded(&backend.read(buffer)?, layout.dim).concat(), expected, Scene::<B>::SUMMING);
            anyhow::Ok(())
        };
        match form {
            Gradient => check(&table.values, &expected.concat()),
            Adam => {
                let updates = before.concat().into_iter().zip(expected.concat());
                let after: Vec<_> = updates
                    .map(|(value, gradient)| reference::adam([value, 0.0, 0.0], gradient, 1, 0.1, 0.5))
                    .collect();
                let [values, mean, square] =
                    [0, 1, 2].map(|part| after.iter().map(|state| state[part]).collect::<Vec<_>>());
                check(&table.values, &values).and(check(&table.mean, &mean)).and(check(&table.square, &square))?;
                scene.assert_layer(&what, layer, &values.chunks(layout.dim).map(<[f64]>::to_vec).collect())
            }
            Lazy => {
                assert_close(&what, &scene.download(layer)?.concat(), &expected.concat(), scene.rounding());
                Ok(())
            }
            _ => scene.assert_layer(&what, layer, &expected),
        }
    })
}

pub fn scale<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    let (backend, layout) = (scene.backend, scene.shape.layout);
    let table = backend.upload(&padded(&scene.layers[0], layout.stride()))?;
    let run = move |layer: &mut Rows<B>| backend.scale(&scene.graph, &table, layer);
    checked(Rows::new(backend, scene.graph.nodes(), layout)?, run, |layer| {
        scene.assert_layer("scale", layer, &scene.layers[0])
    })
}
