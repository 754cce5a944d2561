// Blended scores for a block of queries, which are the columns. One warp takes a row, and each lane every 32nd pair
// of columns.
#include "common.cuh"

struct SquareArgs {
    const u32* input;
    u32* output;
    u32 count, stride;
};
static_assert(sizeof(SquareArgs) == 24);

template <bool HALF>
DEVICE void square_at(const SquareArgs& args) {
    const u32 row = warp_in_grid();
    if (row >= args.count) return;
    for (u32 slice = lane(); slice < args.stride / 2; slice += 32) {
        const Thin value = load<HALF, 1>(args.input, row, args.stride, slice);
        store<HALF>(args.output, row, args.stride, slice, Thin{{value.v[0] * value.v[0], value.v[1] * value.v[1]}});
    }
}

KERNEL_PAIR(square, SquareArgs, THREADS)

struct BlendArgs {
    const u32* terms[MAX_LAYERS + 1];
    const float *roots, *scales;
    const float *queries, *items, *biases;  // dim x stride, count x dim, count; null if absent
    float* scores;                          // count x stride
    float weights[MAX_LAYERS + 1];
    u32 depth, count, stride, rooted, dim;
};
static_assert(sizeof(BlendArgs) == 176);

template <bool HALF>
DEVICE void blend_at(const BlendArgs& args) {
    const u32 item = warp_in_grid(), stride = args.stride;
    if (item >= args.count) return;
    const float root = args.roots[item], bias = args.biases ? args.biases[item] : 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        Thin dot{}, sum{};
        for (u32 at = 0; at < args.dim; ++at) {
            dot.add(row_at(args.items, item, args.dim)[at], load<false, 1>(args.queries, at, stride, slice));
        }
        for (u32 term = 0; term < args.depth; ++term) {
            const Thin value = load<HALF, 1>(args.terms[term], item, stride, slice) * root;
            sum.add(args.weights[term], args.rooted && term == 0 ? Thin{{sqrtf(value.v[0]), sqrtf(value.v[1])}} : value);
        }
        const Thin scale = load<false, 1>(args.scales, 0, stride, slice);
        const Thin score{{fmaf(sum.v[0], scale.v[0], dot.v[0] + bias), fmaf(sum.v[1], scale.v[1], dot.v[1] + bias)}};
        store<false>(args.scores, item, stride, slice, score);
    }
}

KERNEL_PAIR(blend, BlendArgs, THREADS)
