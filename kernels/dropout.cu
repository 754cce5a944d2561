// Dropout, with a mask that is computed and never stored. One warp takes a row.
#include "random.cuh"

struct DropoutArgs {
    u32* rows;
    const Clock* clock;
    u64 key;
    u32 count, stride;
    float rate;
    u32 unused;
};
static_assert(sizeof(DropoutArgs) == 40);

template <bool HALF>
DEVICE void dropout_at(const DropoutArgs& args) {
    const u32 row = warp_in_grid();
    if (row >= args.count) return;
    const u64 key = derive(derive(args.key, args.clock->step), row);
    const auto factor = [&](u32 column) { return unit(key, column) < args.rate ? 0 : 1 / (1 - args.rate); };
    for (u32 slice = lane(); slice < args.stride / 2; slice += 32) {
        const Thin factors{{factor(first_column<1>(slice)), factor(first_column<1>(slice) + 16)}};
        store<HALF>(args.rows, row, args.stride, slice, load<HALF, 1>(args.rows, row, args.stride, slice) * factors);
    }
}

KERNEL_PAIR(dropout, DropoutArgs, THREADS)
