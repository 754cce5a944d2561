//! Proving a device before it is trusted: a tiny step and a ranking run on it and on the CPU, and the output of each
//! kernel is compared. The outputs gather in one buffer, so the host waits once.

use anyhow::{Result, ensure};
use bytemuck::Pod;
use half::bf16;

use super::cpu::Cpu;
use super::*;
use crate::data::Csr;
use crate::random;

const USERS: usize = 6;
const ITEMS: usize = 10;
const NODES: usize = USERS + ITEMS;
const DIM: usize = 64;
const BATCH: usize = 4;
const TRANSCRIPT_WORDS: usize = 1 << 17;
/// The error allowed in an output, over its length. Devices round sums differently, which can move a value by one
/// step of bfloat16, or 0.8%.
const TOLERANCE: f32 = 0.02;

/// Fails, naming the first kernel that differs, unless `backend` computes what the CPU does.
pub fn compare_with_cpu(backend: &impl Backend) -> Result<()> {
    let found = Transcript::of(backend)?;
    let cpu = Cpu::new()?;
    let expected = Transcript::of(&cpu)?;
    let (words, mut start) = (backend.read(&found.words)?, 0);
    for &(kernel, kind, end) in &found.outputs {
        let range = std::mem::replace(&mut start, end)..end;
        ensure!(
            kind.agree(&words[range.clone()], &expected.words[range]),
            "the kernel {kernel:?} does not give the CPU's result"
        );
    }
    Ok(())
}

/// What an output's words hold.
#[derive(Clone, Copy)]
enum Kind {
    Exact,
    Floats(Precision),
}

const F32: Kind = Kind::Floats(Precision::F32);

impl Kind {
    fn agree(self, found: &[u32], expected: &[u32]) -> bool {
        let Self::Floats(precision) = self else { return found == expected };
        let [found, expected] = [found, expected].map(|words| -> Vec<f32> {
            match precision {
                Precision::F32 => bytemuck::cast_slice(words).to_vec(),
                Precision::Mixed => {
                    bytemuck::cast_slice(words).iter().map(|&bits| bf16::from_bits(bits).into()).collect()
                }
            }
        });
        let error: f32 = found.iter().zip(&expected).map(|(found, expected)| (found - expected).powi(2)).sum();
        error.sqrt() <= TOLERANCE * expected.iter().map(|value| value * value).sum::<f32>().sqrt()
    }
}

/// The kernels' outputs, end to end.
struct Transcript<'a, B: Backend> {
    backend: &'a B,
    words: B::Buffer<u32>,
    /// Each output's kernel and kind, and where it ends.
    outputs: Vec<(&'static str, Kind, usize)>,
}

fn drawn(key: u64, count: usize) -> Vec<f32> {
    (0..count as u32).map(|at| random::unit(key, at) - 0.5).collect()
}

impl<'a, B: Backend> Transcript<'a, B> {
    fn of(backend: &'a B) -> Result<Self> {
        let mut transcript = Self { backend, words: backend.zeros(TRANSCRIPT_WORDS)?, outputs: Vec::new() };
        let pairs = (0..USERS as u32).flat_map(|user| (0..4).map(move |n| (user, (3 * user + n * n) % ITEMS as u32)));
        let pairs = Csr::from_pairs(USERS, ITEMS, pairs);
        for precision in [Precision::Mixed, Precision::F32] {
            transcript.step(&pairs, Layout { dim: DIM, precision })?;
        }
        transcript.ranking(&pairs)?;
        Ok(transcript)
    }

    fn note<T: Pod + Send + Sync>(&mut self, kernel: &'static str, kind: Kind, output: &B::Buffer<T>) -> Result<()> {
        let end = self.backend.copy(output, &mut self.words, self.outputs.last().map_or(0, |output| output.2))?;
        self.outputs.push((kernel, kind, end));
        Ok(())
    }

    fn note_rows(&mut self, kernel: &'static str, rows: &Rows<B>) -> Result<()> {
        self.note(kernel, Kind::Floats(rows.layout.precision), &rows.words)
    }

