//! The fused operations that models are made of, and their two implementations.
//!
//! Each operation `x` is `cpu/x.rs` on the CPU, and `kernels/x.cu` launched by `cuda/x.rs` on a GPU. Operations
//! write into buffers that the caller owns, and their sums have a fixed order.

mod buffers;
pub mod cpu;
pub mod cuda;
mod dense;
mod device;
mod layers;
mod layout;
mod memory;
mod ops;
mod ranking;
mod self_test;

use std::borrow::Cow;

use anyhow::Result;
use bytemuck::Pod;

pub use buffers::{Batch, Clock, Graph, Groups, Lists, Parameter, Rows, SampleGradients, Term, Units};
pub use dense::{Dense, DenseGradients, Form, Partials};
pub use device::{Device, DeviceChoice, Opening};
pub use layers::{Layers, Pooling};
pub use layout::{BLOCK, Layout, MAX_CANDIDATES, MAX_DIM, MAX_LAYERS, MIN_TEMPERATURE, PANEL, Precision};
pub use memory::{ExitWhenFull, Memory, SMALLER, Tally};
pub use ops::{Addend, Clip, Contrast, Listed, Loss, Output, Propagate, Rince, Sample, Side, Skip, TopK};
pub use ranking::{Catalogue, Hit, Vectors};

