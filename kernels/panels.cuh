// A catalogue's panels, and their products with 16 queries on tensor cores.
//
// A panel holds its 64 vectors twice: in f16, over the panel's bound, as the fragments that `mma` takes; and then as
// rows of f32. Both are padded with zeros to whole steps of 16 columns.
//
// A fragment is two vectors' share of a step. Lane 4 g + t has columns 4 t to 4 t + 3 of vectors g and g + 8 among 16,
// in words x, z and y, w. A step of a panel has four fragments, and a step of the queries one.
#pragma once
#include <cuda_fp16.h>

#include "common.cuh"

constexpr u32 STEP = 16, FRAGMENTS = PANEL / 16;

DEVICE u32 steps_in(u32 dim) { return (dim + STEP - 1) / STEP; }
DEVICE u32 rounded_words(u32 dim) { return steps_in(dim) * STEP * PANEL / 2; }

template <class T>
DEVICE T* panel_at(T* panels, u32 panel, u32 dim) {
    return row_at(panels, panel, 3 * rounded_words(dim));
}

// Where the f32 row of an item starts.
template <class T>
DEVICE T* exact_row(T* panels, u32 position, u32 dim) {
    return panel_at(panels, position / PANEL, dim) + rounded_words(dim) + position % PANEL * steps_in(dim) * STEP;
}

// What a vector of this length, or less, is divided by before it is rounded.
DEVICE float divisor_for(float length) { return fmaxf(length, 1e-30f); }

// The product of two rounded vectors is within this of their score over their divisors. Each f16 is off by at most
// 2^-11 of itself, and each term of either sum by less than the rest.
DEVICE float rounding_error(u32 dim) { return 1e-3f + 5e-7f * dim; }

// Two columns in f16. A null vector has zeros.
DEVICE u32 round_pair(const float* vector, u32 dim, u32 column, float divisor) {
    const auto value = [&](u32 at) { return vector && at < dim ? vector[at] / divisor : 0; };
    const __half2_raw both = __floats2half2_rn(value(column), value(column + 1));
    return both.x | u32(both.y) << 16;
}

// This lane's share of a fragment.
DEVICE uint4 round_fragment(const float* const (&vectors)[2], const float (&divisors)[2], u32 dim, u32 step) {
    const u32 column = step * STEP + lane() % 4 * 4;
    const auto pair = [&](u32 n, u32 skipped) { return round_pair(vectors[n], dim, column + skipped, divisors[n]); };
    return {pair(0, 0), pair(1, 0), pair(0, 2), pair(1, 2)};
}

// Lane 4 g + t has in [n][2 q + i] the sum for query g + 8 q and item 8 n + 2 t + i.
using Products = float[PANEL / 8][4];

#if __CUDA_ARCH__ >= 750
DEVICE void mma(float (&sums)[4], u32 query, u32 later_query, u32 item) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(query), "r"(later_query), "r"(item));
}

// Adds the products of one step.
DEVICE void add_products(Products& sums, const uint4* queries, const uint4* items) {
    const uint4 query = queries[lane()];
#pragma unroll
    for (u32 n = 0; n < FRAGMENTS; ++n) {
        const uint4 item = items[32 * n + lane()];
        mma(sums[2 * n], query.x, query.y, item.x), mma(sums[2 * n + 1], query.x, query.y, item.y);
        mma(sums[2 * n], query.z, query.w, item.z), mma(sums[2 * n + 1], query.z, query.w, item.w);
    }
}
#else
// Four columns of each of a fragment's two vectors.
struct Widened {
    float2 v[4];

    __device__ __forceinline__ Widened(uint4 share) {
        const u32 words[4] = {share.x, share.z, share.y, share.w};
#pragma unroll
        for (u32 n = 0; n < 4; ++n) v[n] = __half22float2(__half2_raw{(unsigned short)words[n], (unsigned short)(words[n] >> 16)});
    }
};

// The same without that instruction, for the V100 and the stand-in driver.
DEVICE void add_products(Products& sums, const uint4* queries, const uint4* items) {
#pragma unroll 1
    for (u32 t = 0; t < 4; ++t) {
        const Widened query(queries[lane() / 4 * 4 + t]);
#pragma unroll
        for (u32 n = 0; n < 2 * FRAGMENTS; ++n) {
            const Widened item(items[32 * (n / 2) + 8 * (lane() % 4) + 4 * (n % 2) + t]);
#pragma unroll
            for (u32 at = 0; at < 8; ++at) {
                const float2 left = query.v[at / 4 * 2 + at % 2], right = item.v[at % 4];
                float& sum = sums[n / 2 * 2 + at % 4 / 2][at / 4 * 2 + n % 2];
                sum = fmaf(left.x, right.x, fmaf(left.y, right.y, sum));
            }
        }
    }
}
#endif
