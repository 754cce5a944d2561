// Blocks run one at a time. Threads are fibers that yield where they wait for their warp or block, and a warp runs
// as far ahead of the others as it can, so a missing barrier shows in one order or another.
//
// STAND_IN_ORDER        forward (default), reverse or shuffled: the order of blocks, warps and lanes
// STAND_IN_EDGE_BLOCKS  run only this many blocks at each end of a grid, for tests on huge arrays
#include "threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#ifndef __x86_64__
#error "the stand-in driver's stack switch is written for x86-64"
#endif

// Saves the callee-saved registers and the stack pointer to *from, and takes up the stack `to`.
extern "C" void stand_in_switch(void** from, void* to);
asm(R"(
    .text
    .hidden stand_in_switch
    .globl stand_in_switch
stand_in_switch:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    pop %rax
    jmp *%rax
)");

namespace stand_in {

Index thread_index, block_index, grid_size;

namespace {

// The odd size keeps the tops of the stacks in different cache sets.
constexpr size_t STACK_BYTES = 64 * 1024 + 320, MAX_THREADS = 1024;

enum class Waits { warp, block, ended };

struct Fiber {
    void* stack;
    Waits waits;
    int line;
    uint64_t word;
};

Fiber fibers[MAX_THREADS];
char* stacks;
void* scheduler;
const Kernel* running;
const void* running_args;
uint64_t warp_words[32];
bool block_vote;
void* shared;
std::minstd_rand shuffler;

std::map<std::string, Kernel>& kernels() {
    static std::map<std::string, Kernel> known;
    return known;
}

void yield(Waits waits, uint64_t word, int line) {
    Fiber& fiber = fibers[thread_index.x];
    fiber.waits = waits, fiber.word = word, fiber.line = line;
    stand_in_switch(&fiber.stack, scheduler);
}

void fiber_main() {
    running->run(running_args);
    yield(Waits::ended, 0, 0);
}

std::vector<unsigned> in_order(unsigned count) {
    static const std::string order = getenv("STAND_IN_ORDER") ?: "forward";
    std::vector<unsigned> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    if (order == "reverse") std::reverse(indices.begin(), indices.end());
    else if (order == "shuffled") std::shuffle(indices.begin(), indices.end(), shuffler);
    else require(order == "forward", "STAND_IN_ORDER must be forward, reverse or shuffled");
    return indices;
}

// Runs a warp until it waits for its block or ends.
void run_warp(unsigned warp) {
    Fiber* lanes = fibers + 32 * warp;
    const std::vector<unsigned> order = in_order(32);
    for (;;) {
        for (unsigned lane : order) {
            if (lanes[lane].waits == Waits::ended) continue;
            thread_index.x = 32 * warp + lane;
            stand_in_switch(&scheduler, lanes[lane].stack);
        }
        if (std::none_of(lanes, lanes + 32, [](const Fiber& lane) { return lane.waits == Waits::warp; })) return;
        for (unsigned lane = 0; lane < 32; ++lane) {
            require(lanes[lane].waits == Waits::warp && lanes[lane].line == lanes[0].line,
                    "some lanes of a warp did not reach a warp operation");
            warp_words[lane] = lanes[lane].word;
        }
    }
}

void run_block() {
    for (unsigned thread = 0; thread < running->threads; ++thread) {
        // Six registers, the address to jump to, and a word that aligns the stack as a call would.
        void** top = reinterpret_cast<void**>(stacks + (thread + 1) * STACK_BYTES) - 8;
        top[6] = reinterpret_cast<void*>(fiber_main), top[7] = nullptr;
        fibers[thread] = {top, Waits::block, 0, 0};
    }
    for (;;) {
        for (unsigned warp : in_order(running->threads / 32)) run_warp(warp);
        block_vote = false;
        for (unsigned thread = 0; thread < running->threads; ++thread) {
            require(fibers[thread].waits == fibers[0].waits && fibers[thread].line == fibers[0].line,
                    "some threads of a block did not reach a barrier");
            block_vote |= fibers[thread].word;
        }
        if (fibers[0].waits == Waits::ended) break;
    }
    free(shared);
    shared = nullptr;
}

}  // namespace

void fail(const char* reason) {
    fprintf(stderr, "stand-in driver: %s\n", reason);
    abort();
}

size_t setting(const char* variable, size_t otherwise) {
    const char* value = getenv(variable);
    return value ? strtoull(value, nullptr, 10) : otherwise;
}

bool add_kernel(Kernel kernel) { return kernels().emplace(kernel.name, kernel).second; }

const Kernel* find_kernel(const char* name) { return kernels().count(name) ? &kernels()[name] : nullptr; }

// A block's one shared variable is on the heap, where the sanitizer sees its ends, and starts as NaN.
void* shared_memory(size_t size) {
    static size_t allocated;
    if (!shared) shared = memset(malloc(allocated = size), 0xFF, size);
    require(size == allocated, "a kernel may have only one shared variable");
    return shared;
}

const uint64_t* meet_warp(uint64_t word, int line) {
    yield(Waits::warp, word, line);
    return warp_words;
}

bool meet_block(bool vote, int line) {
    yield(Waits::block, vote, line);
    return block_vote;
}

void launch(const Kernel& kernel, Index grid, const void* args) {
    static const size_t edge = setting("STAND_IN_EDGE_BLOCKS", 1u << 31);
    if (!stacks) stacks = static_cast<char*>(malloc(MAX_THREADS * STACK_BYTES));
    running = &kernel, running_args = args, grid_size = grid;
    const unsigned columns = std::min<size_t>(grid.x, 2 * edge);
    for (unsigned block : in_order(columns * grid.y)) {
        const unsigned column = block % columns;
        block_index = {column < edge ? column : column + (grid.x - columns), block / columns};
        run_block();
    }
}

}  // namespace stand_in
