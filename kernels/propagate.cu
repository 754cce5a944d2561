// The sparse product with its epilogue.
//
// blockIdx.y picks 64 columns (or 32), which a team of 8 lanes (or 4) covers with one 16-byte load each. The first
// warps of the grid each take a piece of a long row, and their teams take its edges in turn. In the remaining warps
// each team takes one short row. A row of several pieces is finished by the warp that ends last, which adds the
// pieces in a fixed order.
#include "adam.cuh"
#include "rows.cuh"

struct alignas(16) Piece {
    u32 node, index, count;
    u32 slot;  // where the row's partial sums start
};

struct PropagateArgs {
    const u32 *offsets, *indices;
    const float* roots;
    const Piece* pieces;
    float* partials;  // slots x stride
    u32* arrivals;    // slots x gridDim.y, zero between launches
    // Whichever of the following are absent are null.
    const u32* input;
    const float* values;
    const u8 *active_outputs, *active_inputs;
    Addend addend;
    u32* layer;
    float* gradient;
    Parameter table;
    const Clock* clock;
    u32 users, nodes, stride, piece_count, short_row, lazy, unscaled, unused;
};
static_assert(sizeof(PropagateArgs) == 208);

// Part `index` of `count` nearly equal parts of a node's range.
DEVICE uint2 part_of(const u32* offsets, u32 node, u32 index, u32 count) {
    const u32 begin = offsets[node], length = offsets[node + 1] - begin;
    const u32 each = count == 1 ? length : (length + count - 1) / count;
    return uint2{begin + min(index * each, length), begin + min((index + 1) * each, length)};
}

// One team's share of roots * z: every `teams`-th edge and term of a piece.
template <bool HALF>
DEVICE Wide share(const PropagateArgs& args, const Piece& piece, u32 slice, u32 team, u32 teams) {
    Wide sum{};
    if (args.input) {
        const uint2 edges = part_of(args.offsets, piece.node, piece.index, piece.count);
        const u32 begin = edges.x + min(team, edges.y - edges.x);
        const u8* active = piece.node >= args.users ? args.active_inputs : nullptr;
        const auto gather = [&](auto entry) { add_rows<HALF>(sum, args.input, args.stride, slice, begin, edges.y, teams, entry); };
        if (args.values) {
            gather([&](u32 at, Term& term) { return term = Term{args.indices[at], args.values[at]}, !active || active[term.source]; });
        } else if (active) {
            gather([&](u32 at, Term& term) { return term = Term{args.indices[at], 1.0f}, active[term.source] != 0; });
        } else {
            gather([&](u32 at, Term& term) { return term = Term{args.indices[at], 1.0f}, true; });
        }
        sum = sum * ((args.lazy ? 0.5f : 1.0f) / args.roots[piece.node]);
    }
    if (args.addend.offsets) {
        const uint2 terms = part_of(args.addend.offsets, piece.node, piece.index, piece.count);
        add_rows<HALF>(sum, args.addend.rows, args.stride, slice, terms.x + team, terms.y, teams, Listed{args.addend.terms});
    }
    return sum;
}

// The sum over a warp's teams, in all of them.
DEVICE Wide across_teams(Wide sum, u32 size) {
    for (u32 gap = size; gap < 32; gap *= 2) {
#pragma unroll
        for (u32 n = 0; n < 8; ++n) sum.v[n] += __shfl_xor_sync(FULL, sum.v[n], gap);
    }
    return sum;
}

// Hands in a piece's sum. For the last piece of its row to arrive, it returns true and makes `sum` the row's.
DEVICE bool join_pieces(const PropagateArgs& args, const Piece& piece, u32 slice, u32 size, Wide& sum) {
    if (lane() < size) store<false>(args.partials, piece.slot + piece.index, args.stride, slice, sum);
    __threadfence();
    __syncwarp();
    // The counter wraps to zero at the last arrival, ready for the next launch.
    u32* arrivals = row_at(args.arrivals, piece.slot, gridDim.y) + blockIdx.y;
    const u32 earlier = lane() == 0 ? atomicInc(arrivals, piece.count - 1) : 0;
    if (__shfl_sync(FULL, earlier, 0) != piece.count - 1) return false;
    __threadfence();
    __syncwarp();

    sum = Wide{};
    for (u32 index = lane() / size; index < piece.count; index += 32 / size) {
        // Past L1, which does not see other multiprocessors' writes.
        const float* partial = row_at(args.partials, piece.slot + index, args.stride) + first_column<4>(slice);
        const float4 low = __ldcg(reinterpret_cast<const float4*>(partial));
        const float4 high = __ldcg(reinterpret_cast<const float4*>(partial + 16));
        sum.add(1.0f, Wide{{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}});
    }
    sum = across_teams(sum, size);
    return true;
}

template <bool HALF>
DEVICE void propagate_at(const PropagateArgs& args) {
    const u32 size = team_size(args.stride), teams = 32 / size, team = lane() / size;
    const u32 slice = blockIdx.y * size + lane() % size;
    const bool whole_warp = warp_in_grid() < args.piece_count;
    const Piece piece =
        whole_warp ? args.pieces[warp_in_grid()] : Piece{(warp_in_grid() - args.piece_count) * teams + team, 0, 1, 0};
    const u32 node = piece.node;
    if (node >= args.nodes) return;
    if (!whole_warp && args.offsets[node + 1] - args.offsets[node] > args.short_row) return;
    if (args.active_outputs && node < args.users && !args.active_outputs[node]) return;

    Wide sum = share<HALF>(args, piece, slice, whole_warp ? team : 0, whole_warp ? teams : 1);
    if (whole_warp) {
        sum = across_teams(sum, size);
        if (piece.count > 1 && !join_pieces(args, piece, slice, size, sum)) return;
        if (team > 0) return;
    }

    if (args.lazy) sum.add(0.5f * args.roots[node], load<HALF, 4>(args.input, node, args.stride, slice));
    add_dense<HALF>(sum, args.addend, node, args.stride, slice);
    if (args.clock) sum = adam_update(args.table, args.clock, node, args.stride, slice, sum);
    if (args.layer) {
        store<HALF>(args.layer, node, args.stride, slice, args.unscaled ? sum : sum * (1.0f / args.roots[node]));
    } else {
        store<false>(args.gradient, node, args.stride, slice, sum);
    }
}

KERNEL_PAIR(propagate, PropagateArgs, THREADS)

struct ScaleArgs {
    const float *table, *roots;
    u32* layer;
    u32 nodes, stride;
};
static_assert(sizeof(ScaleArgs) == 32);

// One warp for each row.
template <bool HALF>
DEVICE void scale_at(const ScaleArgs& args) {
    const u32 node = warp_in_grid();
    if (node >= args.nodes) return;
    for (u32 slice = lane(); slice < args.stride / 2; slice += 32) {
        const Thin values = load<false, 1>(args.table, node, args.stride, slice);
        store<HALF>(args.layer, node, args.stride, slice, values * (1.0f / args.roots[node]));
    }
}

KERNEL_PAIR(scale, ScaleArgs, THREADS)
