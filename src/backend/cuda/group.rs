//! Launches `kernels/group.cu`.

use anyhow::Result;

use super::launch::{Grid, Ptr, arguments};
use super::{Buffer, Cuda};
use crate::backend::Groups;

/// The keys that one block of the prefix sum takes.
const SCAN_TILE: usize = 2048;
/// The sorted runs that one pass of `group_rank` joins.
const MERGE_WAYS: u64 = 128;

arguments!(GroupArgs[88] {
    targets: Ptr, sources: Ptr, weights: Ptr, offsets: Ptr, terms: Ptr, counts: Ptr, tile_totals: Ptr, placed: Ptr,
    merged: Ptr, keys: u32, entries: u32, run: u64,
});

/// The scratch words: the counts, the tiles' totals and the placed entries twice.
pub fn group_scratch(keys: usize, entries: usize) -> usize {
    keys + keys.div_ceil(SCAN_TILE) + 2 * entries
}

pub fn group(cuda: &Cuda, targets: &Buffer<u32>, groups: &mut Groups<Cuda>) -> Result<()> {
    let tiles = groups.keys.div_ceil(SCAN_TILE);
    let mut args = GroupArgs {
        targets: targets.ptr(),
        sources: groups.sources.ptr(),
        weights: groups.weights.ptr(),
        offsets: groups.offsets.ptr(),
        terms: groups.terms.ptr(),
        counts: groups.scratch.ptr(),
        tile_totals: groups.scratch.ptr_at(groups.keys),
        placed: groups.scratch.ptr_at(groups.keys + tiles),
        merged: groups.scratch.ptr_at(groups.keys + tiles + groups.entries),
        run: 1,
        keys: groups.keys as u32,
        entries: groups.entries as u32,
    };
    let (by_entry, by_tile) = (Grid::threads(groups.entries), Grid::blocks(tiles));
    cuda.launch("group_count", by_entry, args)?;
    cuda.launch("group_total", by_tile, args)?;
    cuda.launch("group_scan", by_tile, args)?;
    cuda.launch("group_place", by_entry, args)?;
    // A recorded step cannot ask how large the groups are, so there are passes enough for one that has every entry.
    loop {
        cuda.launch("group_rank", by_entry, args)?;
        args = GroupArgs { placed: args.merged, merged: args.placed, run: args.run * MERGE_WAYS, ..args };
        if args.run >= groups.entries as u64 {
            return Ok(());
        }
    }
}
