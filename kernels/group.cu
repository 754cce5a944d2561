// A stable counting sort in a few launches: count, two for the prefix sum, place, and rank. Atomics place a target's
// entries in any order; sorting them by entry number then makes the result the same on every run.
#include "common.cuh"

struct GroupArgs {
    const u32 *targets, *sources;
    const float* weights;
    u32* offsets;  // keys + 1
    Term* terms;
    u32* counts;       // keys; zero between calls
    u32* tile_totals;  // one for each SCAN_TILE keys
    u32 *placed, *merged;  // entries
    u32 keys, entries;
    u64 run;  // a group's placed entries are in order within runs of this many
};
static_assert(sizeof(GroupArgs) == 88);

constexpr u32 SCAN_ROUNDS = 16, SCAN_TILE = THREADS * SCAN_ROUNDS;

// One thread for each entry.
KERNEL(group_count, GroupArgs, THREADS) {
    if (thread_in_grid() < args.entries) atomicAdd(&args.counts[args.targets[thread_in_grid()]], 1u);
}

// In the prefix sum a block takes a tile of keys, and each warp a quarter of that, 32 keys in each round.
DEVICE size_t scan_key(u32 round) { return (size_t(warp_in_grid()) * SCAN_ROUNDS + round) * 32 + lane(); }

DEVICE u32 warp_total(const GroupArgs& args) {
    u32 total = 0;
#pragma unroll
    for (u32 round = 0; round < SCAN_ROUNDS; ++round) total += scan_key(round) < args.keys ? args.counts[scan_key(round)] : 0;
    return warp_sum(total);
}

using WarpTotals = u32[WARPS];

KERNEL(group_total, GroupArgs, THREADS) {
    SHARED(WarpTotals, totals);
    const u32 total = warp_total(args);
    if (lane() == 0) totals[warp_in_block()] = total;
    __syncthreads();
    const u32 sum = warp_sum(lane() < WARPS ? totals[lane()] : 0);
    if (threadIdx.x == 0) args.tile_totals[blockIdx.x] = sum;
}

KERNEL(group_scan, GroupArgs, THREADS) {
    SHARED(WarpTotals, totals);
    const u32 total = warp_total(args);
    if (lane() == 0) totals[warp_in_block()] = total;
    __syncthreads();  // every warp's total is in
    u32 before = lane() < warp_in_block() ? totals[lane()] : 0;
    for (u32 tile = lane(); tile < blockIdx.x; tile += 32) before += args.tile_totals[tile];
    before = warp_sum(before);
#pragma unroll 4
    for (u32 round = 0; round < SCAN_ROUNDS; ++round) {
        const size_t key = scan_key(round);
        u32 running = key < args.keys ? args.counts[key] : 0;
        for (u32 gap = 1; gap < 32; gap *= 2) {
            const u32 earlier = __shfl_up_sync(FULL, running, gap);
            if (lane() >= gap) running += earlier;
        }
        if (key < args.keys) args.offsets[key + 1] = before + running;
        before += __shfl_sync(FULL, running, 31);
    }
}

// One thread for each entry. Counting down leaves the counts at zero.
KERNEL(group_place, GroupArgs, THREADS) {
    if (thread_in_grid() >= args.entries) return;
    const u32 target = args.targets[thread_in_grid()];
    args.placed[args.offsets[target] + atomicSub(&args.counts[target], 1u) - 1] = thread_in_grid();
}

constexpr u32 MERGE_WAYS = 128, RANKED = ~0u;

// How many of the rising values[begin .. end) are below `bound`.
DEVICE u32 count_below(const u32* values, u32 begin, u32 end, u32 bound) {
    u32 low = begin;
    while (low < end) {
        const u32 middle = low + (end - low) / 2;
        if (values[middle] < bound) low = middle + 1;
        else end = middle;
    }
    return low - begin;
}

// One pass of a merge sort within each group, which joins MERGE_WAYS runs into one. A group that is then one run is
// written out, and marked so that later passes skip it; most end in the first pass.
// One thread for each placed entry, so that neighbouring threads read the same group.
KERNEL(group_rank, GroupArgs, THREADS) {
    if (thread_in_grid() >= args.entries) return;
    const u32 place = thread_in_grid(), entry = args.placed[place];
    if (entry == RANKED) {
        args.merged[place] = RANKED;
        return;
    }
    const u32 target = args.targets[entry], first = args.offsets[target], size = args.offsets[target + 1] - first;
    const u32 run = args.run, span = args.run * MERGE_WAYS < size ? run * MERGE_WAYS : size;
    const u32 begin = first + (place - first) / span * span, end = min(begin + span, first + size);
    u32 rank = begin;
    if (run == 1) {
        for (u32 at = begin; at < end; ++at) rank += args.placed[at] < entry;
    } else {
        for (u32 at = begin; at < end; at += run) rank += count_below(args.placed, at, min(at + run, end), entry);
    }
    if (span == size) args.terms[rank] = Term{args.sources[entry], args.weights[entry]};
    args.merged[rank] = span == size ? RANKED : entry;
}