/// A device that can train and rank.
pub trait Backend: Memory + Send + Sync + 'static {
    /// The bytes that can still be allocated.
    fn free_bytes(&self) -> Result<u64>;

    /// Overwrites `to[at..at + from.len()]`.
    fn write<T: Pod + Send + Sync>(&self, to: &mut Self::Buffer<T>, at: usize, from: &[T]) -> Result<()>;

    /// Waits for earlier operations, and gives a buffer's contents.
    fn read<'a, T: Pod + Send + Sync>(&self, from: &'a Self::Buffer<T>) -> Result<Cow<'a, [T]>>;

    /// Copies the bytes of `from` into `to`, from its element `at` on, without leaving the device. Returns where in
    /// `to` they end.
    fn copy<T: Pod + Send + Sync, U: Pod + Send + Sync>(
        &self,
        from: &Self::Buffer<T>,
        to: &mut Self::Buffer<U>,
        at: usize,
    ) -> Result<usize>;

    /// A new buffer that holds `values`.
    fn upload<T: Pod + Send + Sync>(&self, values: &[T]) -> Result<Self::Buffer<T>> {
        let mut buffer = self.zeros(values.len())?;
        self.write(&mut buffer, 0, values)?;
        Ok(buffer)
    }

    /// The same, followed by zeros up to a power of two, so that uploads of many lengths reuse a few allocations.
    fn upload_padded<T: Pod + Send + Sync>(&self, values: &[T]) -> Result<Self::Buffer<T>> {
        let mut buffer = self.zeros(values.len().next_power_of_two())?;
        self.write(&mut buffer, 0, values)?;
        Ok(buffer)
    }

    /// Overwrites the start of `to`, holding only a piece of `values` at a time.
    fn fill<T: Pod + Send + Sync>(&self, to: &mut Self::Buffer<T>, mut values: impl Iterator<Item = T>) -> Result<()> {
        let (mut piece, mut at) = (Vec::new(), 0);
        loop {
            piece.clear();
            piece.extend(values.by_ref().take(1 << 16));
            if piece.is_empty() {
                return Ok(());
            }
            self.write(to, at, &piece)?;
            at += piece.len();
        }
    }

    /// Plans how the rows of a graph with these offsets are shared among threads.
    fn schedule(&self, offsets: &[u32], layout: Layout) -> Result<Self::Schedule>;

    /// An upper bound on the memory of such a plan.
    fn schedule_bytes(nodes: usize, edges: usize, layout: Layout) -> u64;

    /// Runs `step` up to `times` times, and returns how often it ran; the next read waits for the last of them.
    /// `proceed` is told the count now and then, and can stop the run.
    ///
    /// A GPU records `step` once and replays it, so `step` must not
    /// allocate, read, write, or depend on anything on the host that changes.
    fn repeat(
        &self,
        times: usize,
        step: impl FnMut() -> Result<()>,
        proceed: impl FnMut(usize) -> bool,
    ) -> Result<usize>;

    /// Draws the batch of the clock's step: pairs, candidates and mixing weights.
    fn sample(&self, op: Sample<'_, Self>) -> Result<()>;

    /// Sets `active` to 1 for the batch's users, and to 0 for all other users.
    fn mark(&self, batch: &Batch<Self>, active: &mut Self::Buffer<u8>) -> Result<()>;

    /// Layer 0 of an f32 table: each row divided by the root of its degree.
    fn scale(&self, graph: &Graph<Self>, table: &Self::Buffer<f32>, layer: &mut Rows<Self>) -> Result<()>;

    /// One sparse product with its epilogue, forward or backward.
    fn propagate(&self, op: Propagate<'_, Self>) -> Result<()>;

    /// The vector of each of `nodes`, as rows of [`Layers::width`] floats.
    fn pool(&self, layers: Layers<'_, Self>, nodes: &Self::Buffer<u32>, out: &mut Self::Buffer<f32>) -> Result<()>;

    /// The direction and length of the last nodes' pooled vectors, as many as `units` has.
    fn normalize(&self, layers: Layers<'_, Self>, units: &mut Units<Self>) -> Result<()>;

    /// Turns the gradient on each of the directions into that on its vector, over `divisor`. The addend's node 0 is
    /// the first of `units`.
    fn normalize_backward(
        &self,
        units: &Units<Self>,
        on_directions: Addend<'_, Self>,
        divisor: f32,
        out: &mut Rows<Self>,
    ) -> Result<()>;

    /// A layer with weights.
    fn dense(&self, layer: Dense<'_, Self>, out: &mut Rows<Self>) -> Result<()>;

    /// The gradients on that layer's inputs and weights.
    fn dense_backward(&self, layer: Dense<'_, Self>, gradients: DenseGradients<'_, Self>) -> Result<()>;

    /// Zeroes a share `rate` of the values and scales up the rest. Which ones depends on `key` and the clock's step
    /// alone, so the same call is its own gradient.
    fn dropout(&self, rate: f32, key: u64, clock: &Self::Buffer<Clock>, rows: &mut Rows<Self>) -> Result<()>;

    /// What GTN's clamp adds to a layer, or to its gradient.
    fn clip(&self, op: Clip<'_, Self>) -> Result<()>;

    /// InfoNCE within groups of the batch, with its gradients.
    fn contrast(&self, op: Contrast<'_, Self>) -> Result<()>;

    /// Equation 3: for each sample and layer, the candidate item that the user scores highest.
    fn select(&self, layers: Layers<'_, Self>, batch: &Batch<Self>, winners: &mut Self::Buffer<u32>) -> Result<()>;

    /// Equations 1, 2 and 4: each sample's losses, and their gradients.
    fn loss(&self, op: Loss<'_, Self>) -> Result<()>;

    /// Sorts the entries of `groups` by their `targets`. Entries of one target keep their order.
    fn group(&self, targets: &Self::Buffer<u32>, groups: &mut Groups<Self>) -> Result<()>;

    /// One Adam update for each parameter, from the gradient beside it.
    fn adam(
        &self,
        clock: &Self::Buffer<Clock>,
        parameters: &mut [(&mut Parameter<Self>, &Self::Buffer<f32>)],
    ) -> Result<()>;

    /// Ends a step: adds the means of its `losses` to the clock, and advances it.
    fn tick(&self, losses: &Self::Buffer<[f32; 3]>, clock: &mut Self::Buffer<Clock>) -> Result<()>;

    /// The Euclidean length of each row of `dim` values.
    fn lengths(&self, vectors: &Self::Buffer<f32>, dim: usize, lengths: &mut Self::Buffer<f32>) -> Result<()>;

    /// The size of a [`Catalogue`]'s panel of vectors with `dim` values.
    fn panel_words(dim: usize) -> usize;

    /// Fills the panels of a catalogue, whose bounds are set, with the given `rows` of `vectors`, in order.
    fn arrange(
        &self,
        vectors: &Self::Buffer<f32>,
        rows: &Self::Buffer<u32>,
        catalogue: &mut Catalogue<Self>,
    ) -> Result<()>;

    /// The best items for each query by dot product, summed in the order of the columns.
    fn top_k(&self, queries: &Vectors<Self>, catalogue: &Catalogue<Self>, op: TopK<'_, Self>) -> Result<()>;

    /// Adds `words`, a multiple of 64 of them, to `sum`, `passes` times over. Its speed is the device's ceiling.
    fn sweep(&self, words: &Self::Buffer<u32>, passes: usize, sum: &mut Self::Buffer<u32>) -> Result<()>;
}
