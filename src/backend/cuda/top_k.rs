//! Launches `kernels/top_k.cu`.

use anyhow::Result;

use super::Cuda;
use super::catalogue::STEP;
use super::launch::{Grid, Ptr, arguments};
use crate::backend::{Catalogue, Memory, TopK, Vectors};

/// The queries that one warp takes.
const WARP_QUERIES: usize = 16;

arguments!(ListArgs[32] { offsets: Ptr, excluded: Ptr, hits: Ptr, queries: u32, k: u32 });
arguments!(TopKArgs[88] {
    lists: ListArgs, queries: Ptr, lengths: Ptr, items: Ptr, panels: Ptr, bounds: Ptr, rounded: Ptr,
    count: u32, dim: u32,
});

impl From<TopK<'_, Cuda>> for ListArgs {
    fn from(TopK { excluded, k, hits }: TopK<'_, Cuda>) -> Self {
        let (queries, k) = (excluded.rows as u32, k as u32);
        Self { offsets: excluded.offsets.ptr(), excluded: excluded.indices.ptr(), hits: hits.ptr(), queries, k }
    }
}

pub fn top_k(cuda: &Cuda, queries: &Vectors<Cuda>, catalogue: &Catalogue<Cuda>, op: TopK<'_, Cuda>) -> Result<()> {
    let warps = op.excluded.rows.div_ceil(WARP_QUERIES);
    let rounded = cuda.zeros::<u16>(warps * WARP_QUERIES * catalogue.dim.next_multiple_of(STEP))?;
    let args = TopKArgs {
        lists: op.into(),
        queries: queries.values.ptr(),
        lengths: queries.lengths.ptr(),
        items: catalogue.items.ptr(),
        panels: catalogue.panels.ptr(),
        bounds: catalogue.bounds.ptr(),
        rounded: rounded.ptr(),
        count: catalogue.count as u32,
        dim: catalogue.dim as u32,
    };
    cuda.launch("top_k", Grid::warps(warps), args)
}
