// GTN's clamp. No value is stored for an edge: the few that can reach the limit are worked out again from their two
// nodes' layers. One warp takes a node. Its lanes test 32 edges at a time, and then share the columns of each that
// passes.
#include "common.cuh"

struct ClipArgs {
    Layers layers;
    Layers gradients;  // of depth 0 in the forward pass
    const u32 *offsets, *indices;
    float* reach;
    u32* out;
    float limit;
    u32 unused;
};
static_assert(sizeof(ClipArgs) == 248);

template <bool HALF>
DEVICE void clip_reach_at(const ClipArgs& args) {
    const Layers& layers = args.layers;
    const u32 node = warp_in_grid();
    if (node >= layers.nodes) return;
    float top = 0;
    for (u32 slice = lane(); slice < layers.stride / 2; slice += 32) {
        const Thin values = load<HALF, 1>(layers.rows[layers.depth - 1], node, layers.stride, slice);
        top = fmaxf(top, fmaxf(fabsf(values.v[0]), fabsf(values.v[1])));
    }
    top = warp_max(top);
    if (lane() == 0) args.reach[node] = (layers.depth > 1 ? args.reach[node] : 0) + 0.5f * top;
}

KERNEL_PAIR(clip_reach, ClipArgs, THREADS)

// One edge's part of a node's sum.
template <bool HALF>
DEVICE Thin edge_part(const ClipArgs& args, u32 node, u32 other, u32 slice) {
    const u32 stride = args.layers.stride, depth = args.layers.depth, above = args.gradients.depth;
    const auto half_gap = [&](const u32* rows) {
        return load<HALF, 1>(rows, node, stride, slice).plus(-1.0f, load<HALF, 1>(rows, other, stride, slice)) * 0.5f;
    };
    Thin z{}, part{};
    bool found[2] = {};
    for (u32 layer = 0; layer < depth; ++layer) {
        const Thin free = z.plus(1.0f, half_gap(args.layers.rows[layer]));
        const bool counts = layer + above >= depth;
        const Thin gap = counts ? half_gap(args.gradients.rows[layer + above - depth]) : Thin{};
#pragma unroll
        for (u32 n = 0; n < 2; ++n) {
            z.v[n] = fminf(fmaxf(free.v[n], -args.limit), args.limit);
            if (above == 0) part.v[n] = free.v[n] - z.v[n];
            if (counts && !found[n] && fabsf(free.v[n]) > args.limit) part.v[n] = gap.v[n], found[n] = true;
        }
    }
    return part;
}

template <bool HALF>
DEVICE void clip_at(const ClipArgs& args) {
    const u32 node = warp_in_grid(), slices = args.layers.stride / 2;
    if (node >= args.layers.nodes) return;
    const u32 begin = args.offsets[node], end = args.offsets[node + 1];
    const float room = args.limit - args.reach[node];
    // Once the first 64 columns have met no edge that passes, the others need not look.
    bool any = true;
    for (u32 first = 0; first < slices; first += 32) {
        const u32 slice = min(first + lane(), slices - 1), last = any ? end : begin;
        Thin sum{};
        any = false;
        for (u32 base = begin; base < last; base += 32) {
            const u32 other = args.indices[min(base + lane(), end - 1)];
            u32 passed = __ballot_sync(FULL, base + lane() < end && args.reach[other] >= room);
            for (; passed != 0; passed &= passed - 1) {
                sum.add(1.0f, edge_part<HALF>(args, node, __shfl_sync(FULL, other, __ffs(passed) - 1), slice));
                any = true;
            }
        }
        if (first + lane() < slices) store<HALF>(args.out, node, args.layers.stride, slice, sum * (1.0f / args.layers.roots[node]));
    }
}

KERNEL_PAIR(clip, ClipArgs, THREADS, 8)
