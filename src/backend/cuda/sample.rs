//! Launches `kernels/sample.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};
use crate::backend::{Batch, Sample};

arguments!(SampleArgs[104] {
    offsets: Ptr, indices: Ptr, pairs: Ptr, clock: Ptr, drawn: Ptr, candidates: Ptr, alphas: Ptr, key: u64,
    pair_count: u32, users: u32, items: u32, size: u32, width: u32, depth: u32, mixup: u32,
    window: u32, by_user: u32, lanes: u32,
});
arguments!(MarkArgs[24] { pairs: Ptr, active: Ptr, size: u64 });

pub fn sample(cuda: &Cuda, op: Sample<'_, Cuda>) -> Result<()> {
    let Sample { graph, pairs, by_user, key, window, mixup, clock, batch } = op;
    let lanes = batch.width.next_power_of_two().min(32);
    let args = SampleArgs {
        offsets: graph.neighbours.offsets.ptr(),
        indices: graph.neighbours.indices.ptr(),
        pairs: pairs.ptr(),
        clock: clock.ptr(),
        drawn: batch.pairs.ptr(),
        candidates: batch.candidates.ptr(),
        alphas: batch.alphas.ptr(),
        key,
        pair_count: pairs.len as u32,
        users: graph.users as u32,
        items: graph.items as u32,
        size: batch.size as u32,
        width: batch.width as u32,
        depth: batch.depth as u32,
        mixup: mixup.into(),
        window,
        by_user: by_user.into(),
        lanes: lanes as u32,
    };
    cuda.launch("sample", Grid::threads(batch.size * lanes), args)
}

pub fn mark(cuda: &Cuda, batch: &Batch<Cuda>, active: &mut Buffer<u8>) -> Result<()> {
    cuda.stream.memset_zeros(active.bytes_mut())?;
    let args = MarkArgs { pairs: batch.pairs.ptr(), active: active.ptr(), size: batch.size as u64 };
    cuda.launch("mark", Grid::threads(batch.size), args)
}
