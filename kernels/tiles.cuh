// Matrix products on tiles of 64 x 64 in shared memory. A block's threads form 16 teams of 8. A team has 4 rows of
// the result, and each of its lanes one slice of those rows.
#pragma once
#include "common.cuh"

constexpr u32 TILE_SIDE = 64;
// Four more than a row, so that a column does not lie in one bank.
constexpr u32 TILE_STEP = TILE_SIDE + 4;

struct alignas(16) Tiles {
    float left[TILE_SIDE * TILE_STEP], right[TILE_SIDE * TILE_STEP];
};

using TileSums = Wide[4];

DEVICE u32 tile_row(u32 n) { return threadIdx.x / 8 * 4 + n; }
DEVICE u32 tile_slice() { return threadIdx.x % 8; }
// The column of value n of this thread's slice.
DEVICE u32 tile_column(u32 n) { return first_column<4>(tile_slice()) + n % 4 + n / 4 * 16; }
// The tiles that cover a row.
DEVICE u32 tiles_in(u32 stride) { return (stride + TILE_SIDE - 1) / TILE_SIDE; }
// This thread's slice of a whole row, in the given tile of columns. It may lie past the row's end.
DEVICE u32 slice_in(u32 tile) { return 8 * tile + tile_slice(); }

// `slice(n)` gives this thread's slice of row tile_row(n).
template <bool TRANSPOSE, class Source>
DEVICE void fill_tile(float* tile, Source slice) {
#pragma unroll
    for (u32 row = 0; row < 4; ++row) {
        const Wide values = slice(row);
        if constexpr (TRANSPOSE) {
#pragma unroll
            for (u32 n = 0; n < 8; ++n) tile[tile_column(n) * TILE_STEP + tile_row(row)] = values.v[n];
        } else {
            store<false>(tile, tile_row(row), TILE_STEP, tile_slice(), values);
        }
    }
}

// Adds the product of two tiles, either perhaps transposed. `left(n)` and `right(n)` give this thread's slice of row
// tile_row(n) of each, before transposing.
template <bool TRANSPOSE_LEFT, bool TRANSPOSE_RIGHT, class Left, class Right>
DEVICE void add_product(TileSums& sums, Tiles& tiles, Left left, Right right) {
    __syncthreads();  // the last product has been taken
    fill_tile<false>(tiles.left, left);
    fill_tile<TRANSPOSE_RIGHT>(tiles.right, right);
    __syncthreads();  // both tiles are whole
#pragma unroll 8
    for (u32 k = 0; k < TILE_SIDE; ++k) {
        const Wide values = load<false, 4>(tiles.right, k, TILE_STEP, tile_slice());
#pragma unroll
        for (u32 n = 0; n < 4; ++n) {
            sums[n].add(tiles.left[TRANSPOSE_LEFT ? k * TILE_STEP + tile_row(n) : tile_row(n) * TILE_STEP + k], values);
        }
    }
}
