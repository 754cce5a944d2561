// The entry points of libcuda that the engine uses. Device memory is heap memory, and work is done at once.
//
// STAND_IN_VERSION, STAND_IN_DEVICES, STAND_IN_CAPABILITY and STAND_IN_MEMORY set what it reports, to test refusals.
// With STAND_IN_COUNTS=1 it prints, at the end, what the process asked of it.
// MGCF_STAND_IN_FAULT=idle makes every kernel do nothing, and idle:NAME those whose names start with NAME.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "threads.h"

using stand_in::setting;

struct CUgraph_st {
    std::vector<std::function<void()>> nodes;
};

struct CUgraphExec_st {
    CUgraph_st graph;
};

struct CUstream_st {
    CUgraph_st* capture;
};

struct CUctx_st {};
struct CUmod_st {};

namespace {

// From this size on, memory is mapped and only the pages in use cost anything.
constexpr size_t LAZY_BYTES = size_t(1) << 30;

using Lock = std::lock_guard<std::mutex>;
std::mutex device;
std::map<CUdeviceptr, size_t> allocations;
size_t allocated;
CUctx_st context;
CUmod_st module;
thread_local CUcontext current;
// As with the real driver, a thread that is capturing may not allocate, copy or wait.
thread_local bool capturing;

struct Counts {
    std::atomic<size_t> allocations, synchronisations, launches, replays, uploaded, downloaded;

    ~Counts() {
        if (!setting("STAND_IN_COUNTS", 0)) return;
        fprintf(stderr,
                R"(stand-in driver: {"allocations": %zu, "synchronisations": %zu, "launches": %zu, "replays": %zu, )"
                R"("uploaded": %zu, "downloaded": %zu})" "\n",
                +allocations, +synchronisations, +launches, +replays, +uploaded, +downloaded);
    }
} counts;

bool is_idle(const std::string& kernel) {
    const std::string fault = getenv("MGCF_STAND_IN_FAULT") ?: "";
    return fault == "idle" || (fault.rfind("idle:", 0) == 0 && kernel.rfind(fault.substr(5), 0) == 0);
}

size_t total_memory() { return setting("STAND_IN_MEMORY", size_t(80) << 30); }

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

template <class T, class Value>
CUresult answer(T* to, Value value) {
    *to = value;
    return CUDA_SUCCESS;
}

CUresult now(const std::function<void()>& work) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    if (capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    const Lock lock(device);
    work();
    return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, const std::function<void()>& work) {
    if (!stream->capture) return now(work);
    stream->capture->nodes.push_back(work);
    return CUDA_SUCCESS;
}

}  // namespace

// cuda.h gives these C linkage, and their versioned names.
CUresult cuInit(unsigned) { return setting("STAND_IN_DEVICES", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int* version) { return answer(version, setting("STAND_IN_VERSION", CUDA_VERSION)); }
CUresult cuGetErrorName(CUresult, const char** name) { return answer(name, "stand-in error"); }
CUresult cuGetErrorString(CUresult, const char** text) { return answer(text, "refused by the stand-in driver"); }

CUresult cuDeviceGetCount(int* count) { return answer(count, setting("STAND_IN_DEVICES", 1)); }
CUresult cuDeviceGet(CUdevice* handle, int ordinal) { return answer(handle, ordinal); }

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
    snprintf(name, size, "stand-in driver, not a GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, setting("STAND_IN_CAPABILITY", 90) / 10);
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, setting("STAND_IN_CAPABILITY", 90) % 10);
        case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return answer(value, 1);
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice) { return answer(handle, &context); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* handle) { return answer(handle, current); }
CUresult cuCtxSetCurrent(CUcontext handle) { return answer(&current, handle); }
CUresult cuCtxSynchronize() { return now([] { counts.synchronisations += 1; }); }

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
    const unsigned fatbin_magic = 0xBA55ED50;
    return memcmp(image, &fatbin_magic, 4) ? CUDA_ERROR_INVALID_IMAGE : answer(handle, &module);
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
    *function = reinterpret_cast<CUfunction>(const_cast<stand_in::Kernel*>(stand_in::find_kernel(name)));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return answer(stream, new CUstream_st{}); }
CUresult cuStreamSynchronize(CUstream) { return cuCtxSynchronize(); }
CUresult cuStreamDestroy(CUstream stream) { return delete stream, CUDA_SUCCESS; }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return now([&] { *total = total_memory(), *free = *total - allocated; });
}

// New memory is all ones, so that a float read before it is written is NaN.
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream) {
    if (size == 0) return CUDA_ERROR_INVALID_VALUE;
    void* memory = nullptr;
    const CUresult result = now([&] {
        if (size > total_memory() - allocated) return;
        if (size >= LAZY_BYTES) {
            memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            stand_in::require(memory != MAP_FAILED, "the host has no address space left");
        } else {
            stand_in::require(posix_memalign(&memory, 256, size) == 0, "the host has no memory left");
            memset(memory, 0xFF, size);
        }
        counts.allocations += 1;
        allocated += allocations[*address = reinterpret_cast<CUdeviceptr>(memory)] = size;
    });
    return result == CUDA_SUCCESS && !memory ? CUDA_ERROR_OUT_OF_MEMORY : result;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
    stand_in::require(current, "memory was freed on a thread that has no context");
    if (capturing) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    const Lock lock(device);
    const auto found = allocations.find(address);
    if (found == allocations.end()) return CUDA_ERROR_INVALID_VALUE;
    if (found->second >= LAZY_BYTES) munmap(host(address), found->second);
    else free(host(address));
    allocated -= found->second;
    allocations.erase(found);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream) {
    return now([&] { memcpy(host(to), from, size), counts.uploaded += size; });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream) {
    return now([&] { memcpy(to, host(from), size), counts.downloaded += size; });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return enqueue(stream, [=] { memcpy(host(to), host(from), size); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    return enqueue(stream, [=] {
        if (size < LAZY_BYTES || value != 0 || madvise(host(to), size, MADV_DONTNEED) != 0) memset(host(to), value, size);
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
    const auto& kernel = *reinterpret_cast<const stand_in::Kernel*>(function);
    const bool grid_fits = grid_x > 0 && grid_x < 1u << 31 && grid_y > 0 && grid_y < 1u << 16 && grid_z == 1;
    const bool block_fits = block_x == kernel.threads && block_y == 1 && block_z == 1 && shared_bytes == 0;
    if (!grid_fits || !block_fits || extra) return CUDA_ERROR_INVALID_VALUE;
    counts.launches += !stream->capture;
    if (is_idle(kernel.name)) return CUDA_SUCCESS;
    // The arguments are copied now, so a graph replays the values that it captured.
    const char* bytes = static_cast<const char*>(parameters[0]);
    return enqueue(stream, [=, &kernel, args = std::vector<char>(bytes, bytes + kernel.args_size)] {
        stand_in::launch(kernel, {grid_x, grid_y}, args.data());
    });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    if (!stream || stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    capturing = true;
    return answer(&stream->capture, new CUgraph_st);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    if (!stream->capture || !capturing) return CUDA_ERROR_ILLEGAL_STATE;
    *graph = stream->capture, capturing = false;
    return answer(&stream->capture, nullptr);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* exec, CUgraph graph, unsigned long long) {
    return answer(exec, new CUgraphExec_st{*graph});
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream) {
    return now([&] {
        for (const auto& node : exec->graph.nodes) node();
        counts.replays += 1;
    });
}

CUresult cuGraphExecDestroy(CUgraphExec exec) { return delete exec, CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