    /// MGCF with one layer.
    fn step(&mut self, pairs: &Csr, layout: Layout) -> Result<()> {
        let backend = self.backend;
        let (mut graph, mut batch) =
            (Graph::new(backend, USERS, ITEMS, pairs.len())?, Batch::new(backend, BATCH, 3, 2)?);
        graph.fill(backend, pairs, layout)?;
        // A large ε keeps Adam from magnifying a gradient that is nearly zero.
        let (graph, mut clock) = (&graph, backend.upload(&[Clock::start(1.0, 0.1)])?);
        let pairs = &backend.upload(&pairs.pairs().map(<[u32; 2]>::from).collect::<Vec<_>>())?;
        let (by_user, key, window, mixup) = (false, 1, u32::MAX, true);
        backend.sample(Sample { graph, pairs, by_user, key, window, mixup, clock: &clock, batch: &mut batch })?;
        self.note("sample", Kind::Exact, &batch.candidates)?;
        let (batch, mut active) = (&batch, backend.zeros(USERS.next_multiple_of(4))?);
        backend.mark(batch, &mut active)?;
        self.note("mark", Kind::Exact, &active)?;

        let (mut table, mut rows) = (Parameter::new(backend, NODES * DIM)?, Rows::several(backend, 2, NODES, layout)?);
        backend.write(&mut table.values, 0, &drawn(2, NODES * DIM))?;
        let [ego, deep] = rows.get_disjoint_mut([0, 1])?;
        backend.scale(graph, &table.values, ego)?;
        self.note_rows("scale", ego)?;
        backend.propagate(Propagate::of(graph, ego, Output::Layer(deep)))?;
        self.note_rows("propagate", deep)?;

        let (layers, mut winners) = (Layers::new(graph, Pooling::Mean, [&*ego, deep]), backend.zeros(2 * BATCH)?);
        backend.select(layers, batch, &mut winners)?;
        self.note("select", Kind::Exact, &winners)?;
        self.note("pool", F32, &layers.pool(backend, &[0, 7])?)?;
        let mut units = Units::new(backend, ITEMS, layout)?;
        backend.normalize(layers, &mut units)?;
        self.note_rows("normalize", &units.directions)?;

        let mut gradients = SampleGradients::new(backend, batch, NODES, layout, Pooling::Mean)?;
        gradients.link(backend, batch)?;
        let (anchors, weights) = (&mut Rows::new(backend, BATCH, layout)?, &mut backend.zeros(3 * BATCH)?);
        let rince = Some(Rince { weight: 0.5, temperature: 0.5, q: 0.5, lambda: 0.5, units: &units, anchors, weights });
        let (winners, losses) = (&winners, &mut backend.zeros(BATCH)?);
        backend.loss(Loss { layers, batch, winners, l2: 0.1, rince, losses, gradients: &mut gradients })?;
        self.note("loss", F32, losses)?;
        self.note_rows("loss", &gradients.ego)?;
        backend.group(&gradients.targets, &mut gradients.groups)?;
        self.note("group", Kind::Exact, &gradients.groups.offsets)?;
        self.note("group", F32, &gradients.groups.terms)?;
        self.other_models(layers, batch, &clock)?;

        let output = Output::Adam { table: &mut table, clock: &clock, layer: ego };
        backend.propagate(Propagate { addend: gradients.on(0).into(), ..Propagate::of(graph, deep, output) })?;
        self.note("propagate", F32, &table.mean)?;
        self.note("propagate", F32, &table.values)?;
        backend.tick(losses, &mut clock)?;
        // The clock shows in the next batch.
        let mut next = Batch::new(backend, BATCH, 3, 2)?;
        backend.sample(Sample { graph, pairs, by_user, key, window, mixup, clock: &clock, batch: &mut next })?;
        self.note("tick", Kind::Exact, &next.candidates)
    }

