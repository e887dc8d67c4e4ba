// A stand-in for NVIDIA's driver. It runs nothing, but aborts on calls that the real one forbids or that would harm its
// host. `cuda_driver.rs` steers and watches it through `fake`.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NOT_READY = 600, NOT_SUPPORTED = 801, RELAXED = 2 };
enum { MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, HAS_POOLS = 115 };

struct {
    _Atomic int captured_stream; // 0 for none
    _Atomic int lacks_pools, launch_status, holds_loads;
    _Atomic int launched, finished; // launches finish in order, when the test says so
    _Atomic int held_loads, libraries, events, allocations;
} fake;

typedef struct {
    int last_launch, is_in_graph;
} Library;

static _Thread_local int capture_mode;

static void require(int condition, const char *otherwise) {
    if (condition) return;
    fprintf(stderr, "fake driver: %s\n", otherwise);
    abort();
}

static int is_captured(intptr_t stream) { return stream && stream == fake.captured_stream; }
static void spare_captures(void) { require(!fake.captured_stream || capture_mode == RELAXED, "a capture was spoilt"); }

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(cuInit) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxPushCurrent_v2) SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuKernelSetAttribute) SUCCEEDS(cuStreamDestroy_v2) SUCCEEDS(cuMemcpyHtoDAsync_v2) SUCCEEDS(cuMemcpyDtoHAsync_v2)

#define WRITES(name, type, value) int name(type *result) { return *result = value, 0; }
WRITES(cuDriverGetVersion, int, 13000) WRITES(cuDeviceGetCount, int, 1) WRITES(cuDeviceGet, int, 0)
WRITES(cuCtxGetDevice, int, 0) WRITES(cuDevicePrimaryCtxRetain, intptr_t, 1) WRITES(cuCtxGetCurrent, intptr_t, 1)
WRITES(cuStreamCreate, intptr_t, 99) WRITES(cuKernelGetFunction, intptr_t, 1)

int cuGetErrorName(int status, const char **text) { return *text = "CUDA_ERROR_NEW", status != 913; }
int cuGetErrorString(int status, const char **text) { return *text = "something new", status != 913; }
int cuCtxGetId(void *context, uint64_t *id) { return *id = 1, 0; }
int cuStreamGetId(intptr_t stream, uint64_t *id) { return *id = stream, 0; }
int cuStreamIsCapturing(intptr_t stream, int *status) { return *status = is_captured(stream), 0; }
int cuStreamSynchronize(intptr_t stream) { return spare_captures(), fake.finished = fake.launched, 0; }

int cuDeviceGetAttribute(int *value, int which) {
    if (which == MULTIPROCESSORS) return *value = 132, 0;
    require(which == CAPABILITY_MAJOR || which == CAPABILITY_MINOR || which == HAS_POOLS, "an unknown attribute");
    *value = which == CAPABILITY_MAJOR ? 9 : which == HAS_POOLS && !fake.lacks_pools;
    return 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    const int old = capture_mode;
    return capture_mode = *mode, *mode = old, 0;
}

int cuEventCreate(int **event) { return *event = calloc(1, sizeof **event), fake.events++, 0; }
int cuEventQuery(int *event) { return spare_captures(), *event <= fake.finished ? 0 : NOT_READY; }
int cuEventDestroy_v2(int *event) { return free(event), fake.events--, 0; }

int cuEventRecord(int *event, intptr_t stream) {
    require(!is_captured(stream), "an event was recorded in a capture");
    return *event = fake.launched, 0;
}

int cuMemAlloc_v2(uint64_t *address) { return spare_captures(), *address = 1ull << 40, fake.allocations++, 0; }
int cuMemFreeAsync() { return fake.lacks_pools ? NOT_SUPPORTED : (fake.allocations--, 0); }

int cuMemAllocAsync(uint64_t *address) {
    return fake.lacks_pools ? NOT_SUPPORTED : (*address = 1ull << 40, fake.allocations++, 0);
}

int cuMemFree_v2() {
    require(fake.finished == fake.launched, "memory was freed under queued work");
    return spare_captures(), fake.allocations--, 0;
}

int cuLibraryLoadData(Library **library) {
    fake.held_loads++;
    while (fake.holds_loads) usleep(1000);
    fake.held_loads--;
    return *library = calloc(1, sizeof **library), fake.libraries++, 0;
}

int cuLibraryGetKernel(Library **kernel, Library *library) { return *kernel = library, 0; }

int cuLibraryUnload(Library *library) {
    require(!library->is_in_graph, "a graph's kernel was unloaded");
    require(library->last_launch <= fake.finished, "a kernel was unloaded under its queued launch");
    return spare_captures(), free(library), fake.libraries--, 0;
}

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    intptr_t stream;
} LaunchConfig;

int cuLaunchKernelEx(const LaunchConfig *config, Library *kernel) {
    require(capture_mode != RELAXED || config->stream == 99, "the host's capture mode was not restored");
    if (is_captured(config->stream)) kernel->is_in_graph = 1;
    else kernel->last_launch = ++fake.launched;
    return fake.launch_status;
}
