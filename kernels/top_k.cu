// Ranking. A list belongs to one warp, and is kept in order as packed hits (see Hit in src/backend/ranking.rs).
#include "common.cuh"

struct Lists {
    const u32 *offsets, *excluded;
    u64* hits;  // queries x k
    u32 queries, k;
};

DEVICE u64 pack_hit(u32 item, float score) {
    const u32 raw = __float_as_uint(score + 0.0f);
    return u64(raw >> 31 ? ~raw : raw | 1u << 31) << 32 | ~item;
}

DEVICE float score_of(u64 hit) {
    const u32 ordered = hit >> 32;
    return ordered == 0 ? -INFINITY : __uint_as_float(ordered >> 31 ? ordered ^ 1u << 31 : ~ordered);
}

DEVICE bool is_excluded(const Lists& lists, u32 query, u32 item) {
    u32 low = lists.offsets[query], high = lists.offsets[query + 1];
    while (low < high) {
        const u32 middle = low + (high - low) / 2, found = lists.excluded[middle];
        if (found == item) return true;
        if (found < item) low = middle + 1;
        else high = middle;
    }
    return false;
}

// The whole warp moves the worse hits down by one, 32 at a time from the end, and puts `hit` in the gap.
DEVICE void insert(u64* list, u32 k, u64 hit) {
    for (int at = int(k) - 32 + int(lane());; at -= 32) {
        const u64 own = at >= 0 ? list[at] : ~0ull, above = at > 0 ? list[at - 1] : ~0ull;
        __syncwarp();  // all have read
        if (own < hit) list[at] = above < hit ? above : hit;
        __syncwarp();
        if (!__any_sync(FULL, lane() == 0 && above < hit)) return;
    }
}

// Each lane offers one hit, or zero.
DEVICE void offer(const Lists& lists, u32 query, u64* list, u64 hit) {
    const bool enters = hit > list[lists.k - 1] && !is_excluded(lists, query, ~u32(hit));
    for (u32 waiting = __ballot_sync(FULL, enters); waiting; waiting &= waiting - 1) {
        insert(list, lists.k, __shfl_sync(FULL, hit, __ffs(waiting) - 1));
    }
}

DEVICE void clear(u64* list, u32 k) {
    for (u32 at = lane(); at < k; at += 32) list[at] = 0;
    __syncwarp();
}

struct TopKArgs {
    Lists lists;
    const float *queries, *lengths;
    const u32* items;
    const float *panels, *bounds;
    u32 count, dim;
};
static_assert(sizeof(TopKArgs) == 80);

constexpr u32 RANK_THREADS = 256;
constexpr u32 TILE_QUERIES = 64, TILE_ITEMS = 256, TILE_DEPTH = 16;
// Lists up to this long stay in shared memory until the end.
constexpr u32 SHORT_LIST = 32;

struct alignas(16) Tile {
    float items[TILE_DEPTH][TILE_ITEMS];
    float queries[TILE_DEPTH][TILE_QUERIES + 4];  // padded, to spread a column's stores over the banks
    u64 lists[TILE_QUERIES][SHORT_LIST];
};

// Copies columns depth .. depth + 16 of the block's queries, and of the items from `first` on, with zeros past the ends.
DEVICE void stage(const TopKArgs& args, Tile& tile, u32 first, u32 depth) {
    const u32 item = threadIdx.x % 64 * 4, panel = (first + item) / PANEL;
#pragma unroll
    for (u32 round = 0; round < TILE_DEPTH / 4; ++round) {
        const u32 column = 4 * round + threadIdx.x / 64;
        float4 four{};
        if (panel * PANEL < args.count && depth + column < args.dim) {
            const float* start = row_at(args.panels, panel, args.dim * PANEL);
            four = *reinterpret_cast<const float4*>(start + (depth + column) * PANEL + item % PANEL);
        }
        *reinterpret_cast<float4*>(&tile.items[column][item]) = four;
    }
#pragma unroll
    for (u32 round = 0; round < TILE_QUERIES / 16; ++round) {
        const u32 column = threadIdx.x % 16, local = 16 * round + threadIdx.x / 16;
        const u32 query = blockIdx.x * TILE_QUERIES + local;
        const bool inside = query < args.lists.queries && depth + column < args.dim;
        tile.queries[column][local] = inside ? row_at(args.queries, query, args.dim)[depth + column] : 0;
    }
}