    /// The kernels that only other models and presets use.
    fn other_models(&mut self, layers: Layers<'_, B>, batch: &Batch<B>, clock: &B::Buffer<Clock>) -> Result<()> {
        let (backend, layout, inputs) = (self.backend, layers.layout(), [layers.rows()[0], layers.rows()[1]]);
        let (roots, mut rows) = (&layers.graph.roots, Rows::several(backend, 3, NODES, layout)?);
        let [out, on_first, on_second] = rows.get_disjoint_mut([0, 1, 2])?;
        backend.scale(layers.graph, &backend.upload(&drawn(6, NODES * layout.stride()))?, out)?;
        backend.dropout(0.5, 3, clock, out)?;
        self.note_rows("dropout", out)?;
        backend.clip(Clip { layers, limit: 0.01, gradients: None, reach: &mut backend.zeros(NODES)?, out })?;
        self.note_rows("clip", out)?;

        let (form, mut weights) = (Form::Gated, Parameter::new(backend, Form::Gated.len(layout))?);
        backend.write(&mut weights.values, 0, &drawn(4, weights.len))?;
        let layer = || Dense { form, roots, inputs, weights: &weights.values, first_weight: 0, leak: 0.9 };
        backend.dense(layer(), out)?;
        self.note_rows("dense", out)?;
        let (on_weights, partials) = (&mut backend.zeros(weights.len)?, &mut Partials::new(backend, NODES, layout)?);
        let (output, on_output, on_second) = (&*out, inputs[0], Some(on_second));
        backend
            .dense_backward(layer(), DenseGradients { output, on_output, on_first, on_second, on_weights, partials })?;
        self.note_rows("dense_inputs", on_first)?;
        backend.adam(clock, &mut [(&mut weights, on_weights)])?;
        self.note("dense_weights", F32, on_weights)?;
        self.note("adam", F32, &weights.mean)?;

        let mut units = Units::new(backend, NODES, layout)?;
        backend.normalize(layers, &mut units)?;
        backend.normalize_backward(&units, Addend::NONE.plus(inputs[1]), 2.0, out)?;
        self.note_rows("normalize_backward", out)?;
        let pulls = &mut Rows::new(backend, 2 * BATCH, layout)?;
        backend.contrast(Contrast {
            batch,
            sides: [0, 1].map(|n| Side {
                directions: &units.directions,
                member: n,
                first_node: n * USERS,
                first_key: 0,
            }),
            group: BATCH,
            weight: 1.0,
            temperature: 0.5,
            rince: None,
            losses: &mut backend.zeros(BATCH)?,
            pulls,
            targets: &mut backend.zeros(2 * BATCH)?,
            first: 0,
            scratch: &mut backend.zeros(2 * BATCH)?,
        })?;
        self.note_rows("contrast", pulls)
    }

    /// Values are multiples of 1/16, so that every sum is exact and the lists must be equal.
    fn ranking(&mut self, seen: &Csr) -> Result<()> {
        let (backend, k) = (self.backend, 3);
        let values: Vec<f32> = drawn(5, ITEMS * DIM).iter().map(|value| (16.0 * value).round() / 16.0).collect();
        let (values, mut lengths) = (backend.upload(&values)?, backend.zeros(ITEMS)?);
        backend.lengths(&values, DIM, &mut lengths)?;
        self.note("lengths", F32, &lengths)?;
        let (vectors, items) = (Vectors { dim: DIM, values, lengths }, Vec::from_iter(0..ITEMS as u32));
        let catalogue = Catalogue::new(backend, &vectors, &items, &items, &[8.0])?;
        let (excluded, hits) = (&Lists::upload(backend, seen)?, &mut backend.zeros(USERS * k)?);
        backend.top_k(&vectors, &catalogue, TopK { excluded, k, hits })?;
        self.note("top_k", Kind::Exact, hits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_passes_and_no_output_is_all_zeros() -> Result<()> {
        Cpu::all().iter().try_for_each(compare_with_cpu)?;
        let cpu = Cpu::new()?;
        let (Transcript { words, outputs, .. }, mut start) = (Transcript::of(&cpu)?, 0);
        let mut winners = Vec::new();
        for (kernel, kind, end) in outputs {
            let output = &words[std::mem::replace(&mut start, end)..end];
            assert!(!kind.agree(&vec![0; output.len()], output), "{kernel}");
            assert!(!kind.agree(&vec![u32::MAX; output.len()], output), "NaN passes for {kernel}");
            winners.extend((kernel == "select").then_some(output));
        }
        // Winners that survive rounding to 16 bits cannot be tipped by the order of a device's sums.
        assert!(winners.len() == 2 && winners[0] == winners[1]);
        Ok(())
    }
}
