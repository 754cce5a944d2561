// Pooling layers, normalising the result, and the gradient of that. One warp takes a row, and each lane every
// 32nd pair of columns.
#include "rows.cuh"

struct PoolArgs {
    Layers layers;
    const u32* nodes;
    float* out;  // count x dim
    u32 count, dim;
};
static_assert(sizeof(PoolArgs) == 120);

template <bool HALF>
DEVICE void pool_at(const PoolArgs& args) {
    if (warp_in_grid() >= args.count) return;
    float* out = row_at(args.out, warp_in_grid(), args.dim);
    for (u32 slice = lane(); slice < args.layers.stride / 2; slice += 32) {
        const Thin mean = pooled<HALF>(args.layers, args.nodes[warp_in_grid()], slice);
        const u32 column = first_column<1>(slice);
        if (column < args.dim) out[column] = mean.v[0];
        if (column + 16 < args.dim) out[column + 16] = mean.v[1];
    }
}

KERNEL_PAIR(pool, PoolArgs, THREADS)

using WarpVectors = Vector[WARPS];

struct NormalizeArgs {
    Layers layers;
    u32* directions;
    float* inverse_norms;
};
static_assert(sizeof(NormalizeArgs) == 112);

template <bool HALF>
DEVICE void normalize_at(const NormalizeArgs& args) {
    SHARED(WarpVectors, vectors);
    Vector& mean = vectors[warp_in_block()];
    const u32 item = warp_in_grid(), node = args.layers.users + item, stride = args.layers.stride;
    if (node >= args.layers.nodes) return;
    float squares = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin part = pooled<HALF>(args.layers, node, slice);
        mean.set(slice, part);
        squares = part.dot(part, squares);
    }
    const float inverse = inverse_norm(squares);
    if (lane() == 0) args.inverse_norms[item] = inverse;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        store<HALF>(args.directions, item, stride, slice, mean.get<1>(slice) * inverse);
    }
}

KERNEL_PAIR(normalize, NormalizeArgs, THREADS)

struct NormalizeBackwardArgs {
    const u32* directions;
    const float* inverse_norms;
    const u32* offsets;
    const Term* terms;
    const u32* rows;
    u32* out;
    u32 items, stride, layers, unused;
};
static_assert(sizeof(NormalizeBackwardArgs) == 64);

template <bool HALF>
DEVICE void normalize_backward_at(const NormalizeBackwardArgs& args) {
    SHARED(WarpVectors, vectors);
    Vector& pull = vectors[warp_in_block()];
    const u32 item = warp_in_grid(), stride = args.stride;
    if (item >= args.items) return;
    float along = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        Thin sum{};
        add_rows<HALF>(sum, args.rows, stride, slice, args.offsets[item], args.offsets[item + 1], 1, Listed{args.terms});
        pull.set(slice, sum);
        along = sum.dot(load<HALF, 1>(args.directions, item, stride, slice), along);
    }
    along = warp_sum(along);
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin across = pull.get<1>(slice).plus(-along, load<HALF, 1>(args.directions, item, stride, slice));
        store<HALF>(args.out, item, stride, slice, across * (args.inverse_norms[item] / args.layers));
    }
}

KERNEL_PAIR(normalize_backward, NormalizeBackwardArgs, THREADS)
