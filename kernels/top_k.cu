// Ranking. Tensor cores screen each panel in f16, and what could enter a list is scored again exactly, so the lists are
// those of the CPU. A list belongs to one warp, and is kept in order as packed hits (see Hit in src/backend/ranking.rs).
#include "panels.cuh"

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

// How many of `count` hits in order are better than this one.
DEVICE u32 better_than(u64 hit, const u64* hits, u32 count) {
    u32 low = 0, high = count;
    while (low < high) {
        const u32 middle = (low + high) / 2;
        if (hits[middle] > hit) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Each lane brings a hit that enters the list, or zero. `sorted` is room for 32.
DEVICE void merge(u64* list, u32 k, u64 hit, u64* sorted) {
    u32 count = 0, rank = 0;
    for (u32 waiting = __ballot_sync(FULL, hit != 0); waiting; waiting &= waiting - 1, ++count) {
        rank += __shfl_sync(FULL, hit, __ffs(waiting) - 1) > hit;
    }
    if (count == 0) return;
    if (hit) sorted[rank] = hit;
    const u32 place = hit ? rank + better_than(hit, list, k) : k;
    __syncwarp();  // the new hits are in order
    // The old ones make way, 32 at a time from the end.
    for (int at = int(k) - 32 + int(lane());; at -= 32) {
        const u64 own = at >= 0 ? list[at] : ~0ull;
        const u32 shift = better_than(own, sorted, count);
        __syncwarp();  // all have read
        if (shift > 0 && at + shift < k) list[at + shift] = own;
        if (!__all_sync(FULL, shift > 0)) break;
    }
    if (place < k) list[place] = hit;
    __syncwarp();  // the list is whole
}

struct TopKArgs {
    Lists lists;
    const float *queries, *lengths;
    const u32* items;
    const float *panels, *bounds;
    uint4* rounded;  // room for the queries' fragments
    u32 count, dim;
};
static_assert(sizeof(TopKArgs) == 88);

// The queries that a warp takes.
constexpr u32 WARP_QUERIES = 16;

// The positions of items that have passed the screen. They wait until a warp's worth can be scored together.
struct Queues {
    u64 sorted[32];
    u32 counts[WARP_QUERIES], positions[WARP_QUERIES][31 + PANEL];
};

// One chain of fused multiply-adds in the order of the columns, as on the CPU.
DEVICE float exact_score(const float* query, const float* item, u32 dim) {
    float score = 0;
#pragma unroll 8
    for (u32 column = 0; column + 4 <= dim; column += 4) {
        const float4 four = *reinterpret_cast<const float4*>(item + column);
        score = fmaf(query[column + 1], four.y, fmaf(query[column], four.x, score));
        score = fmaf(query[column + 3], four.w, fmaf(query[column + 2], four.z, score));
    }
    for (u32 column = dim / 4 * 4; column < dim; ++column) score = fmaf(query[column], item[column], score);
    return score;
}

// Offers up to 32 of the items that wait for a query, and returns the score that its list then asks for.
DEVICE float serve(const TopKArgs& args, Queues& queues, u32 query) {
    const u32 k = args.lists.k, waiting = queues.counts[query % WARP_QUERIES], taken = min(waiting, 32u);
    u64 *list = row_at(args.lists.hits, query, k), hit = 0;
    const u32 position = lane() < taken ? queues.positions[query % WARP_QUERIES][waiting - taken + lane()] : args.count;
    if (position < args.count) {
        const float* vector = row_at(args.queries, query, args.dim);
        hit = pack_hit(args.items[position], exact_score(vector, exact_row(args.panels, position, args.dim), args.dim));
        if (hit < list[k - 1] || is_excluded(args.lists, query, ~u32(hit))) hit = 0;
    }
    merge(list, k, hit, queues.sorted);
    __syncwarp();  // the queue has been read
    if (lane() == 0) queues.counts[query % WARP_QUERIES] = waiting - taken;
    __syncwarp();  // the queue is shorter
    return score_of(list[k - 1]);
}

// Queues the items whose sum for this lane's first or second query is not below zero.
DEVICE void enqueue(Queues& queues, const Products& sums, u32 second, u32 first_position) {
    u32 signs = 0;
#pragma unroll
    for (int n = 15; n >= 0; --n) signs = signs << 1 | __float_as_uint(sums[n / 2][2 * second + n % 2]) >> 31;
    u32 passed = signs ^ 0xFFFF;
    if (!passed) return;
    const u32 query = lane() / 4 + 8 * second;
    for (u32 at = atomicAdd(&queues.counts[query], __popc(passed)); passed; passed &= passed - 1, ++at) {
        const u32 n = __ffs(passed) - 1;
        queues.positions[query][at] = first_position + n / 2 * 8 + lane() % 4 * 2 + n % 2;
    }
}

// A warp takes 16 queries through the catalogue, a panel at a time, until no later item can enter their lists.
KERNEL(top_k, TopKArgs, THREADS, 4) {
    using AllQueues = Queues[WARPS];
    SHARED(AllQueues, all);
    Queues& queues = all[warp_in_block()];
    const u32 first = WARP_QUERIES * warp_in_grid(), dim = args.dim, steps = steps_in(dim), k = args.lists.k;
    if (first >= args.lists.queries) return;
    for (u32 query = first; query < min(first + WARP_QUERIES, args.lists.queries); ++query) {
        for (u32 at = lane(); at < k; at += 32) row_at(args.lists.hits, query, k)[at] = 0;
    }
    if (lane() < WARP_QUERIES) queues.counts[lane()] = 0;

    // This lane's two queries. Their `floors` are the scores that their lists ask for, over their divisors.
    const float* vectors[2];
    float divisors[2], floors[2];
#pragma unroll
    for (u32 n = 0; n < 2; ++n) {
        const u32 query = first + lane() / 4 + 8 * n;
        vectors[n] = query < args.lists.queries ? row_at(args.queries, query, dim) : nullptr;
        divisors[n] = vectors[n] ? divisor_for(args.lengths[query]) : 1;
        floors[n] = vectors[n] ? -INFINITY : INFINITY;
    }
    uint4* rounded = row_at(args.rounded, warp_in_grid(), 32 * steps);
    for (u32 step = 0; step < steps; ++step) rounded[32 * step + lane()] = round_fragment(vectors, divisors, dim, step);
    __syncwarp();

    for (u32 panel = 0;; ++panel) {
        float limits[2] = {2, 2};
        if (panel * PANEL < args.count) {
            const float inverse = 1 / divisor_for(args.bounds[panel]);
#pragma unroll
            for (u32 n = 0; n < 2; ++n) limits[n] = fminf(fmaxf(floors[n] * inverse - rounding_error(dim), -2), 2);
        }
        const bool open = __any_sync(FULL, fminf(limits[0], limits[1]) <= 1);
        if (open) {
            Products sums;
#pragma unroll
            for (u32 n = 0; n < PANEL / 2; ++n) sums[n / 4][n % 4] = -limits[n % 4 / 2];
            const uint4* items = reinterpret_cast<const uint4*>(panel_at(args.panels, panel, dim));
#pragma unroll 2
            for (u32 step = 0; step < steps; ++step) add_products(sums, rounded + 32 * step, items + FRAGMENTS * 32 * step);
            __syncwarp();  // the counts have been read
            enqueue(queues, sums, 0, panel * PANEL), enqueue(queues, sums, 1, panel * PANEL);
            __syncwarp();  // the queues are counted
        }
        while (const u32 due = __ballot_sync(FULL, lane() < WARP_QUERIES && queues.counts[lane()] >= (open ? 32 : 1))) {
            const u32 query = __ffs(due) - 1;
            // An exact score can lose this much where its terms underflow.
            const float floor = serve(args, queues, first + query) - 1e-37f;
#pragma unroll
            for (u32 n = 0; n < 2; ++n) floors[n] = query == lane() / 4 + 8 * n ? floor / divisors[n] : floors[n];
        }
        if (!open) return;
    }
}
