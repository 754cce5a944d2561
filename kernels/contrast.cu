// InfoNCE or RINCE within groups. The kernel runs once for each side. A block takes 64 samples of that side through their
// group's other side, a tile at a time, so no matrix of cosines exists. blockIdx.y picks 64 columns of the gradient.
#include "tiles.cuh"

struct Side {
    const u32* directions;
    u32 member, first_node, first_key, unused;
};

struct ContrastArgs {
    Side sides[2];
    const u32* pairs;  // size x 2
    float* losses;     // size x 3
    u32 *pulls, *targets;
    float* distinct;  // 1 for the first sample of a group with each right-hand node
    float* factors;   // what turns a sample's exponentials into slopes; the left side's run writes them
    u32 size, group, stride, side;
    float sharpness, scale, q, lambda;  // InfoNCE has a q of zero
};
static_assert(sizeof(ContrastArgs) == 128);

DEVICE u32 node_of(const ContrastArgs& args, u32 side, u32 sample) {
    return args.sides[side].first_node + row_at(args.pairs, sample, 2)[args.sides[side].member];
}

// One warp for each sample.
KERNEL(contrast_list, ContrastArgs, THREADS) {
    const u32 sample = warp_in_grid();
    if (sample >= args.size) return;
    bool repeated = false;
    for (u32 earlier = sample - sample % args.group + lane(); earlier < sample; earlier += 32) {
        repeated |= node_of(args, 1, earlier) == node_of(args, 1, sample);
    }
    repeated = __any_sync(FULL, repeated);
    if (lane() == 0) args.distinct[sample] = repeated ? 0 : 1;
    if (lane() < 2) row_at(args.targets, lane(), args.size)[sample] = args.sides[lane()].first_key + node_of(args, lane(), sample);
}

template <bool HALF>
DEVICE void contrast_at(const ContrastArgs& args) {
    SHARED(Tiles, tiles);
    const u32 per_group = tiles_in(args.group), begin = blockIdx.x / per_group * args.group;
    const u32 end = min(begin + args.group, args.size), first = begin + blockIdx.x % per_group * TILE_SIDE;
    if (first >= end) return;
    const u32 own = args.side, other = 1 - args.side;
    const auto direction = [&](u32 side, u32 sample, u32 tile) {
        if (sample >= end || slice_in(tile) >= args.stride / 8) return Wide{};
        return load<HALF, 4>(args.sides[side].directions, node_of(args, side, sample), args.stride, slice_in(tile));
    };

    const float* weights = own == 0 ? args.distinct : args.factors;
    TileSums pulls = {};
    float totals[4] = {};
    for (u32 base = begin; base < end; base += TILE_SIDE) {
        TileSums powers = {};
        for (u32 tile = 0; tile < tiles_in(args.stride); ++tile) {
            add_product<false, true>(
                powers, tiles, [&](u32 n) { return direction(own, first + tile_row(n), tile); },
                [&](u32 n) { return direction(other, base + tile_row(n), tile); });
        }
#pragma unroll
        for (u32 column = 0; column < 8; ++column) {
            const float weight = base + tile_column(column) < end ? weights[base + tile_column(column)] : 0;
#pragma unroll
            for (u32 n = 0; n < 4; ++n) {
                powers[n].v[column] = weight * expf((powers[n].v[column] - 1) * args.sharpness);
                totals[n] += powers[n].v[column];
            }
        }
        add_product<false, false>(
            pulls, tiles, [&](u32 n) { return powers[n]; }, [&](u32 n) { return direction(other, base + tile_row(n), blockIdx.y); });
    }

#pragma unroll
    for (u32 n = 0; n < 4; ++n) {
        const u32 sample = first + tile_row(n);
        float cosine = 0;
        for (u32 tile = 0; tile < tiles_in(args.stride); ++tile) cosine = direction(0, sample, tile).dot(direction(1, sample, tile), cosine);
        cosine = warp_sum(cosine, 8);
        const float total = warp_sum(totals[n], 8);
        if (sample >= end || slice_in(blockIdx.y) >= args.stride / 8) continue;
        const float alone = expf(args.q * cosine * args.sharpness), all = expf(args.q * (logf(args.lambda * total) + args.sharpness));
        const float factor = own == 0 ? args.scale * all / total : args.distinct[sample];
        const Wide pull = (pulls[n] * factor).plus(-args.scale * alone, direction(other, sample, blockIdx.y));
        store<HALF>(args.pulls, own * args.size + sample, args.stride, slice_in(blockIdx.y), pull);
        if (own == 0 && slice_in(blockIdx.y) == 0) {
            args.factors[sample] = factor;
            row_at(args.losses, sample, 3)[2] += args.q > 0 ? (all - alone) / args.q : (1 - cosine) * args.sharpness + logf(total);
        }
    }
}

KERNEL_PAIR(contrast, ContrastArgs, THREADS)
