// Adam for a parameter whose gradient is in memory, and the clock that it runs on.
#include "adam.cuh"

struct AdamArgs {
    Parameter parameter;
    const float* gradient;
    const Clock* clock;
    u64 blocks;
};
static_assert(sizeof(AdamArgs) == 48);

// Four threads update each block of 32 values.
KERNEL(adam, AdamArgs, THREADS) {
    const size_t block = thread_in_grid() / 4;
    if (block >= args.blocks) return;
    const u32 slice = threadIdx.x % 4;
    adam_update(args.parameter, args.clock, block, 32, slice, load<false, 4>(args.gradient, block, 32, slice));
}

struct TickArgs {
    const float* losses;  // samples x 3
    Clock* clock;
    u64 samples;
};
static_assert(sizeof(TickArgs) == 24);

constexpr u32 TICK_THREADS = 1024;

// One block. Each thread sums every 1,024th sample, and the first warp sums the warps.
KERNEL(tick, TickArgs, TICK_THREADS) {
    using Sums = double[3][32];
    SHARED(Sums, by_warp);
    double sums[3] = {};
    for (size_t sample = threadIdx.x; sample < args.samples; sample += TICK_THREADS) {
#pragma unroll
        for (u32 n = 0; n < 3; ++n) sums[n] += args.losses[3 * sample + n];
    }
#pragma unroll
    for (u32 n = 0; n < 3; ++n) {
        const double sum = warp_sum(sums[n]);
        if (lane() == 0) by_warp[n][warp_in_block()] = sum;
    }
    __syncthreads();
    if (warp_in_block() > 0) return;

    Clock& clock = *args.clock;
    for (u32 n = 0; n < 3; ++n) {
        const double sum = warp_sum(by_warp[n][lane()]);
        if (lane() == 0) clock.losses[n] += sum / args.samples;
    }
    if (lane() > 0) return;
    clock.step += 1;
    clock.decayed[0] *= BETA1;
    clock.decayed[1] *= BETA2;
    clock.corrections[0] = 1 / (1 - clock.decayed[0]);
    clock.corrections[1] = 1 / sqrt(1 - clock.decayed[1]);
}
