//! A layer with weights, and dropout.

use anyhow::Result;
use mgcf_engine::backend::{Backend, Clock, Dense, DenseGradients, Form, Partials, Rows};
use mgcf_engine::random::{self, derive};

use super::super::assert_close;
use super::super::reference::{self, Matrix, add, dot};
use super::super::scene::{Scene, padded, random_matrix, unpadded};
use super::{Checked, checked};

const LEAK: f64 = 0.25;
/// Floats of another layer, which come first.
const FIRST: usize = 32;

/// A layer whose first input is the scene's layer 0.
struct Layer<B: Backend> {
    form: Form,
    second: Matrix,
    weights: Matrix,
    on_device: (Rows<B>, B::Buffer<f32>),
}

impl<B: Backend> Layer<B> {
    fn new(scene: &Scene<'_, B>, form: Form) -> Result<Self> {
        let (dim, stride) = (scene.shape.layout.dim, scene.shape.layout.stride());
        let (stored, weights) = (scene.stored_matrix(30), random_matrix(31, form.inputs() * dim + form.biases(), dim));
        let mut floats = vec![f32::NAN; FIRST];
        for block in weights[..form.inputs() * dim].chunks(dim) {
            floats.extend(padded(block, stride).into_iter().chain(vec![0.0; (stride - dim) * stride]));
        }
        floats.extend(padded(&weights[form.inputs() * dim..], stride));
        let on_device = (scene.upload(&stored)?, scene.backend.upload(&floats)?);
        Ok(Self { form, second: scene.times_roots(&stored, 1), weights, on_device })
    }

    fn op<'a>(&'a self, scene: &'a Scene<'_, B>) -> Dense<'a, B> {
        let (inputs, weights) = ([&scene.rows[0], &self.on_device.0], &self.on_device.1);
        Dense { form: self.form, roots: &scene.graph.roots, inputs, weights, first_weight: FIRST, leak: LEAK as f32 }
    }

    fn features(&self, scene: &Scene<'_, B>) -> Matrix {
        scene.layers[0].iter().zip(&self.second).map(|(a, b)| reference::features(self.form, a, b)).collect()
    }
}

pub fn dense<'a, B: Backend>(scene: &'a Scene<'a, B>, form: Form) -> Checked<'a> {
    let layer = Layer::new(scene, form)?;
    let expected = layer.features(scene).iter().map(|row| reference::dense(row, &layer.weights, LEAK)).collect();
    checked(
        Rows::new(scene.backend, scene.graph.nodes(), scene.shape.layout)?,
        move |out| scene.backend.dense(layer.op(scene), out),
        |out| scene.assert_layer(&format!("{form:?}"), out, &expected),
    )
}

pub fn dense_backward<'a, B: Backend>(scene: &'a Scene<'a, B>, form: Form) -> Checked<'a> {
    let (backend, layout, nodes, dim) =
        (scene.backend, scene.shape.layout, scene.graph.nodes(), scene.shape.layout.dim);
    let (layer, output, on_output) =
        (Layer::new(scene, form)?, random_matrix(32, nodes, dim), random_matrix(33, nodes, dim));
    let (mut on_first, mut on_second, mut on_weights) =
        (Vec::new(), Vec::new(), vec![vec![0.0; dim]; layer.weights.len()]);
    for (node, features) in layer.features(scene).into_iter().enumerate() {
        let slopes = output[node].iter().map(|&value| if value > 0.0 { 1.0 } else { LEAK });
        let on_sums: Vec<_> = slopes.zip(&on_output[node]).map(|(slope, gradient)| slope * gradient).collect();
        on_weights.iter_mut().zip(features).for_each(|(sum, feature)| add(sum, feature, &on_sums));
        let mut on_features: Vec<_> = layer.weights.iter().map(|row| dot(row, &on_sums)).collect();
        for column in (0..dim).filter(|_| form == Form::Gated) {
            on_features[column] += on_features[dim + column] * layer.second[node][column];
            on_features[dim + column] *= scene.layers[0][node][column];
        }
        on_first.push(on_features[..dim].to_vec());
        on_second.extend_from_slice(&on_features[dim..form.inputs() * dim]);
    }

    let (output, on_output, rows) =
        (scene.upload(&output)?, scene.upload(&on_output)?, || Rows::new(backend, nodes, layout));
    let buffers = (rows()?, rows()?, backend.zeros(FIRST + form.len(layout))?, Partials::new(backend, nodes, layout)?);
    let run = move |(on_first, on_second, on_weights, partials): &mut (_, _, _, _)| {
        let (output, on_output, on_second) = (&output, &on_output, (form != Form::Single).then_some(on_second));
        let gradients = DenseGradients { output, on_output, on_first, on_second, on_weights, partials };
        backend.dense_backward(layer.op(scene), gradients)
    };
    checked(buffers, run, |(first, second, weights, _)| {
        let what = format!("{form:?} backward at {:?}", scene.shape);
        scene.assert_layer(&what, first, &on_first)?;
        assert_close(&what, &scene.download(second)?.concat()[..on_second.len()], &on_second, scene.rounding());
        let rows = unpadded(&backend.read(weights)?[FIRST..], dim).into_iter().enumerate();
        let (used, padding): (Vec<_>, Vec<_>) =
            rows.partition(|(row, _)| row % layout.stride() < dim || *row >= form.inputs() * layout.stride());
        assert!(padding.iter().flat_map(|(_, row)| row).all(|&value| value == 0.0), "{what}: padding");
        let used: Vec<_> = used.into_iter().flat_map(|(_, row)| row).collect();
        assert_close(&what, &used, &on_weights.concat(), Scene::<B>::SUMMING);
        Ok(())
    })
}

pub fn dropout<'a, B: Backend>(scene: &'a Scene<'a, B>) -> Checked<'a> {
    let (backend, before) = (scene.backend, scene.stored_matrix(34));
    let clock = backend.upload(&[Clock { step: 9, ..Clock::start(0.0, 0.0) }])?;
    checked(
        scene.upload(&before)?,
        move |rows| backend.dropout(0.25, 77, &clock, rows),
        |rows| {
            let kept = |node, column| f64::from(random::unit(derive(derive(77, 9), node), column) >= 0.25);
            let row =
                |(node, row): (u64, &Vec<f64>)| (0..).zip(row).map(|(n, value)| value * kept(node, n) / 0.75).collect();
            scene.assert_layer("dropout", rows, &scene.times_roots(&(0..).zip(&before).map(row).collect(), 1))
        },
    )
}
