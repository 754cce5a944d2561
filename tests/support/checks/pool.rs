//! Pooling and normalising.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Listed, Rows, Units};

use super::super::reference::{self, Matrix};
use super::super::scene::{Scene, random_matrix};
use super::super::{assert_close, widened};
use super::optimise::{random_groups, sums};
use super::{Checked, checked};

fn pooled_items<B: Backend>(scene: &Scene<'_, B>) -> Matrix {
    (scene.graph.users..scene.graph.nodes()).map(|node| reference::pooled(&scene.layers, node)).collect()
}

pub fn units<B: Backend>(scene: &Scene<'_, B>) -> Result<Units<B>> {
    let mut units = Units::new(scene.backend, scene.graph.items, scene.shape.layout)?;
    scene.backend.normalize(scene.on_device(), &mut units)?;
    Ok(units)
}

pub fn pool<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    let (backend, nodes) = (scene.backend, (0..scene.graph.nodes() as u32).rev().collect::<Vec<_>>());
    let (on_device, out) = (backend.upload(&nodes)?, backend.zeros(nodes.len() * scene.shape.layout.dim)?);
    checked(
        out,
        move |out| backend.pool(scene.on_device(), &on_device, out),
        |out| {
            let expected: Vec<_> =
                nodes.iter().flat_map(|&node| reference::pooled(&scene.layers, node as usize)).collect();
            assert_close("pool", &widened(&backend.read(out)?), &expected, Scene::<B>::SUMMING);
            Ok(())
        },
    )
}

pub fn normalize<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    checked(
        units(scene)?,
        |units| scene.backend.normalize(scene.on_device(), units),
        |units| {
            let items = pooled_items(scene);
            let directions: Vec<_> =
                items.iter().flat_map(|row| reference::scaled(1.0 / reference::norm(row), row)).collect();
            assert_close("directions", &scene.download(&units.directions)?.concat(), &directions, scene.rounding());
            let norms: Vec<_> =
                scene.backend.read(&units.inverse_norms)?.iter().map(|&inverse| 1.0 / f64::from(inverse)).collect();
            assert_close(
                "norms",
                &norms,
                &items.iter().map(|row| reference::norm(row)).collect::<Vec<_>>(),
                Scene::<B>::SUMMING,
            );
            Ok(())
        },
    )
}

pub fn normalize_backward<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    let (backend, shape, items) = (scene.backend, scene.shape, scene.graph.items);
    let anchors = random_matrix(50, shape.batch, shape.layout.dim);
    let (groups, entries) = random_groups(backend, items, shape.batch * shape.candidates, shape.batch)?;
    let (units, on_device, depth) = (units(scene)?, scene.upload(&anchors)?, shape.layers + 1);
    let run = move |out: &mut Rows<B>| {
        backend.normalize_backward(
            &units,
            Listed { groups: &groups, first_key: 0, rows: &on_device }.into(),
            depth as f32,
            out,
        )
    };
    checked(Rows::new(backend, items, shape.layout)?, run, |out| {
        let (mut actual, mut expected) = (Vec::new(), Vec::new());
        for ((row, pull), out) in
            pooled_items(scene).iter().zip(sums(&entries, items, &anchors)).zip(scene.download(out)?)
        {
            // Adding back the part along the item gives `pull`, which keeps the scale meaningful in one dimension.
            let mut whole = reference::scaled(reference::norm(row) * depth as f64, &out);
            reference::add(&mut whole, reference::dot(&pull, row) / reference::norm(row).powi(2), row);
            actual.extend(whole);
            expected.extend(pull);
        }
        // The direction is rounded and used twice, and then the result is rounded.
        assert_close(&format!("normalize_backward at {shape:?}"), &actual, &expected, 3.0 * scene.rounding());
        Ok(())
    })
}
