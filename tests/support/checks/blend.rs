//! The operations of a blended score. A scene's layers stand for the terms, and its nodes for the items.

use mgcf_engine::backend::{Affine, Backend, Mix, Rows};

use super::super::scene::{Scene, padded, random_matrix};
use super::super::{assert_close, widened};
use super::{Checked, checked};

pub fn square<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    let (backend, input) = (scene.backend, &scene.rows[0]);
    checked(
        Rows::new(backend, input.count, input.layout)?,
        move |output| backend.square(input, output),
        |output| {
            let expected: Vec<f64> = scene.download(input)?.concat().iter().map(|value| value * value).collect();
            assert_close("square", &scene.download(output)?.concat(), &expected, scene.rounding());
            Ok(())
        },
    )
}

/// With vectors of `dim` values, or without an affine part.
pub fn blend<'a, B: Backend>(scene: &'a Scene<'a, B>, dim: Option<usize>) -> Checked<'a> {
    let (backend, items, stride) = (scene.backend, scene.graph.nodes(), scene.shape.layout.stride());
    let shapes =
        [(1, scene.layers.len()), (1, stride), (dim.unwrap_or(0), stride), (items, dim.unwrap_or(0)), (1, items)];
    let parts = [0, 1, 2, 3, 4].map(|n| random_matrix(20 + n as u64, shapes[n].0, shapes[n].1));
    let flat = [0, 1, 2, 3, 4].map(|n| padded(&parts[n], shapes[n].1));
    let on_device = flat[1..].iter().map(|values| backend.upload(values)).collect::<anyhow::Result<Vec<_>>>()?;
    let run = move |scores: &mut B::Buffer<f32>| {
        let affine = dim.map(|dim| Affine { dim, queries: &on_device[1], items: &on_device[2], biases: &on_device[3] });
        let (terms, roots, scales) = (&scene.rows, &scene.graph.roots, &on_device[0]);
        backend.blend(Mix { terms, roots, weights: &flat[0], rooted: false, scales, affine, scores })
    };
    checked(backend.zeros(items * stride)?, run, |scores| {
        let [weights, scales, queries, vectors, biases] = &parts;
        let score = |item: usize, column: usize| {
            let terms = scene.layers.iter().map(|layer| layer[item].get(column).unwrap_or(&0.0));
            let sum: f64 = terms.zip(&weights[0]).map(|(term, weight)| term * weight).sum();
            let dot: f64 = queries.iter().zip(&vectors[item]).map(|(row, value)| row[column] * value).sum();
            scales[0][column] * sum + dim.map_or(0.0, |_| dot + biases[0][item])
        };
        let expected: Vec<f64> = (0..items * stride).map(|at| score(at / stride, at % stride)).collect();
        assert_close("blend", &widened(&backend.read(scores)?), &expected, Scene::<B>::SUMMING);
        Ok(())
    })
}
