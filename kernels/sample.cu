// Drawing a batch. A candidate is the r-th item that the user lacks, for a random r, so no draw is rejected.
#include "random.cuh"

// Among a sample's draws, the place of its user's and then its item's. Candidates and mixing weights come before.
constexpr u32 USER_DRAW = 2 * MAX_CANDIDATES;

struct SampleArgs {
    const u32 *offsets, *indices;
    const uint2* pairs;
    const Clock* clock;
    uint2* drawn;
    u32* candidates;
    float* alphas;
    u64 key;
    u32 pair_count, users, items, size, width, depth, mixup, window, by_user;
    u32 lanes;  // for each sample: a power of two, up to 32
};
static_assert(sizeof(SampleArgs) == 104);

// A few lanes share a sample. Each finds its pair, and draws every few of its candidates and mixing weights.
KERNEL(sample, SampleArgs, THREADS) {
    const size_t sample = thread_in_grid() >> (31 - __clz(args.lanes));
    const u32 member = threadIdx.x & (args.lanes - 1);
    if (sample >= args.size) return;
    const u64 step = args.clock->step, key = derive(derive(derive(args.key, 1), step), sample);
    uint2 pair;
    if (args.by_user) {
        pair = args.pairs[below(key, USER_DRAW, args.pair_count)];
    } else {
        const u64 steps = args.pair_count / args.size;
        const u32 position = step % steps * args.size + sample;
        pair = args.pairs[shuffled(derive(derive(args.key, 0), step / steps), position, args.pair_count)];
    }
    const u32* seen = args.indices + args.offsets[pair.x];
    const u32 count = args.offsets[pair.x + 1] - args.offsets[pair.x];
    if (args.by_user) pair.y = seen[below(key, USER_DRAW + 1, count)] - args.users;
    if (member == 0) args.drawn[sample] = pair;

    const u32 unseen = args.items - count, near = sample % 4 == 0 ? unseen : min(args.window, unseen);
    const u32 nearest = min(pair.y - min(pair.y, near / 2), unseen - near);
    for (u32 m = member; m < args.width; m += args.lanes) {
        const u32 rank = nearest + below(key, m, near);
        // seen[j] - users - j unseen items come before the j-th seen one.
        u32 passed = 0;
        for (u32 span = count + 1; span > 1; span -= span / 2) {
            const u32 j = passed + span / 2 - 1;
            if (seen[j] - args.users - j <= rank) passed += span / 2;
        }
        args.candidates[sample * args.width + m] = rank + passed;
    }
    for (u32 layer = member; layer < args.depth; layer += args.lanes) {
        args.alphas[sample * args.depth + layer] = args.mixup ? unit(key, MAX_CANDIDATES + layer) : 0;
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