// Each score is one chain of fused multiply-adds in the order of the columns, as on the CPU.
DEVICE void multiply(const Tile& tile, float (&scores)[8][8]) {
#pragma unroll 4
    for (u32 column = 0; column < TILE_DEPTH; ++column) {
        const float4* queries = reinterpret_cast<const float4*>(tile.queries[column]) + 2 * warp_in_block();
        const float4* items = reinterpret_cast<const float4*>(tile.items[column]) + lane();
        const float4 q0 = queries[0], q1 = queries[1], i0 = items[0], i1 = items[32];
        const float query[8] = {q0.x, q0.y, q0.z, q0.w, q1.x, q1.y, q1.z, q1.w};
        const float item[8] = {i0.x, i0.y, i0.z, i0.w, i1.x, i1.y, i1.z, i1.w};
#pragma unroll
        for (u32 n = 0; n < 64; ++n) scores[n / 8][n % 8] = fmaf(query[n / 8], item[n % 8], scores[n / 8][n % 8]);
    }
}

// Offers a lane's eight scores for one query, if any lane has one that could enter.
DEVICE void offer_scores(const TopKArgs& args, u32 query, u64* list, u32 first, float (&scores)[8]) {
    float top = scores[0];
#pragma unroll
    for (u32 n = 1; n < 8; ++n) top = fmaxf(top, scores[n]);
    const float threshold = score_of(list[args.lists.k - 1]);
    if (!__any_sync(FULL, top >= threshold)) return;
#pragma unroll 1
    for (u32 n = 0; n < 8; ++n) {
        const u32 position = first + n / 4 * 128 + 4 * lane() + n % 4;
        const bool passes = position < args.count && scores[0] >= threshold;
        offer(args.lists, query, list, passes ? pack_hit(args.items[position], scores[0]) : 0);
        // Shifting the scores, where indexing them by n would move them out of registers.
#pragma unroll
        for (u32 at = 0; at < 7; ++at) scores[at] = scores[at + 1];
    }
}

// A block takes 64 queries through the catalogue, 256 items at a time. A warp owns 8 of the queries, and a lane
// their scores for 8 items. A warp rests once no later item can enter its lists, and the block ends when all rest.
KERNEL(top_k, TopKArgs, RANK_THREADS, 2) {
    SHARED(Tile, tile);
    const u32 k = args.lists.k, local = 8 * warp_in_block(), own = blockIdx.x * TILE_QUERIES + local;
    const u32 count = own < args.lists.queries ? min(8u, args.lists.queries - own) : 0;
    const auto list = [&](u32 n) { return k <= SHORT_LIST ? tile.lists[local + n] : row_at(args.lists.hits, own + n, k); };
    for (u32 n = 0; n < count; ++n) clear(list(n), k);

    for (u32 first = 0; first < args.count; first += TILE_ITEMS) {
        const float bound = args.bounds[first / PANEL];
        const bool open = __any_sync(FULL, lane() < count && args.lengths[own + lane()] * bound >= score_of(list(lane())[k - 1]));
        if (!__syncthreads_or(open)) break;
        float scores[8][8] = {};
        for (u32 depth = 0; depth < args.dim; depth += TILE_DEPTH) {
            stage(args, tile, first, depth);
            __syncthreads();  // the tile is whole
            if (open) multiply(tile, scores);
            __syncthreads();  // the tile is free
        }
#pragma unroll
        for (u32 n = 0; n < 8; ++n) {
            if (open && n < count) offer_scores(args, own + n, list(n), first, scores[n]);
        }
    }
    for (u32 n = 0; n < count; ++n) {
        if (k <= SHORT_LIST && lane() < k) row_at(args.lists.hits, own + n, k)[lane()] = tile.lists[local + n][lane()];
    }
}
