// Drawing a batch. A candidate is the r-th item that the user lacks, for a random r, so no draw is rejected.
// The random functions are those of src/random.rs.
#include "common.cuh"

DEVICE u64 derive(u64 key, u64 index) {
    u64 z = key + (index + 1) * 0x9E3779B97F4A7C15ull;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
    return z ^ (z >> 31);
}

DEVICE u32 scramble(u32 x) {
    x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
    x = (x ^ (x >> 13)) * 0xC2B2AE35u;
    return x ^ (x >> 16);
}

DEVICE u32 bits(u64 key, u32 index) { return scramble(scramble(index ^ u32(key)) + u32(key >> 32)); }

DEVICE u32 shuffled(u64 key, u32 at, u32 count) {
    const u32 half = (33 - __clz(count)) / 2, mask = (1u << half) - 1;
    do {
        u32 left = at >> half, right = at & mask;
        for (u32 round = 0; round < 4; ++round) {
            const u32 next = left ^ (bits(key, right | round << 16) & mask);
            left = right, right = next;
        }
        at = left << half | right;
    } while (at >= count);
    return at;
}

struct SampleArgs {
    const u32 *offsets, *indices;
    const uint2* pairs;
    const Clock* clock;
    uint2* drawn;
    u32* candidates;
    float* alphas;
    u64 key;
    u32 pair_count, users, items, size, width, depth, mixup, window, unused;
    u32 lanes;  // for each sample: a power of two, up to 32
};
static_assert(sizeof(SampleArgs) == 104);

// A few lanes share a sample. Each finds its pair, and draws every few of its candidates and mixing weights.
KERNEL(sample, SampleArgs, THREADS) {
    const size_t sample = thread_in_grid() >> (31 - __clz(args.lanes));
    const u32 member = threadIdx.x & (args.lanes - 1);
    if (sample >= args.size) return;
    const u64 step = args.clock->step, steps = args.pair_count / args.size;
    const u32 position = step % steps * args.size + sample;
    const uint2 pair = args.pairs[shuffled(derive(derive(args.key, 0), step / steps), position, args.pair_count)];
    if (member == 0) args.drawn[sample] = pair;

    const u64 key = derive(derive(derive(args.key, 1), step), sample);
    const u32* seen = args.indices + args.offsets[pair.x];
    const u32 count = args.offsets[pair.x + 1] - args.offsets[pair.x];
    const u32 unseen = args.items - count, near = sample % 4 == 0 ? unseen : min(args.window, unseen);
    const u32 nearest = min(pair.y - min(pair.y, near / 2), unseen - near);
    for (u32 m = member; m < args.width; m += args.lanes) {
        const u32 rank = nearest + __umulhi(bits(key, m), near);
        // seen[j] - users - j unseen items come before the j-th seen one.
        u32 passed = 0;
        for (u32 span = count + 1; span > 1; span -= span / 2) {
            const u32 j = passed + span / 2 - 1;
            if (seen[j] - args.users - j <= rank) passed += span / 2;
        }
        args.candidates[sample * args.width + m] = rank + passed;
    }
    for (u32 layer = member; layer < args.depth; layer += args.lanes) {
        args.alphas[sample * args.depth + layer] = args.mixup ? (bits(key, MAX_CANDIDATES + layer) >> 8) * 0x1p-24f : 0;
    }
}

struct MarkArgs {
    const uint2* pairs;
    u8* active;
    u64 size;
};
static_assert(sizeof(MarkArgs) == 24);

// One thread for each sample. Threads that share a user all write the same value.
KERNEL(mark, MarkArgs, THREADS) {
    if (thread_in_grid() < args.size) args.active[args.pairs[thread_in_grid()].x] = 1;
}
