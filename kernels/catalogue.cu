// Preparing item vectors for ranking, without their leaving the device.
#include "panels.cuh"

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
    const float* bounds;
    float* panels;
    u32 count, dim;
};
static_assert(sizeof(ArrangeArgs) == 40);

// One warp for each 16 vectors.
KERNEL(arrange, ArrangeArgs, THREADS) {
    const u32 first = 16 * warp_in_grid(), dim = args.dim;
    if (first >= args.count) return;
    const auto vector = [&](u32 n) { return first + n < args.count ? row_at(args.vectors, args.rows[first + n], dim) : nullptr; };
    const float divisor = divisor_for(args.bounds[first / PANEL]);
    uint4* rounded = reinterpret_cast<uint4*>(panel_at(args.panels, first / PANEL, dim)) + first % PANEL / 16 * 32;
    for (u32 step = 0; step < steps_in(dim); ++step) {
        rounded[step * FRAGMENTS * 32 + lane()] = round_fragment({vector(lane() / 4), vector(lane() / 4 + 8)}, {divisor, divisor}, dim, step);
    }
    for (u32 n = 0; n < min(16u, args.count - first); ++n) {
        for (u32 column = lane(); column < dim; column += 32) exact_row(args.panels, first + n, dim)[column] = vector(n)[column];
    }
}
