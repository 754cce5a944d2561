//! Launches `kernels/top_k.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};
use crate::backend::{Catalogue, Hit, Memory, TopK, Vectors};

/// The queries that one block takes.
const TILE_QUERIES: usize = 64;

arguments!(ListArgs[32] { offsets: Ptr, excluded: Ptr, hits: Ptr, queries: u32, k: u32 });
arguments!(TopKArgs[80] {
    lists: ListArgs, queries: Ptr, lengths: Ptr, items: Ptr, panels: Ptr, bounds: Ptr, count: u32, dim: u32,
});
arguments!(TopKOfScoresArgs[64] {
    lists: ListArgs, scores: Ptr, bests: Ptr, items: u32, width: u32, segments: u32, unused: u32,
});

impl From<TopK<'_, Cuda>> for ListArgs {
    fn from(TopK { excluded, k, hits }: TopK<'_, Cuda>) -> Self {
        let (queries, k) = (excluded.rows as u32, k as u32);
        Self { offsets: excluded.offsets.ptr(), excluded: excluded.indices.ptr(), hits: hits.ptr(), queries, k }
    }
}

pub fn top_k(cuda: &Cuda, queries: &Vectors<Cuda>, catalogue: &Catalogue<Cuda>, op: TopK<'_, Cuda>) -> Result<()> {
    let grid = Grid { threads: 256, ..Grid::blocks(op.excluded.rows.div_ceil(TILE_QUERIES)) };
    let args = TopKArgs {
        lists: op.into(),
        queries: queries.values.ptr(),
        lengths: queries.lengths.ptr(),
        items: catalogue.items.ptr(),
        panels: catalogue.panels.ptr(),
        bounds: catalogue.bounds.ptr(),
        count: catalogue.count as u32,
        dim: catalogue.dim as u32,
    };
    cuda.launch("top_k", grid, args)
}

pub fn top_k_of_scores(cuda: &Cuda, scores: &Buffer<f32>, width: usize, op: TopK<'_, Cuda>) -> Result<()> {
    let (queries, items) = (op.excluded.rows, scores.len / width);
    let segments = items.div_ceil(32);
    let bests = cuda.zeros::<Hit>(width * segments)?;
    let args = TopKOfScoresArgs {
        lists: op.into(),
        scores: scores.ptr(),
        bests: bests.ptr(),
        items: items as u32,
        width: width as u32,
        segments: segments as u32,
        unused: 0,
    };
    cuda.launch("best_of_segments", Grid::threads(width * segments), args)?;
    cuda.launch("top_k_of_scores", Grid { threads: 32, ..Grid::blocks(queries) }, args)
}
