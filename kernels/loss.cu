// BPR, L2 and RINCE of each sample, with their gradients. One warp takes a sample, and keeps its three vectors in
// shared memory. Each lane owns every 32nd pair of columns, except that teams take the candidates' cosines.
#include "rows.cuh"

struct LossArgs {
    Layers layers;
    const uint2* pairs;
    const u32* candidates;
    const float* alphas;
    const u32* winners;
    float* losses;
    u32 *ego, *deep;
    uint4* targets;
    float4* shares;
    // Null without RINCE.
    const u32* directions;
    u32* anchors;
    float* weights;
    u32 size, width;
    float l2, weight, temperature, q, lambda;
    u32 unused;
};
static_assert(sizeof(LossArgs) == 232);

struct Triple {
    Vector user, positive, hard;
};

// What the gradient needs from RINCE's forward pass.
struct Contrast {
    float loss, hard_inverse, positive_inverse;
    float cosine;  // of the hard negative and the positive
    float slope;   // on that cosine
    float along;   // the sum of slope * cosine over the positive and the candidates
};

// Equation 1, for one layer.
template <bool HALF>
DEVICE Thin mixed(const LossArgs& args, u32 sample, u32 positive, u32 layer, u32 slice) {
    const Layers& layers = args.layers;
    const float alpha = row_at(args.alphas, sample, layers.depth)[layer];
    const u32 winner = layers.users + row_at(args.winners, sample, layers.depth)[layer];
    const Thin own = load<HALF, 1>(layers.rows[layer], positive, layers.stride, slice) * (alpha * layers.roots[positive]);
    return own.plus((1 - alpha) * layers.roots[winner], load<HALF, 1>(layers.rows[layer], winner, layers.stride, slice));
}

// Equation 4. It leaves the slope on each candidate's cosine in `weights`.
template <bool HALF>
DEVICE Contrast contrast(const LossArgs& args, u32 sample, const Triple& vectors) {
    const u32 stride = args.layers.stride;
    float hard_squares = 0, positive_squares = 0, product = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin hard = vectors.hard.get<1>(slice), positive = vectors.positive.get<1>(slice);
        hard_squares = hard.dot(hard, hard_squares);
        positive_squares = positive.dot(positive, positive_squares);
        product = hard.dot(positive, product);
    }
    Contrast out;
    out.hard_inverse = inverse_norm(hard_squares);
    out.positive_inverse = inverse_norm(positive_squares);
    out.cosine = warp_sum(product) * out.hard_inverse * out.positive_inverse;

    float* weights = row_at(args.weights, sample, args.width);
    float top = out.cosine;
    const auto take = [&](u32 m, u32, float dot) {
        top = fmaxf(top, dot * out.hard_inverse);
        if (lane() % team_size(stride) == 0) weights[m] = dot * out.hard_inverse;
    };
    __syncwarp();  // the teams read other lanes' columns
    team_dots<HALF>(vectors.hard, args.directions, stride, 0, row_at(args.candidates, sample, args.width), args.width, take);
    top = warp_max(top);
    __syncwarp();  // the cosines are written

    const float sharpness = 1 / args.temperature;
    float total = 0, moment = 0;
    for (u32 m = lane(); m < args.width; m += 32) {
        const float power = expf((weights[m] - top) * sharpness);
        total += power, moment = fmaf(power, weights[m], moment);
        weights[m] = power;
    }
    const float own_power = expf((out.cosine - top) * sharpness);
    total = own_power + warp_sum(total);
    const float all = expf(args.q * (logf(args.lambda * total) + top * sharpness));
    const float alone = expf(args.q * out.cosine * sharpness);
    const float scale = args.weight * sharpness / args.size, factor = scale * all / total;
    out.loss = (all - alone) / args.q;
    out.slope = factor * own_power - scale * alone;
    out.along = out.slope * out.cosine + factor * warp_sum(moment);
    for (u32 m = lane(); m < args.width; m += 32) weights[m] *= factor;
    __syncwarp();  // the slopes are written
    return out;
}

// Adds RINCE's gradient on one slice of the positive and of the hard negative.
template <bool HALF>
DEVICE void contrast_backward(const LossArgs& args, u32 sample, u32 slice, const Triple& vectors, const Contrast& rince,
                              Thin& on_positive, Thin& on_hard) {
    const Thin anchor = vectors.hard.get<1>(slice) * rince.hard_inverse;
    const Thin direction = vectors.positive.get<1>(slice) * rince.positive_inverse;
    const u32* candidates = row_at(args.candidates, sample, args.width);
    const float* weights = row_at(args.weights, sample, args.width);
    Thin pull = direction * rince.slope;
    add_rows<HALF>(pull, args.directions, args.layers.stride, slice, 0, args.width, 1, [&](u32 m, Term& term) {
        term = Term{candidates[m], weights[m]};
        return true;
    });
    on_hard.add(rince.hard_inverse, pull.plus(-rince.along, anchor));
    on_positive.add(rince.slope * rince.positive_inverse, anchor.plus(-rince.cosine, direction));
    store<HALF>(args.anchors, sample, args.layers.stride, slice, anchor);
}

// `mean` times the slope of BPR at a margin.
DEVICE float bpr_slope(float margin, float mean) {
    const float small = expf(-fabsf(margin));
    return mean * (margin >= 0 ? 1 : small) / (1 + small);
}

