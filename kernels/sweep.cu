// Reading memory as fast as it goes, which gives the benchmarks their ceiling.
#include "common.cuh"

struct SweepArgs {
    const uint4* words;
    u32* sum;
    u64 count;
};
static_assert(sizeof(SweepArgs) == 24);

constexpr u32 SWEEP_LOADS = 16;

// A block reads 32 KB past L1, and blockIdx.y counts the passes.
KERNEL(sweep, SweepArgs, THREADS) {
    u32 sum = 0;
#pragma unroll
    for (u32 n = 0; n < SWEEP_LOADS; ++n) {
        const size_t at = (size_t(blockIdx.x) * SWEEP_LOADS + n) * THREADS + threadIdx.x;
        const uint4 four = at < args.count ? __ldcg(args.words + at) : uint4{};
        sum += four.x + four.y + four.z + four.w;
    }
    sum = warp_sum(sum);
    if (lane() == 0) atomicAdd(args.sum, sum);
}
