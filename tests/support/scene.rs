//! A graph, layers and a batch on a device, beside their f64 copies.

use anyhow::Result;
use half::bf16;
use mgcf_engine::backend::{Backend, Batch, Graph, Layers, Layout, Pooling, Precision, Rows};
use mgcf_engine::data::Csr;
use mgcf_engine::random;

use super::assert_close;
use super::reference::{self, Matrix, Sample};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub layout: Layout,
    pub layers: usize,
    pub batch: usize,
    pub candidates: usize,
}

pub struct Scene<'a, B: Backend> {
    pub backend: &'a B,
    pub shape: Shape,
    pub pairs: &'a Csr,
    pub graph: Graph<B>,
    pub rows: Vec<Rows<B>>,
    pub batch: Batch<B>,
    pub neighbours: Vec<Vec<usize>>,
    /// E of each layer: random, and exactly what `rows` holds.
    pub layers: Vec<Matrix>,
    pub samples: Vec<Sample>,
}

/// Values in ±0.5 that bfloat16 holds exactly.
pub fn random_matrix(seed: u64, rows: usize, dim: usize) -> Matrix {
    let value = |row, column| bf16::from_f32(random::unit(random::derive(seed, row), column) - 0.5).to_f64();
    (0..rows as u64).map(|row| (0..dim as u32).map(|column| value(row, column)).collect()).collect()
}

/// Rows end to end, each padded with zeros to `stride`.
pub fn padded(matrix: &[Vec<f64>], stride: usize) -> Vec<f32> {
    matrix.iter().flat_map(|row| (0..stride).map(|at| row.get(at).map_or(0.0, |&value| value as f32))).collect()
}

/// The words of rows in a layout.
pub fn encoded(matrix: &[Vec<f64>], layout: Layout) -> Vec<u32> {
    let values = padded(matrix, layout.stride());
    let half = |value: f32| u32::from(bf16::from_f32(value).to_bits());
    match layout.precision {
        Precision::F32 => bytemuck::cast_vec(values),
        Precision::Mixed => {
            values.chunks(32).flat_map(|block| (0..16).map(|j| half(block[j]) | half(block[j + 16]) << 16)).collect()
        }
    }
}

/// The rows in some words. Their padding must be zero.
pub fn decoded(words: &[u32], layout: Layout) -> Matrix {
    let column = |row: &[u32], at: usize| match layout.precision {
        Precision::F32 => f64::from(f32::from_bits(row[at])),
        Precision::Mixed => bf16::from_bits((row[at / 32 * 16 + at % 16] >> (at & 16)) as u16).to_f64(),
    };
    let decode = |row: &[u32]| {
        assert!((layout.dim..layout.stride()).all(|at| column(row, at) == 0.0), "the padding is not zero");
        (0..layout.dim).map(|at| column(row, at)).collect()
    };
    words.chunks(layout.words()).map(decode).collect()
}

/// The rows of a padded f32 table.
pub fn unpadded(values: &[f32], dim: usize) -> Matrix {
    decoded(bytemuck::cast_slice(values), Layout { dim, precision: Precision::F32 })
}

/// Samples of random pairs, candidates and mixing weights.
pub fn random_samples(pairs: &Csr, shape: Shape) -> Vec<Sample> {
    let (all, users) = (pairs.pairs().collect::<Vec<_>>(), pairs.rows());
    let sample = |key| {
        let (user, item) = all[random::below(key, 0, all.len() as u32) as usize];
        let candidate = |m| users + random::below(key, 100 + m, pairs.columns() as u32) as usize;
        let candidates = (0..shape.candidates as u32).map(candidate).collect();
        let alphas = (0..=shape.layers as u32).map(|layer| random::unit(key, 1 + layer).into()).collect();
        Sample { user: user as usize, positive: users + item as usize, candidates, alphas }
    };
    (0..shape.batch as u64).map(|n| sample(random::derive(5, n))).collect()
}

pub fn inject<B: Backend>(backend: &B, batch: &mut Batch<B>, samples: &[Sample], users: usize) -> Result<()> {
    backend
        .fill(&mut batch.pairs, samples.iter().map(|sample| [sample.user as u32, (sample.positive - users) as u32]))?;
    backend.fill(
        &mut batch.candidates,
        samples.iter().flat_map(|sample| &sample.candidates).map(|node| (node - users) as u32),
    )?;
    backend.fill(&mut batch.alphas, samples.iter().flat_map(|sample| &sample.alphas).map(|&alpha| alpha as f32))
}

impl<'a, B: Backend> Scene<'a, B> {
    pub fn new(backend: &'a B, pairs: &'a Csr, shape: Shape) -> Result<Self> {
        let mut graph = Graph::new(backend, pairs.rows(), pairs.columns(), pairs.len())?;
        graph.fill(backend, pairs, shape.layout)?;
        let (neighbours, samples) = (reference::neighbours(pairs), random_samples(pairs, shape));
        let mut batch = Batch::new(backend, shape.batch, shape.candidates, shape.layers + 1)?;
        inject(backend, &mut batch, &samples, pairs.rows())?;
        let mut scene =
            Self { backend, shape, pairs, graph, batch, neighbours, samples, rows: Vec::new(), layers: Vec::new() };
        for layer in 0..=shape.layers {
            let stored = scene.stored_matrix(layer as u64);
            scene.rows.push(scene.upload(&stored)?);
            scene.layers.push(scene.times_roots(&stored, 1));
        }
        Ok(scene)
    }

    /// A random layer, as stored. A power of two near 1 / root keeps E near 1, as in training, and the values exact.
    pub fn stored_matrix(&self, seed: u64) -> Matrix {
        let rows = random_matrix(seed, self.graph.nodes(), self.shape.layout.dim).into_iter().zip(&self.neighbours);
        rows.map(|(row, own)| reference::scaled(1.0 / (reference::root(own) as u32).next_power_of_two() as f64, &row))
            .collect()
    }

    pub fn on_device(&self) -> Layers<'_, B> {
        Layers::new(&self.graph, Pooling::Mean, &self.rows)
    }

    /// Each node's row times a power of the root of its degree.
    pub fn times_roots(&self, matrix: &Matrix, power: i32) -> Matrix {
        matrix
            .iter()
            .zip(&self.neighbours)
            .map(|(row, own)| reference::scaled(reference::root(own).powi(power), row))
            .collect()
    }

    pub fn upload(&self, matrix: &Matrix) -> Result<Rows<B>> {
        let layout = self.shape.layout;
        Ok(Rows { count: matrix.len(), layout, words: self.backend.upload(&encoded(matrix, layout))? })
    }

    pub fn download(&self, rows: &Rows<B>) -> Result<Matrix> {
        Ok(decoded(&self.backend.read(&rows.words)?, rows.layout))
    }

    /// The error of storing a value at the layers' precision: half a unit of bfloat16's 8 bits, or for f32 that of
    /// summing some thousands of terms.
    pub fn rounding(&self) -> f64 {
        if self.shape.layout.precision == Precision::Mixed { 1.01 / 256.0 } else { Self::SUMMING }
    }

    pub const SUMMING: f64 = 2e-5;

    /// Checks rows as stored. Multiplying by the roots first brings hubs and leaves to one scale.
    #[track_caller]
    pub fn assert_layer(&self, what: &str, rows: &Rows<B>, expected: &Matrix) -> Result<()> {
        let actual = self.times_roots(&self.download(rows)?, 1);
        assert_close(&format!("{what} at {:?}", self.shape), &actual.concat(), &expected.concat(), self.rounding());
        Ok(())
    }
}