// Writes a sample's losses, and where its gradients go in each layer.
DEVICE void report(const LossArgs& args, u32 sample, float margin, float squares, float rince) {
    const Layers& layers = args.layers;
    if (lane() == 0) {
        float* losses = row_at(args.losses, sample, 3);
        losses[0] = fmaxf(margin, 0.0f) + log1pf(expf(-fabsf(margin))), losses[1] = 0.5f * args.l2 * squares, losses[2] = rince;
    }
    if (lane() < layers.depth) {
        const size_t at = size_t(sample) * layers.depth + lane();
        const u32 key = lane() * layers.nodes, items = key + layers.users;
        const uint2 pair = args.pairs[sample];
        args.targets[at] = uint4{key + pair.x, items + pair.y, items + pair.y, items + args.winners[at]};
        args.shares[at] = float4{1, 1, args.alphas[at], 1 - args.alphas[at]};
    }
}

template <bool HALF>
DEVICE void loss_at(const LossArgs& args) {
    using Triples = Triple[WARPS];
    SHARED(Triples, triples);
    Triple& vectors = triples[warp_in_block()];
    const Layers& layers = args.layers;
    const u32 sample = warp_in_grid(), stride = layers.stride, depth = layers.depth;
    if (sample >= args.size) return;
    const u32 user = args.pairs[sample].x, positive = layers.users + args.pairs[sample].y;

    float margin = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin of_user = pooled<HALF>(layers, user, slice), of_positive = pooled<HALF>(layers, positive, slice);
        Thin hard{};
#pragma unroll 4
        for (u32 layer = layers.first; layer < depth; ++layer) hard.add(1.0f, mixed<HALF>(args, sample, positive, layer, slice));
        hard = hard * (1.0f / layers.divisor);
        vectors.user.set(slice, of_user), vectors.positive.set(slice, of_positive), vectors.hard.set(slice, hard);
        margin = of_user.dot(hard.plus(-1.0f, of_positive), margin);
    }
    margin = warp_sum(margin);
    const float mean = 1.0f / args.size, slope = bpr_slope(margin, mean);
    const Contrast rince = args.directions ? contrast<HALF>(args, sample, vectors) : Contrast{};

    float squares = 0;
    for (u32 slice = lane(); slice < stride / 2; slice += 32) {
        const Thin of_user = vectors.user.get<1>(slice);
        const Thin gap = vectors.hard.get<1>(slice).plus(-1.0f, vectors.positive.get<1>(slice));
        Thin gradients[3] = {gap * slope, of_user * -slope, of_user * slope};
        if (args.directions) contrast_backward<HALF>(args, sample, slice, vectors, rince, gradients[1], gradients[2]);
        const Thin egos[3] = {layer_of<HALF>(layers, 0, user, slice), layer_of<HALF>(layers, 0, positive, slice),
                              mixed<HALF>(args, sample, positive, 0, slice)};
#pragma unroll
        for (u32 slot = 0; slot < 3; ++slot) {
            const Thin each = gradients[slot] * (1.0f / layers.divisor);
            store<HALF>(args.deep, 3 * sample + slot, stride, slice, each);
            store<HALF>(args.ego, 3 * sample + slot, stride, slice, (layers.first == 0 ? each : Thin{}).plus(args.l2 * mean, egos[slot]));
            squares = egos[slot].dot(egos[slot], squares);
        }
    }
    report(args, sample, margin, warp_sum(squares), rince.loss);
}

KERNEL_PAIR(loss, LossArgs, THREADS, 6)

// The same for joined layers, where a score is a sum over layers and each layer has a gradient of its own. It has no
// RINCE, and reads the rows twice in place of keeping them.
template <bool HALF>
DEVICE void joined_loss_at(const LossArgs& args) {
    const Layers& layers = args.layers;
    const u32 sample = warp_in_grid(), stride = layers.stride, depth = layers.depth;
    if (sample >= args.size) return;
    const u32 user = args.pairs[sample].x, positive = layers.users + args.pairs[sample].y;
    const auto for_each_slice = [&](auto take) {
        for (u32 layer = 0; layer < depth; ++layer) {
            for (u32 slice = lane(); slice < stride / 2; slice += 32) {
                const Thin vectors[3] = {layer_of<HALF>(layers, layer, user, slice), layer_of<HALF>(layers, layer, positive, slice),
                                         mixed<HALF>(args, sample, positive, layer, slice)};
                take(layer, slice, vectors, vectors[2].plus(-1.0f, vectors[1]));
            }
        }
    };
    float margin = 0, squares = 0;
    for_each_slice([&](u32, u32, const Thin (&vectors)[3], const Thin& gap) { margin = vectors[0].dot(gap, margin); });
    margin = warp_sum(margin);
    const float mean = 1.0f / args.size, slope = bpr_slope(margin, mean);
    for_each_slice([&](u32 layer, u32 slice, const Thin (&vectors)[3], const Thin& gap) {
        const Thin gradients[3] = {gap * slope, vectors[0] * -slope, vectors[0] * slope};
#pragma unroll
        for (u32 slot = 0; slot < 3; ++slot) {
            if (layer == 0) {
                store<HALF>(args.ego, 3 * sample + slot, stride, slice, gradients[slot].plus(args.l2 * mean, vectors[slot]));
                squares = vectors[slot].dot(vectors[slot], squares);
            } else {
                store<HALF>(args.deep, 3 * (sample * (depth - 1) + layer - 1) + slot, stride, slice, gradients[slot]);
            }
        }
    });
    report(args, sample, margin, warp_sum(squares), 0);
}

KERNEL_PAIR(joined_loss, LossArgs, THREADS)
