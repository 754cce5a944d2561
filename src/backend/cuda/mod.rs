//! The CUDA back end: buffers, graph replay, and a launcher for each file in `kernels/`.

mod adam;
mod catalogue;
mod clip;
mod contrast;
mod dense;
mod driver;
mod dropout;
mod group;
mod launch;
mod loss;
mod memory;
mod pool;
mod propagate;
mod sample;
mod select;
mod sweep;
mod top_k;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::Pod;
use cudarc::driver::{CudaFunction, CudaStream, sys};

use super::{
    Addend, Backend, Batch, Catalogue, Clip, Clock, Contrast, Dense, DenseGradients, Graph, Groups, Layers, Layout,
    Loss, Memory, Parameter, Propagate, Rows, Sample, TopK, Units, Vectors,
};
pub use driver::Build;
pub(super) use group::group_scratch;
pub use memory::Buffer;
pub use propagate::Schedule;

/// The replays that are queued before the host waits and reports progress.
const REPLAYS_IN_FLIGHT: usize = 128;

/// An NVIDIA GPU, with one stream.
#[derive(Clone)]
pub struct Cuda {
    name: String,
    stream: Arc<CudaStream>,
    kernels: Arc<HashMap<String, CudaFunction>>,
    pool: Arc<memory::Pool>,
}

impl Cuda {
    /// The GPU's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Memory for Cuda {
    type Buffer<T: Pod + Send + Sync> = Buffer<T>;
    type Schedule = Option<Schedule>;

    fn zeros<T: Pod + Send + Sync>(&self, len: usize) -> Result<Buffer<T>> {
        self.pool.zeros(&self.stream, len)
    }
}

impl Backend for Cuda {
    fn free_bytes(&self) -> Result<u64> {
        // The driver takes freed memory back at the next wait.
        self.pool.release();
        self.stream.synchronize()?;
        Ok(self.stream.context().mem_get_info()?.0 as u64)
    }

    fn write<T: Pod + Send + Sync>(&self, to: &mut Buffer<T>, at: usize, from: &[T]) -> Result<()> {
        assert!(at + from.len() <= to.len, "{} elements at {at} overrun {}", from.len(), to.len);
        if !from.is_empty() {
            // The driver has copied pageable memory by the time that it returns.
            let mut place = to.bytes_mut().slice_mut(at * size_of::<T>()..);
            self.stream.memcpy_htod(bytemuck::cast_slice::<T, u8>(from), &mut place)?;
        }
        Ok(())
    }

