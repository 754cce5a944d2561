// A layer with weights, and its gradients, as tiled products. A block takes 64 nodes and blockIdx.y picks 64 columns,
// except for the weights' gradient: there a block takes a run of nodes, and blockIdx.y picks a tile of the weights.
#include "tiles.cuh"

struct DenseArgs {
    const float* roots;
    const u32* inputs[2];
    const float* weights;  // (count x stride + biases) x stride
    u32* output;
    // These are for the backward pass.
    const u32* on_output;
    u32* on_inputs[2];
    float *partials, *on_weights;
    u32 nodes, stride, count, biases, gated, run, runs;
    float leak;
};
static_assert(sizeof(DenseArgs) == 112);

// Each of the following gives this thread's slice in a tile of columns, and zeros past any end.

template <bool HALF>
DEVICE Wide input_of(const DenseArgs& args, u32 input, u32 node, u32 tile) {
    if (node >= args.nodes || slice_in(tile) >= args.stride / 8) return Wide{};
    return load<HALF, 4>(args.inputs[input], node, args.stride, slice_in(tile)) * args.roots[node];
}

template <bool HALF>
DEVICE Wide features(const DenseArgs& args, u32 input, u32 node, u32 tile) {
    const Wide own = input_of<HALF>(args, input, node, tile);
    return input == 1 && args.gated ? own * input_of<HALF>(args, 0, node, tile) : own;
}

DEVICE Wide weights_of(const DenseArgs& args, u32 input, u32 row, u32 tile) {
    if (row >= args.stride || slice_in(tile) >= args.stride / 8) return Wide{};
    return load<false, 4>(args.weights, input * args.stride + row, args.stride, slice_in(tile));
}

// `values` where `signs` is positive, and leak * values elsewhere.
DEVICE Wide leaky(const Wide& signs, Wide values, float leak) {
#pragma unroll
    for (u32 n = 0; n < 8; ++n) values.v[n] *= signs.v[n] > 0 ? 1.0f : leak;
    return values;
}

// The gradient before the activation.
template <bool HALF>
DEVICE Wide on_sums(const DenseArgs& args, u32 node, u32 tile) {
    if (node >= args.nodes || slice_in(tile) >= args.stride / 8) return Wide{};
    const Wide output = load<HALF, 4>(args.output, node, args.stride, slice_in(tile));
    return leaky(output, load<HALF, 4>(args.on_output, node, args.stride, slice_in(tile)), args.leak);
}

template <bool HALF>
DEVICE void dense_at(const DenseArgs& args) {
    SHARED(Tiles, tiles);
    const u32 first = blockIdx.x * TILE_SIDE, slice = slice_in(blockIdx.y);
    TileSums sums = {};
    for (u32 input = 0; input < args.count; ++input) {
        for (u32 tile = 0; tile < tiles_in(args.stride); ++tile) {
            add_product<false, false>(
                sums, tiles, [&](u32 n) { return features<HALF>(args, input, first + tile_row(n), tile); },
                [&](u32 n) { return weights_of(args, input, tile * TILE_SIDE + tile_row(n), blockIdx.y); });
        }
    }
    Wide bias{};
    for (u32 row = 0; row < args.biases; ++row) bias.add(1.0f, weights_of(args, args.count, row, blockIdx.y));
#pragma unroll
    for (u32 n = 0; n < 4; ++n) {
        const u32 node = first + tile_row(n);
        if (node >= args.nodes || slice >= args.stride / 8) continue;
        const Wide sum = sums[n].plus(1.0f, bias);
        store<HALF>(args.output, node, args.stride, slice, leaky(sum, sum, args.leak) * (1.0f / args.roots[node]));
    }
}

KERNEL_PAIR(dense, DenseArgs, THREADS)

template <bool HALF>
DEVICE void dense_inputs_at(const DenseArgs& args) {
    SHARED(Tiles, tiles);
    const u32 first = blockIdx.x * TILE_SIDE, slice = slice_in(blockIdx.y);
    TileSums sums[2] = {};
#pragma unroll
    for (u32 input = 0; input < 2; ++input) {
        for (u32 tile = 0; input < args.count && tile < tiles_in(args.stride); ++tile) {
            add_product<false, true>(
                sums[input], tiles, [&](u32 n) { return on_sums<HALF>(args, first + tile_row(n), tile); },
                [&](u32 n) { return weights_of(args, input, blockIdx.y * TILE_SIDE + tile_row(n), tile); });
        }
    }
#pragma unroll
    for (u32 n = 0; n < 4; ++n) {
        const u32 node = first + tile_row(n);
        if (node >= args.nodes || slice >= args.stride / 8) continue;
        Wide on_first = sums[0][n], on_second = sums[1][n];
        if (args.gated) {
            on_first.add(1.0f, on_second * input_of<HALF>(args, 1, node, blockIdx.y));
            on_second = on_second * input_of<HALF>(args, 0, node, blockIdx.y);
        }
        store<HALF>(args.on_inputs[0], node, args.stride, slice, on_first * (1.0f / args.roots[node]));
        if (args.count == 2) store<HALF>(args.on_inputs[1], node, args.stride, slice, on_second);
    }
}

KERNEL_PAIR(dense_inputs, DenseArgs, THREADS)

// The biases count as one more input, whose features are all 1.
template <bool HALF>
DEVICE void dense_weights_at(const DenseArgs& args) {
    SHARED(Tiles, tiles);
    const u32 across = tiles_in(args.stride), columns = blockIdx.y % across, rows = blockIdx.y / across % across;
    const u32 input = blockIdx.y / across / across, begin = blockIdx.x * args.run;
    const Wide ones{{1, 1, 1, 1, 1, 1, 1, 1}};
    TileSums sums = {};
    for (u32 first = begin; first - begin < args.run && first < args.nodes; first += TILE_SIDE) {
        add_product<true, false>(
            sums, tiles, [&](u32 n) { return input < args.count ? features<HALF>(args, input, first + tile_row(n), rows) : ones; },
            [&](u32 n) { return on_sums<HALF>(args, first + tile_row(n), columns); });
    }
    float* partial = row_at(args.partials, blockIdx.x, (args.count * args.stride + args.biases) * args.stride);
#pragma unroll
    for (u32 n = 0; n < 4; ++n) {
        const u32 row = rows * TILE_SIDE + tile_row(n);
        if (row >= (input < args.count ? args.stride : args.biases) || slice_in(columns) >= args.stride / 8) continue;
        store<false>(partial, input * args.stride + row, args.stride, slice_in(columns), sums[n]);
    }
}

KERNEL_PAIR(dense_weights, DenseArgs, THREADS)

// One thread for each weight adds the runs in order.
KERNEL(dense_total, DenseArgs, THREADS) {
    const u32 length = (args.count * args.stride + args.biases) * args.stride;
    if (thread_in_grid() >= length) return;
    float total = 0;
    for (u32 run = 0; run < args.runs; ++run) total += row_at(args.partials, run, length)[thread_in_grid()];
    args.on_weights[thread_in_grid()] = total;
}
