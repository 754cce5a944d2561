// Ways of reading rows that several kernels share.
#pragma once
#include "common.cuh"

// The rows that a lane has in flight.
constexpr u32 IN_FLIGHT = 4;

// One f32 row in shared memory.
struct alignas(16) Vector {
    float columns[MAX_DIM];

    template <u32 N>
    __device__ __forceinline__ Slice<N> get(u32 slice) const {
        return load<false, N>(columns, 0, 0, slice);
    }

    __device__ __forceinline__ void set(u32 slice, const Thin& value) { store<false>(columns, 0, 0, slice, value); }
};

// One of a node's layers.
template <bool HALF>
DEVICE Thin layer_of(const Layers& layers, u32 layer, u32 node, u32 slice) {
    return load<HALF, 1>(layers.rows[layer], node, layers.stride, slice) * layers.roots[node];
}

// A node's vector, unless the layers are joined.
template <bool HALF>
DEVICE Thin pooled(const Layers& layers, u32 node, u32 slice) {
    Thin sum{};
#pragma unroll 4
    for (u32 layer = layers.first; layer < layers.depth; ++layer) {
        sum.add(1.0f, load<HALF, 1>(layers.rows[layer], node, layers.stride, slice));
    }
    return sum * (layers.roots[node] / layers.divisor);
}

// 1 / |x| from the lanes' shares of |x|², with the floor on the length that PyTorch's cosine has.
DEVICE float inverse_norm(float squares) { return 1.0f / fmaxf(sqrtf(warp_sum(squares)), 1e-8f); }

// Adds weight * row to `sum` for the first `count` of the entries first, first + step, ...
template <bool HALF, u32 N, class Entry>
DEVICE void add_round(Slice<N>& sum, const u32* rows, u32 stride, u32 slice, u32 first, u32 step, u32 count, Entry entry) {
    Term terms[IN_FLIGHT];
    bool counts[IN_FLIGHT];
    Packed<HALF, N> packed[IN_FLIGHT] = {};
    // A spare place reads the first entry again, since a branch here would make the loads wait for each other.
#pragma unroll
    for (u32 n = 0; n < IN_FLIGHT; ++n) counts[n] = entry(first + (n < count ? n * step : 0), terms[n]) & (n < count);
#pragma unroll
    for (u32 n = 0; n < IN_FLIGHT; ++n) {
        if (counts[n]) packed[n].load(rows, terms[n].source, stride, slice);
    }
#pragma unroll
    for (u32 n = 0; n < IN_FLIGHT; ++n) sum.add(terms[n].weight, packed[n].unpack());
}

// The same for the entries begin, begin + step, ... before end, where step is a power of two. `entry(at, term)` gives
// an entry, and says whether it counts.
template <bool HALF, u32 N, class Entry>
DEVICE void add_rows(Slice<N>& sum, const u32* rows, u32 stride, u32 slice, u32 begin, u32 end, u32 step, Entry entry) {
    u32 left = begin < end ? (end - begin + step - 1) >> (31 - __clz(step)) : 0;
#pragma unroll 1
    for (; left >= IN_FLIGHT; left -= IN_FLIGHT, begin += IN_FLIGHT * step) {
        add_round<HALF>(sum, rows, stride, slice, begin, step, IN_FLIGHT, entry);
    }
    if (left > 0) add_round<HALF>(sum, rows, stride, slice, begin, step, left, entry);
}

// The entries of a list of terms, for add_rows.
struct Listed {
    const Term* terms;

    __device__ __forceinline__ bool operator()(u32 at, Term& term) const {
        term = terms[at];
        return true;
    }
};

// Adds a node's rows of an addend's matrices.
template <bool HALF, u32 N>
DEVICE void add_dense(Slice<N>& sum, const Addend& addend, u32 node, u32 stride, u32 slice) {
#pragma unroll
    for (u32 n = 0; n < 2; ++n) {
        if (addend.dense[n] && node >= addend.first_nodes[n]) {
            sum.add(1.0f, load<HALF, N>(addend.dense[n], node - addend.first_nodes[n], stride, slice));
        }
    }
}

// A warp's dot products of `query` with rows first + which[0 .. count). Each team takes every few rows, in rising
// order, and all of its lanes call `take(m, row, product)`.
template <bool HALF, class Take>
DEVICE void team_dots(const Vector& query, const u32* rows, u32 stride, u32 first, const u32* which, u32 count, Take take) {
    const u32 size = team_size(stride), teams = 32 / size;
    for (u32 base = 0; base < count; base += IN_FLIGHT * teams) {
        u32 row[IN_FLIGHT];
        float sums[IN_FLIGHT] = {};
#pragma unroll
        for (u32 n = 0; n < IN_FLIGHT; ++n) row[n] = first + which[min(base + n * teams + lane() / size, count - 1)];
#pragma unroll 1
        for (u32 slice = lane() % size; slice < stride / 8; slice += size) {
            Packed<HALF, 4> packed[IN_FLIGHT];
#pragma unroll
            for (u32 n = 0; n < IN_FLIGHT; ++n) packed[n].load(rows, row[n], stride, slice);
            const Wide part = query.get<4>(slice);
#pragma unroll
            for (u32 n = 0; n < IN_FLIGHT; ++n) sums[n] = packed[n].unpack().dot(part, sums[n]);
        }
#pragma unroll
        for (u32 n = 0; n < IN_FLIGHT; ++n) {
            const u32 m = base + n * teams + lane() / size;
            const float product = size == 8 ? warp_sum(sums[n], 8) : warp_sum(sums[n], 4);
            if (m < count) take(m, row[n], product);
        }
    }
}
