// Lets g++ compile the kernels unchanged: CUDA's built-in variables and functions, on the fibers of threads.cpp.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "threads.h"

#undef __device__
#undef __forceinline__
#define __device__
#define __forceinline__ inline

#define STAND_IN_FIRST(first, ...) first
#define KERNEL(name, Args, ...)                                                                                \
    static void name(const Args& args);                                                                        \
    static const bool name##_is_known = stand_in::add_kernel(                                                  \
        {#name, [](const void* args) { name(*static_cast<const Args*>(args)); }, sizeof(Args),                 \
                STAND_IN_FIRST(__VA_ARGS__, 0)});                                                              \
    static void name(const Args& args)
#define SHARED(Type, name) Type& name = *static_cast<Type*>(stand_in::shared_memory(sizeof(Type)))

#define threadIdx stand_in::thread_index
#define blockIdx stand_in::block_index
#define gridDim stand_in::grid_size

// Threads that meet must do so at the same line.
#define AT_LINE int line = __builtin_LINE()

inline int __syncthreads_or(int vote, AT_LINE) { return stand_in::meet_block(vote, line); }
inline void __syncthreads(AT_LINE) { stand_in::meet_block(0, line); }
inline void __syncwarp(AT_LINE) { stand_in::meet_warp(0, line); }
inline void __threadfence() {}

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned from, AT_LINE) {
    stand_in::require(mask == ~0u, "only whole warps are supported");
    uint64_t word = 0;
    memcpy(&word, &value, sizeof value);
    memcpy(&value, stand_in::meet_warp(word, line) + from % 32, sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned gap, AT_LINE) {
    return __shfl_sync(mask, value, threadIdx.x ^ gap, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned gap, AT_LINE) {
    return __shfl_sync(mask, value, threadIdx.x % 32 < gap ? threadIdx.x : threadIdx.x - gap, line);
}

inline unsigned __ballot_sync(unsigned mask, int vote, AT_LINE) {
    stand_in::require(mask == ~0u, "only whole warps are supported");
    const uint64_t* votes = stand_in::meet_warp(vote != 0, line);
    unsigned ballot = 0;
    for (unsigned lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane]) << lane;
    return ballot;
}

inline int __any_sync(unsigned mask, int vote, AT_LINE) { return __ballot_sync(mask, vote, line) != 0; }
inline int __all_sync(unsigned mask, int vote, AT_LINE) { return __ballot_sync(mask, vote, line) == ~0u; }

// One thread runs at a time, so plain arithmetic is atomic.
inline unsigned atomicAdd(unsigned* at, unsigned value) { return (*at += value) - value; }
inline unsigned atomicSub(unsigned* at, unsigned value) { return (*at -= value) + value; }
inline unsigned atomicInc(unsigned* at, unsigned last) {
    const unsigned old = *at;
    *at = old >= last ? 0 : old + 1;
    return old;
}

template <class T>
T __ldcg(const T* at) {
    return *at;
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
