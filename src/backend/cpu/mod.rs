//! The CPU back end. Operations run on the current rayon pool, with SIMD chosen at run time.

mod adam;
mod buffer;
mod catalogue;
mod clip;
mod contrast;
mod dense;
pub(crate) mod directions;
mod dropout;
mod group;
pub(crate) mod invert;
mod loss;
pub(crate) mod matrix;
pub(crate) mod network;
mod own_loss;
mod pool;
mod propagate;
mod rows;
mod sample;
#[cfg(target_arch = "x86_64")]
mod screen;
mod select;
mod simd;
pub(crate) mod similarity;
mod sweep;
mod top_k;

use std::borrow::Cow;

use anyhow::{Context, Result};
use bytemuck::Pod;
use fearless_simd::Level;

use super::{
    Addend, Backend, Batch, Catalogue, Clip, Clock, Contrast, Dense, DenseGradients, Graph, Groups, Layers, Layout,
    Loss, Memory, Parameter, Propagate, Rows, Sample, TopK, Units, Vectors,
};
pub use buffer::Buffer;
pub(super) use group::group_scratch;
pub use own_loss::PairLoss;
pub(crate) use simd::prefetch;

/// The rows or samples that a thread takes at a time, where all cost the same.
const CHUNK: usize = 64;

/// The processor, with one of its instruction sets.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    level: Level,
}

impl Cpu {
    /// The best instruction set, or the one that the environment variable `MGCF_SIMD` names.
    pub fn new() -> Result<Self> {
        let all = Self::all();
        let Ok(wanted) = std::env::var("MGCF_SIMD") else { return Ok(all[0]) };
        all.iter().copied().find(|cpu| cpu.simd().eq_ignore_ascii_case(&wanted)).with_context(|| {
            let names: Vec<_> = all.iter().map(|cpu| cpu.simd()).collect();
            format!("MGCF_SIMD is {wanted:?}, but this processor offers {}", names.join(", "))
        })
    }

    /// Each instruction set that this processor runs, best first.
    pub fn all() -> Vec<Self> {
        let best = Level::new();
        let mut all = vec![Self { level: best }];
        #[cfg(target_arch = "x86_64")]
        all.extend(best.as_avx2().map(Level::Avx2).into_iter().chain([Level::baseline()]).map(|level| Self { level }));
        all.dedup_by_key(|cpu| cpu.simd());
        all
    }

    /// [`Backend::loss`] with `own` in the place of BPR, for layers that are not joined.
    pub fn own_loss(&self, op: Loss<'_, Self>, own: &dyn PairLoss) {
        loss::loss(self, op, Some(own));
    }

    /// The instruction set's name.
    pub fn simd(self) -> &'static str {
        match self.level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "baseline",
        }
    }
}

impl Memory for Cpu {
    type Buffer<T: Pod + Send + Sync> = Buffer<T>;
    type Schedule = ();

    fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::zeros(len)
    }
}

impl Backend for Cpu {
    fn free_bytes(&self) -> Result<u64> {
        crate::memory::free_bytes()
    }

    fn write<T: Pod + Send + Sync>(&self, to: &mut Buffer<T>, at: usize, from: &[T]) -> Result<()> {
        to[at..at + from.len()].copy_from_slice(from);
        Ok(())
    }

