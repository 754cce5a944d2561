// Preparing item vectors for ranking, without their leaving the device.
#include "common.cuh"

struct LengthsArgs {
    const float* vectors;
    float* lengths;
    u32 count, dim;
};
static_assert(sizeof(LengthsArgs) == 24);

// One warp for each vector. In double, no square overflows or vanishes.
KERNEL(lengths, LengthsArgs, THREADS) {
    if (warp_in_grid() >= args.count) return;
    const float* vector = row_at(args.vectors, warp_in_grid(), args.dim);
    double squares = 0;
    for (u32 column = lane(); column < args.dim; column += 32) squares += double(vector[column]) * vector[column];
    squares = warp_sum(squares);
    if (lane() == 0) args.lengths[warp_in_grid()] = sqrt(squares);
}

struct ArrangeArgs {
    const float* vectors;
    const u32* rows;
    float* panels;
    u32 count, dim;
};
static_assert(sizeof(ArrangeArgs) == 32);

// One thread for each vector, so that the stores are coalesced and L1 serves the loads.
KERNEL(arrange, ArrangeArgs, THREADS) {
    const size_t position = thread_in_grid();
    if (position >= args.count) return;
    const float* vector = row_at(args.vectors, args.rows[position], args.dim);
    float* panel = row_at(args.panels, position / PANEL, args.dim * PANEL);
    for (u32 column = 0; column < args.dim; ++column) panel[column * PANEL + position % PANEL] = vector[column];
}
