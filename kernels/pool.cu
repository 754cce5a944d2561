// Pooling layers, normalising the result, and the gradient of that. One warp takes a row, and each lane every
// 32nd pair of columns.
#include "rows.cuh"

struct PoolArgs {
    Layers layers;
    const u32* nodes;
    float* out;  // count rows of dim values, which lie `width` apart
    u32 count, dim, width, unused;
};
static_assert(sizeof(PoolArgs) == 136);

template <bool HALF>
DEVICE void pool_at(const PoolArgs& args) {
    if (warp_in_grid() >= args.count) return;
    float* out = row_at(args.out, warp_in_grid(), args.width);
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
    u32 first_node, unused;
};
static_assert(sizeof(NormalizeArgs) == 128);

template <bool HALF>
DEVICE void normalize_at(const NormalizeArgs& args) {
    SHARED(WarpVectors, vectors);
    Vector& mean = vectors[warp_in_block()];
    const u32 row = warp_in_grid(), node = args.first_node + row, stride = args.layers.stride;
    if (node >= args.layers.nodes) return;
    float squares = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin part = pooled<HALF>(args.layers, node, slice);
        mean.set(slice, part);
        squares = part.dot(part, squares);
    }
    const float inverse = inverse_norm(squares);
    if (lane() == 0) args.inverse_norms[row] = inverse;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        store<HALF>(args.directions, row, stride, slice, mean.get<1>(slice) * inverse);
    }
}

KERNEL_PAIR(normalize, NormalizeArgs, THREADS)

struct NormalizeBackwardArgs {
    const u32* directions;
    const float* inverse_norms;
    Addend addend;
    u32* out;
    u32 count, stride;
    float divisor;
    u32 unused;
};
static_assert(sizeof(NormalizeBackwardArgs) == 88);

template <bool HALF>
DEVICE void normalize_backward_at(const NormalizeBackwardArgs& args) {
    SHARED(WarpVectors, vectors);
    Vector& pull = vectors[warp_in_block()];
    const u32 row = warp_in_grid(), stride = args.stride;
    if (row >= args.count) return;
    float along = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        Thin sum{};
        if (const u32* offsets = args.addend.offsets) {
            add_rows<HALF>(sum, args.addend.rows, stride, slice, offsets[row], offsets[row + 1], 1, Listed{args.addend.terms});
        }
        add_dense<HALF>(sum, args.addend, row, stride, slice);
        pull.set(slice, sum);
        along = sum.dot(load<HALF, 1>(args.directions, row, stride, slice), along);
    }
    along = warp_sum(along);
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin across = pull.get<1>(slice).plus(-along, load<HALF, 1>(args.directions, row, stride, slice));
        store<HALF>(args.out, row, stride, slice, across * (args.inverse_norms[row] / args.divisor));
    }
}

KERNEL_PAIR(normalize_backward, NormalizeBackwardArgs, THREADS)
