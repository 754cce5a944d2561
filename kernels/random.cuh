// The random functions of src/random.rs.
#pragma once
#include "common.cuh"

DEVICE u64 derive(u64 key, u64 index) {
    u64 z = key + (index + 1) * 0x9E3779B97F4A7C15ull;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
    return z ^ (z >> 31);
}

DEVICE u32 scramble(u32 x) {
    x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
    x = (x ^ (x >> 13)) * 0xC2B2AE35u;
    return x ^ (x >> 16);
}

DEVICE u32 bits(u64 key, u32 index) { return scramble(scramble(index ^ u32(key)) + u32(key >> 32)); }

DEVICE u32 below(u64 key, u32 index, u32 bound) { return __umulhi(bits(key, index), bound); }

DEVICE float unit(u64 key, u32 index) { return (bits(key, index) >> 8) * 0x1p-24f; }

DEVICE u32 shuffled(u64 key, u32 at, u32 count) {
    const u32 half = (33 - __clz(count)) / 2, mask = (1u << half) - 1;
    do {
        u32 left = at >> half, right = at & mask;
        for (u32 round = 0; round < 4; ++round) {
            const u32 next = left ^ (bits(key, right | round << 16) & mask);
            left = right, right = next;
        }
        at = left << half | right;
    } while (at >= count);
    return at;
}
