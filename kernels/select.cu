// Choosing hard negatives. A layer's candidates share one mixing weight, so the best mixed row is the best raw row.
// One warp takes a sample: it pools the user into shared memory, and its teams score the candidates in turn.
#include "rows.cuh"

struct SelectArgs {
    Layers layers;
    const uint2* pairs;
    const u32* candidates;
    u32* winners;
    u32 size, width, joined, unused;
};
static_assert(sizeof(SelectArgs) == 144);

template <bool HALF>
DEVICE void select_at(const SelectArgs& args) {
    using Queries = Vector[WARPS];
    SHARED(Queries, queries);
    const Layers& layers = args.layers;
    const u32 sample = warp_in_grid();
    if (sample >= args.size) return;
    const u32* candidates = row_at(args.candidates, sample, args.width);
    u32* winners = row_at(args.winners, sample, layers.depth);
    if (args.width == 1) {
        if (lane() < layers.depth) winners[lane()] = candidates[0];
        return;
    }

    Vector& query = queries[warp_in_block()];
    for (u32 layer = 0; layer < layers.depth; ++layer) {
        if (layer == 0 || args.joined) {
            const u32 user = args.pairs[sample].x;
            __syncwarp();  // the last query has been read
            for (u32 slice = lane(); slice < layers.stride / 2; slice += 32) {
                query.set(slice, args.joined ? layer_of<HALF>(layers, layer, user, slice) : pooled<HALF>(layers, user, slice));
            }
            __syncwarp();  // the teams read other lanes' columns
        }
        float best = -INFINITY;
        u32 slot = 0;
        const auto take = [&](u32 m, u32 node, float product) {
            const float score = product * layers.roots[node];
            if (score > best) best = score, slot = m;
        };
        team_dots<HALF>(query, layers.rows[layer], layers.stride, layers.users, candidates, args.width, take);
        for (u32 gap = team_size(layers.stride); gap < 32; gap *= 2) {
            const float rival = __shfl_xor_sync(FULL, best, gap);
            const u32 rival_slot = __shfl_xor_sync(FULL, slot, gap);
            if (rival > best || (rival == best && rival_slot < slot)) best = rival, slot = rival_slot;
        }
        if (lane() == 0) winners[layer] = candidates[slot];
    }
}

// Without the second bound, ptxas aims at 64 registers before sm_80, and spills.
KERNEL_PAIR(select, SelectArgs, THREADS, 6)