    fn read<'a, T: Pod + Send + Sync>(&self, from: &'a Buffer<T>) -> Result<Cow<'a, [T]>> {
        let mut values = bytemuck::zeroed_vec(from.len);
        if from.len > 0 {
            self.stream.memcpy_dtoh(from.bytes(), bytemuck::cast_slice_mut::<T, u8>(&mut values))?;
        }
        self.stream.synchronize().context("the GPU failed")?;
        Ok(Cow::Owned(values))
    }

    fn copy<T: Pod + Send + Sync, U: Pod + Send + Sync>(
        &self,
        from: &Buffer<T>,
        to: &mut Buffer<U>,
        at: usize,
    ) -> Result<usize> {
        if from.len > 0 {
            self.stream.memcpy_dtod(from.bytes(), &mut to.bytes_mut().slice_mut(at * size_of::<U>()..))?;
        }
        Ok(at + from.len * size_of::<T>() / size_of::<U>())
    }

    fn schedule(&self, offsets: &[u32], layout: Layout) -> Result<Option<Schedule>> {
        Schedule::new(self, offsets, layout).map(Some)
    }

    fn schedule_bytes(nodes: usize, edges: usize, layout: Layout) -> u64 {
        Schedule::bytes(nodes, edges, layout)
    }

    fn repeat(
        &self,
        times: usize,
        mut step: impl FnMut() -> Result<()>,
        mut proceed: impl FnMut(usize) -> bool,
    ) -> Result<usize> {
        self.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        let recorded = step();
        // cudarc has no value for "no flags". This one concerns allocations in the graph, and there are none.
        let graph =
            self.stream.end_capture(sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        recorded?;
        let graph = graph?.context("the step could not be recorded")?;
        for done in 1..=times {
            graph.launch()?;
            if done % REPLAYS_IN_FLIGHT == 0 && done < times {
                self.stream.synchronize().context("the GPU failed")?;
                if !proceed(done) {
                    return Ok(done);
                }
            }
        }
        // The driver frees a graph that is still running once it has ended.
        proceed(times);
        Ok(times)
    }

    fn sample(&self, op: Sample<'_, Self>) -> Result<()> {
        sample::sample(self, op)
    }

    fn mark(&self, batch: &Batch<Self>, active: &mut Buffer<u8>) -> Result<()> {
        sample::mark(self, batch, active)
    }

    fn scale(&self, graph: &Graph<Self>, table: &Buffer<f32>, layer: &mut Rows<Self>) -> Result<()> {
        propagate::scale(self, graph, table, layer)
    }

    fn propagate(&self, op: Propagate<'_, Self>) -> Result<()> {
        propagate::propagate(self, op)
    }

    fn pool(&self, layers: Layers<'_, Self>, nodes: &Buffer<u32>, out: &mut Buffer<f32>) -> Result<()> {
        pool::pool(self, layers, nodes, out)
    }

    fn normalize(&self, layers: Layers<'_, Self>, units: &mut Units<Self>) -> Result<()> {
        pool::normalize(self, layers, units)
    }

    fn normalize_backward(
        &self,
        units: &Units<Self>,
        on_directions: Addend<'_, Self>,
        divisor: f32,
        out: &mut Rows<Self>,
    ) -> Result<()> {
        pool::normalize_backward(self, units, on_directions, divisor, out)
    }

    fn dense(&self, layer: Dense<'_, Self>, out: &mut Rows<Self>) -> Result<()> {
        dense::dense(self, &layer, out)
    }

    fn dense_backward(&self, layer: Dense<'_, Self>, gradients: DenseGradients<'_, Self>) -> Result<()> {
        dense::dense_backward(self, &layer, gradients)
    }

    fn dropout(&self, rate: f32, key: u64, clock: &Buffer<Clock>, rows: &mut Rows<Self>) -> Result<()> {
        dropout::dropout(self, rate, key, clock, rows)
    }

    fn clip(&self, op: Clip<'_, Self>) -> Result<()> {
        clip::clip(self, op)
    }

    fn contrast(&self, op: Contrast<'_, Self>) -> Result<()> {
        contrast::contrast(self, op)
    }

    fn select(&self, layers: Layers<'_, Self>, batch: &Batch<Self>, winners: &mut Buffer<u32>) -> Result<()> {
        select::select(self, layers, batch, winners)
    }

    fn loss(&self, op: Loss<'_, Self>) -> Result<()> {
        loss::loss(self, op)
    }

    fn group(&self, targets: &Buffer<u32>, groups: &mut Groups<Self>) -> Result<()> {
        group::group(self, targets, groups)
    }

    fn adam(&self, clock: &Buffer<Clock>, parameters: &mut [(&mut Parameter<Self>, &Buffer<f32>)]) -> Result<()> {
        parameters.iter_mut().try_for_each(|(parameter, gradient)| adam::adam(self, clock, parameter, gradient))
    }

    fn tick(&self, losses: &Buffer<[f32; 3]>, clock: &mut Buffer<Clock>) -> Result<()> {
        adam::tick(self, losses, clock)
    }

    fn lengths(&self, vectors: &Buffer<f32>, dim: usize, lengths: &mut Buffer<f32>) -> Result<()> {
        catalogue::lengths(self, vectors, dim, lengths)
    }

    fn panel_words(dim: usize) -> usize {
        catalogue::panel_words(dim)
    }

    fn arrange(&self, vectors: &Buffer<f32>, rows: &Buffer<u32>, catalogue: &mut Catalogue<Self>) -> Result<()> {
        catalogue::arrange(self, vectors, rows, catalogue)
    }

    fn top_k(&self, queries: &Vectors<Self>, catalogue: &Catalogue<Self>, op: TopK<'_, Self>) -> Result<()> {
        top_k::top_k(self, queries, catalogue, op)
    }

    fn sweep(&self, words: &Buffer<u32>, passes: usize, sum: &mut Buffer<u32>) -> Result<()> {
        sweep::sweep(self, words, passes, sum)
    }
}