    fn read<'a, T: Pod + Send + Sync>(&self, from: &'a Buffer<T>) -> Result<Cow<'a, [T]>> {
        Ok(Cow::Borrowed(from))
    }

    fn copy<T: Pod + Send + Sync, U: Pod + Send + Sync>(
        &self,
        from: &Buffer<T>,
        to: &mut Buffer<U>,
        at: usize,
    ) -> Result<usize> {
        let from: &[U] = bytemuck::cast_slice(from);
        self.write(to, at, from).map(|()| at + from.len())
    }

    fn schedule(&self, _: &[u32], _: Layout) -> Result<()> {
        Ok(())
    }

    fn schedule_bytes(_: usize, _: usize, _: Layout) -> u64 {
        0
    }

    fn repeat(
        &self,
        times: usize,
        mut step: impl FnMut() -> Result<()>,
        mut proceed: impl FnMut(usize) -> bool,
    ) -> Result<usize> {
        for done in 1..=times {
            step()?;
            if !proceed(done) {
                return Ok(done);
            }
        }
        Ok(times)
    }

    fn sample(&self, op: Sample<'_, Self>) -> Result<()> {
        sample::sample(self, op);
        Ok(())
    }

    fn mark(&self, batch: &Batch<Self>, active: &mut Buffer<u8>) -> Result<()> {
        sample::mark(batch, active);
        Ok(())
    }

    fn scale(&self, graph: &Graph<Self>, table: &Buffer<f32>, layer: &mut Rows<Self>) -> Result<()> {
        propagate::scale(self, graph, table, layer);
        Ok(())
    }

    fn propagate(&self, op: Propagate<'_, Self>) -> Result<()> {
        propagate::propagate(self, op);
        Ok(())
    }

    fn pool(&self, layers: Layers<'_, Self>, nodes: &Buffer<u32>, out: &mut Buffer<f32>) -> Result<()> {
        pool::pool(self, layers, nodes, out);
        Ok(())
    }

    fn normalize(&self, layers: Layers<'_, Self>, units: &mut Units<Self>) -> Result<()> {
        pool::normalize(self, layers, units);
        Ok(())
    }

    fn normalize_backward(
        &self,
        units: &Units<Self>,
        on_directions: Addend<'_, Self>,
        divisor: f32,
        out: &mut Rows<Self>,
    ) -> Result<()> {
        pool::normalize_backward(self, units, on_directions, divisor, out);
        Ok(())
    }

    fn dense(&self, layer: Dense<'_, Self>, out: &mut Rows<Self>) -> Result<()> {
        dense::dense(self, &layer, out);
        Ok(())
    }

    fn dense_backward(&self, layer: Dense<'_, Self>, gradients: DenseGradients<'_, Self>) -> Result<()> {
        dense::dense_backward(self, &layer, gradients);
        Ok(())
    }

    fn dropout(&self, rate: f32, key: u64, clock: &Buffer<Clock>, rows: &mut Rows<Self>) -> Result<()> {
        dropout::dropout(self, rate, key, clock, rows);
        Ok(())
    }

    fn clip(&self, op: Clip<'_, Self>) -> Result<()> {
        clip::clip(self, op);
        Ok(())
    }

    fn contrast(&self, op: Contrast<'_, Self>) -> Result<()> {
        contrast::contrast(self, op);
        Ok(())
    }

    fn select(&self, layers: Layers<'_, Self>, batch: &Batch<Self>, winners: &mut Buffer<u32>) -> Result<()> {
        select::select(self, layers, batch, winners);
        Ok(())
    }

    fn loss(&self, op: Loss<'_, Self>) -> Result<()> {
        loss::loss(self, op, None);
        Ok(())
    }

    fn group(&self, targets: &Buffer<u32>, groups: &mut Groups<Self>) -> Result<()> {
        group::group(targets, groups);
        Ok(())
    }

    fn adam(&self, clock: &Buffer<Clock>, parameters: &mut [(&mut Parameter<Self>, &Buffer<f32>)]) -> Result<()> {
        parameters.iter_mut().for_each(|(parameter, gradient)| adam::adam(self, &clock[0], parameter, gradient));
        Ok(())
    }

    fn tick(&self, losses: &Buffer<[f32; 3]>, clock: &mut Buffer<Clock>) -> Result<()> {
        adam::tick(losses, &mut clock[0]);
        Ok(())
    }

    fn lengths(&self, vectors: &Buffer<f32>, dim: usize, lengths: &mut Buffer<f32>) -> Result<()> {
        catalogue::lengths(vectors, dim, lengths);
        Ok(())
    }

    fn panel_words(dim: usize) -> usize {
        dim * super::PANEL
    }

    fn arrange(&self, vectors: &Buffer<f32>, rows: &Buffer<u32>, catalogue: &mut Catalogue<Self>) -> Result<()> {
        catalogue::arrange(vectors, catalogue.dim, rows, &mut catalogue.panels);
        Ok(())
    }

    fn top_k(&self, queries: &Vectors<Self>, catalogue: &Catalogue<Self>, op: TopK<'_, Self>) -> Result<()> {
        top_k::top_k(self, queries, catalogue, op);
        Ok(())
    }

    fn sweep(&self, words: &Buffer<u32>, passes: usize, sum: &mut Buffer<u32>) -> Result<()> {
        sum[0] = sum[0].wrapping_add(sweep::sweep(self, words, passes));
        Ok(())
    }
}
