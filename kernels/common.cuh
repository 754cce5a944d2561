// What all kernels share: the structs of src/backend/buffers.rs, the row layout of src/backend/layout.rs, and warp sums.
#pragma once
#include <cuda_bf16.h>
#include <stddef.h>

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

// The stand-in driver has its own versions of these two.
#ifdef __CUDACC__
// A kernel takes one struct, `args`. The rest are its launch bounds, threads first.
#define KERNEL(name, Args, ...) \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__) name(const __grid_constant__ Args args)
#define SHARED(Type, name) __shared__ Type name
#endif

#define DEVICE static __device__ __forceinline__

// `name<HALF>(args)` as one kernel for each precision.
#define KERNEL_PAIR(name, Args, ...)                                  \
    KERNEL(name##_mixed, Args, __VA_ARGS__) { name##_at<true>(args); } \
    KERNEL(name##_f32, Args, __VA_ARGS__) { name##_at<false>(args); }

constexpr u32 THREADS = 128;
constexpr u32 WARPS = THREADS / 32;
constexpr u32 FULL = 0xFFFFFFFFu;
constexpr u32 MAX_DIM = 512;
constexpr u32 MAX_LAYERS = 8;
constexpr u32 MAX_CANDIDATES = 1024;
constexpr u32 PANEL = 64;

struct Clock {
    u64 step;
    double losses[3];
    double decayed[2];
    float corrections[2];
    float rate, epsilon;
};
static_assert(sizeof(Clock) == 64);

struct alignas(8) Term {
    u32 source;
    float weight;
};

// Layer l of node v is roots[v] * rows[l][v].
struct Layers {
    const u32* rows[MAX_LAYERS + 1];
    const float* roots;
    u32 depth, stride, users, nodes;
    // A node's vector is the sum of its layers from `first` on, over `divisor`.
    u32 first;
    float divisor;
};
static_assert(sizeof(Layers) == 104);

// A row for each node: the weighted sum of its terms, and its rows of up to two matrices. An absent part is null.
struct Addend {
    const u32* offsets;
    const Term* terms;
    const u32* rows;
    const u32* dense[2];
    u32 first_nodes[2];  // of those matrices
};
static_assert(sizeof(Addend) == 48);

DEVICE u32 lane() { return threadIdx.x % 32; }
DEVICE u32 warp_in_block() { return threadIdx.x / 32; }
DEVICE size_t thread_in_grid() { return size_t(blockIdx.x) * THREADS + threadIdx.x; }
DEVICE u32 warp_in_grid() { return blockIdx.x * WARPS + warp_in_block(); }

// The sum over each aligned group of `width` lanes, in all of them.
template <class T>
DEVICE T warp_sum(T value, u32 width = 32) {
    for (u32 gap = width / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(FULL, value, gap);
    return value;
}

DEVICE float warp_max(float value) {
    for (u32 gap = 16; gap > 0; gap /= 2) value = fmaxf(value, __shfl_xor_sync(FULL, value, gap));
    return value;
}

// Where a row starts. Every row address comes from here, so that all are 64-bit.
template <class T>
DEVICE T* row_at(T* rows, u32 row, u32 length) {
    return rows + size_t(row) * length;
}

// N neighbouring columns of a 32-column block and the N that lie 16 further: what N words hold at mixed precision.
// A row has stride / (2 N) slices.
template <u32 N>
struct Slice {
    float v[2 * N];

    __device__ __forceinline__ void add(float factor, const Slice& other) {
#pragma unroll
        for (u32 n = 0; n < 2 * N; ++n) v[n] = fmaf(factor, other.v[n], v[n]);
    }

    __device__ __forceinline__ Slice plus(float factor, const Slice& other) const {
        Slice sum = *this;
        sum.add(factor, other);
        return sum;
    }

    __device__ __forceinline__ Slice operator*(float factor) const {
        Slice product;
#pragma unroll
        for (u32 n = 0; n < 2 * N; ++n) product.v[n] = v[n] * factor;
        return product;
    }

    __device__ __forceinline__ Slice operator*(const Slice& other) const {
        Slice product;
#pragma unroll
        for (u32 n = 0; n < 2 * N; ++n) product.v[n] = v[n] * other.v[n];
        return product;
    }

    __device__ __forceinline__ float dot(const Slice& other, float sum) const {
#pragma unroll
        for (u32 n = 0; n < 2 * N; ++n) sum = fmaf(v[n], other.v[n], sum);
        return sum;
    }
};

// A lane's share of a row when a whole warp reads it, and when a team does with 16-byte loads.
using Thin = Slice<1>;
using Wide = Slice<4>;

// The lanes that read one row together: enough for 64 columns, or for 32 where those do not divide the row.
DEVICE u32 team_size(u32 stride) { return stride % 64 == 0 ? 8 : 4; }

template <u32 N>
DEVICE u32 first_column(u32 slice) {
    return slice * N / 16 * 32 + slice * N % 16;
}

template <u32 N>
DEVICE void load_words(u32 (&words)[N], const void* from) {
    if constexpr (N == 4) {
        const uint4 four = *static_cast<const uint4*>(from);
        words[0] = four.x, words[1] = four.y, words[2] = four.z, words[3] = four.w;
    } else {
        words[0] = *static_cast<const u32*>(from);
    }
}

template <u32 N>
DEVICE void store_words(void* to, const u32 (&words)[N]) {
    if constexpr (N == 4) {
        *static_cast<uint4*>(to) = uint4{words[0], words[1], words[2], words[3]};
    } else {
        *static_cast<u32*>(to) = words[0];
    }
}

// A slice as it is stored. Loading several before unpacking any keeps them in flight together.
template <bool HALF, u32 N>
struct Packed {
    u32 words[HALF ? 1 : 2][N];

    __device__ __forceinline__ void load(const void* rows, u32 row, u32 stride, u32 slice) {
        const u32* start = row_at(static_cast<const u32*>(rows), row, HALF ? stride / 2 : stride);
        if constexpr (HALF) {
            load_words(words[0], start + slice * N);
        } else {
            load_words(words[0], start + first_column<N>(slice));
            load_words(words[1], start + first_column<N>(slice) + 16);
        }
    }

    __device__ __forceinline__ Slice<N> unpack() const {
        Slice<N> slice;
#pragma unroll
        for (u32 n = 0; n < N; ++n) {
            slice.v[n] = __uint_as_float(HALF ? words[0][n] << 16 : words[0][n]);
            slice.v[N + n] = __uint_as_float(HALF ? words[0][n] & 0xFFFF0000u : words[HALF ? 0 : 1][n]);
        }
        return slice;
    }
};

template <bool HALF, u32 N>
DEVICE Slice<N> load(const void* rows, u32 row, u32 stride, u32 slice) {
    Packed<HALF, N> packed;
    packed.load(rows, row, stride, slice);
    return packed.unpack();
}

template <bool HALF, u32 N>
DEVICE void store(void* rows, u32 row, u32 stride, u32 slice, const Slice<N>& value) {
    u32* start = row_at(static_cast<u32*>(rows), row, HALF ? stride / 2 : stride);
    u32 low[N], high[N];
#pragma unroll
    for (u32 n = 0; n < N; ++n) {
        if constexpr (HALF) {
            const __nv_bfloat162_raw both = __floats2bfloat162_rn(value.v[n], value.v[N + n]);
            low[n] = both.x | u32(both.y) << 16;
        } else {
            low[n] = __float_as_uint(value.v[n]), high[n] = __float_as_uint(value.v[N + n]);
        }
    }
    if constexpr (HALF) {
        store_words(start + slice * N, low);
    } else {
        store_words(start + first_column<N>(slice), low);
        store_words(start + first_column<N>(slice) + 16, high);
    }
}
