// Runs a kernel's threads on the CPU, one at a time.
#pragma once
#include <stddef.h>
#include <stdint.h>

namespace stand_in {

struct Index {
    unsigned x, y;
};

struct Kernel {
    const char* name;
    void (*run)(const void* args);
    size_t args_size;
    unsigned threads;
};

extern Index thread_index, block_index, grid_size;

// For kernels.
bool add_kernel(Kernel kernel);
void* shared_memory(size_t size);
// Waits for the warp, and returns the word that each of its lanes brought.
const uint64_t* meet_warp(uint64_t word, int line);
// Waits for the block, and returns whether any thread voted.
bool meet_block(bool vote, int line);

// For the driver.
const Kernel* find_kernel(const char* name);
void launch(const Kernel& kernel, Index grid, const void* args);
size_t setting(const char* variable, size_t otherwise);

[[noreturn]] void fail(const char* reason);
inline void require(bool condition, const char* reason) {
    if (!condition) fail(reason);
}

}  // namespace stand_in
