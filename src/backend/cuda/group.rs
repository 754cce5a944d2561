//! Launches `kernels/group.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};
use crate::backend::Groups;

/// The keys that one block of the prefix sum takes.
const SCAN_TILE: usize = 2048;

arguments!(GroupArgs[72] {
    targets: Ptr, sources: Ptr, weights: Ptr, offsets: Ptr, terms: Ptr, counts: Ptr, tile_totals: Ptr, placed: Ptr,
    keys: u32, entries: u32,
});

/// The scratch words: the counts, the tiles' totals and the placed entries.
pub fn group_scratch(keys: usize, entries: usize) -> usize {
    keys + keys.div_ceil(SCAN_TILE) + entries
}

pub fn group(cuda: &Cuda, targets: &Buffer<u32>, groups: &mut Groups<Cuda>) -> Result<()> {
    let tiles = groups.keys.div_ceil(SCAN_TILE);
    let args = GroupArgs {
        targets: targets.ptr(),
        sources: groups.sources.ptr(),
        weights: groups.weights.ptr(),
        offsets: groups.offsets.ptr(),
        terms: groups.terms.ptr(),
        counts: groups.scratch.ptr(),
        tile_totals: groups.scratch.ptr_at(groups.keys),
        placed: groups.scratch.ptr_at(groups.keys + tiles),
        keys: groups.keys as u32,
        entries: groups.entries as u32,
    };
    let (by_entry, by_tile) = (Grid::threads(groups.entries), Grid::blocks(tiles));
    cuda.launch("group_count", by_entry, args)?;
    cuda.launch("group_total", by_tile, args)?;
    cuda.launch("group_scan", by_tile, args)?;
    cuda.launch("group_place", by_entry, args)?;
    cuda.launch("group_rank", by_entry, args)
}
