// Runs every kind of kernel on a CUDA stream, and compares its bits with the CPU's. It needs a driver, and no toolkit:
//
//   cc cuda.c $(pkg-config --cflags --libs foldsmith) -ldl && ./a.out

#include <dlfcn.h>
#include <foldsmith.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DRIVER_FUNCTIONS(X)                                                                                            \
    X(cuInit, unsigned)                                                                                                \
    X(cuDeviceGet, int *, int)                                                                                         \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                                          \
    X(cuCtxCreate_v2, void **, unsigned, int)                                                                          \
    X(cuCtxSetCurrent, void *)                                                                                         \
    X(cuCtxSynchronize, void)                                                                                          \
    X(cuMemAlloc_v2, uint64_t *, size_t)                                                                               \
    X(cuMemcpyHtoD_v2, uint64_t, const void *, size_t)                                                                 \
    X(cuMemcpyDtoH_v2, void *, uint64_t, size_t)                                                                       \
    X(cuStreamCreate, void **, unsigned)                                                                               \
    X(cuStreamSynchronize, void *)                                                                                     \
    X(cuStreamBeginCapture_v2, void *, int)                                                                            \
    X(cuStreamEndCapture, void *, void **)                                                                             \
    X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                                                \
    X(cuGraphLaunch, void *, void *)
#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
DRIVER_FUNCTIONS(DECLARE)

#define REQUIRE(holds) require(holds, #holds, __LINE__)
#define OK(call) require((call) == 0, #call, __LINE__)

enum { NON_BLOCKING = 1, MOST_TENSORS = 8, ROWS = 300, COLUMNS = 5000, ENTRIES = 40000 };

static void *stream;
static const foldsmith_option no_options[] = {{FOLDSMITH_OPTION_END, 0}};
static int wrong_results;

static void require(bool holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s failed. foldsmith's last error: %s\n", line, what, foldsmith_last_error());
        exit(EXIT_FAILURE);
    }
}

static size_t bytes_of(const foldsmith_tensor *tensor) {
    size_t bytes = (tensor->dtype >> 8 & 0xff) / 8;
    for (int axis = 0; axis < tensor->ndim; axis++) bytes *= tensor->shape[axis];
    return bytes;
}

// Random floats, or zeros of another type.
static foldsmith_tensor filled(foldsmith_dtype dtype, int32_t ndim, const int64_t *shape) {
    foldsmith_tensor tensor = {.device_type = FOLDSMITH_DEVICE_CPU, .ndim = ndim, .dtype = dtype, .shape = shape};
    REQUIRE((tensor.data = calloc(bytes_of(&tensor), 1)) != NULL);
    for (size_t i = 0; dtype == FOLDSMITH_F32 && i < bytes_of(&tensor) / sizeof(float); i++) {
        ((float *)tensor.data)[i] = (float)rand() / (float)RAND_MAX - 0.4f;
    }
    return tensor;
}

static foldsmith_tensor uploaded(foldsmith_tensor tensor) {
    uint64_t address;
    OK(cuMemAlloc_v2(&address, bytes_of(&tensor)));
    OK(cuMemcpyHtoD_v2(address, tensor.data, bytes_of(&tensor)));
    OK(cuCtxSynchronize());
    tensor.data = (void *)(uintptr_t)address;
    tensor.device_type = FOLDSMITH_DEVICE_CUDA;
    return tensor;
}

static bool device_holds(const foldsmith_tensor *device, const void *expected) {
    void *copy = malloc(bytes_of(device));
    OK(cuStreamSynchronize(stream));
    OK(cuMemcpyDtoH_v2(copy, (uintptr_t)device->data, bytes_of(device)));
    bool is_same = memcmp(copy, expected, bytes_of(device)) == 0;
    free(copy);
    return is_same;
}

typedef struct {
    foldsmith_kernel *kernel;
    foldsmith_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
    size_t input_count, output_count;
} call;

// The same tensors on the device, but for the scalars.
static call on_device(call host) {
    for (size_t i = 0; i < host.input_count; i++) {
        if (host.inputs[i].ndim > 0) host.inputs[i] = uploaded(host.inputs[i]);
    }
    for (size_t i = 0; i < host.output_count; i++) host.outputs[i] = uploaded(host.outputs[i]);
    return host;
}

static void put_first(call *call, foldsmith_tensor input) {
    memmove(call->inputs + 1, call->inputs, call->input_count++ * sizeof input);
    call->inputs[0] = input;
}

static foldsmith_status run(const call *call, const foldsmith_resources *resources) {
    return foldsmith_run(call->kernel, call->inputs, call->input_count, call->outputs, call->output_count, resources);
}

// A captured call runs only when its graph does, which shows that all its work is on the stream.
static void compare(const char *name, const call *host, const call *device, bool is_captured) {
    foldsmith_target target;
    OK(foldsmith_kernel_target(device->kernel, &target));
    REQUIRE(target == FOLDSMITH_TARGET_CUDA);
    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    resources.stream = stream;
    if (is_captured) {
        uint64_t scratch;
        void *graph, *executable;
        OK(foldsmith_kernel_scratch_bytes(device->kernel, &resources.scratch_bytes));
        OK(cuMemAlloc_v2(&scratch, resources.scratch_bytes + 1));
        resources.scratch = (void *)(uintptr_t)(scratch + 1);
        OK(cuStreamBeginCapture_v2(stream, 0));
        OK(run(device, &resources));
        OK(cuStreamEndCapture(stream, &graph));
        REQUIRE(device_holds(&device->outputs[0], host->outputs[0].data));
        OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
        OK(cuGraphLaunch(executable, stream));
    } else {
        OK(run(device, &resources));
    }
    OK(run(host, NULL));
    bool is_same = true;
    for (size_t i = 0; i < host->output_count; i++) is_same &= device_holds(&device->outputs[i], host->outputs[i].data);
    printf("%s %s\n", is_same ? "ok   " : "WRONG", name);
    wrong_results += !is_same;
}

static void reduction(const char *name, const foldsmith_option *options, bool is_captured) {
    int64_t shape[] = {COLUMNS, ROWS}, axis = 0;
    call host = {.inputs = {filled(FOLDSMITH_F32, 2, shape)},
                 .outputs = {filled(FOLDSMITH_F32, 1, shape + 1), filled(FOLDSMITH_F32, 1, shape + 1)},
                 .input_count = 1,
                 .output_count = 2};
    call device = on_device(host), *both[] = {&host, &device};
    for (int i = 0; i < 2; i++) {
        call *c = both[i];
        OK(foldsmith_compile_reduce(FOLDSMITH_OP_MEAN_VAR, c->inputs, c->outputs, 2, &axis, 1, options, &c->kernel));
    }
    if (options[0].key == FOLDSMITH_OPTION_DYNAMIC_AXES) shape[0] = 1234;
    compare(name, &host, &device, is_captured);

    host.kernel = device.kernel;
    REQUIRE(run(&host, NULL) == FOLDSMITH_ERROR_BUFFER);
}

static void layers(void) {
    const int64_t shape[] = {ROWS, COLUMNS}, axis = 1;
    call host = {.inputs = {filled(FOLDSMITH_F32, 2, shape), filled(FOLDSMITH_F32, 0, NULL)},
                 .outputs = {filled(FOLDSMITH_F32, 2, shape), filled(FOLDSMITH_F32, 2, shape)},
                 .input_count = 2,
                 .output_count = 2};
    call device = on_device(host), *both[] = {&host, &device};
    for (int i = 0; i < 2; i++) {
        foldsmith_graph *graph;
        OK(foldsmith_graph_new(&graph));
        foldsmith_expr x = foldsmith_expr_input(graph, both[i]->inputs);
        foldsmith_expr scale = foldsmith_expr_scalar(graph, FOLDSMITH_F32), none = FOLDSMITH_NONE;
        foldsmith_expr logits = foldsmith_expr_apply(graph, FOLDSMITH_FN_MUL, x, scale, none);
        foldsmith_expr epsilon = foldsmith_expr_float(graph, 1e-5);
        foldsmith_expr normed = foldsmith_expr_norm(graph, FOLDSMITH_NORM_LAYER, x, epsilon, none, none, NULL, NULL);
        foldsmith_graph_write(graph, foldsmith_expr_softmax(graph, logits, none, 0), &both[i]->outputs[0]);
        foldsmith_graph_write(graph, normed, &both[i]->outputs[1]);
        OK(foldsmith_compile_fused(graph, &axis, 1, NULL, &both[i]->kernel));
        foldsmith_graph_free(graph);
    }
    compare("softmax and a layer norm, in a graph", &host, &device, true);
}

static void product(void) {
    const int64_t a[] = {7, COLUMNS}, b[] = {COLUMNS, ROWS}, result[] = {7, ROWS};
    call host = {.inputs = {filled(FOLDSMITH_F32, 2, a), filled(FOLDSMITH_F32, 2, b)},
                 .outputs = {filled(FOLDSMITH_F32, 2, result)},
                 .input_count = 2,
                 .output_count = 1};
    call device = on_device(host), *both[] = {&host, &device};
    for (int i = 0; i < 2; i++) {
        foldsmith_graph *graph;
        OK(foldsmith_graph_new(&graph));
        foldsmith_expr left = foldsmith_expr_input(graph, &both[i]->inputs[0]);
        foldsmith_expr dot = foldsmith_expr_dot(graph, left, foldsmith_expr_input(graph, &both[i]->inputs[1]));
        foldsmith_graph_result(graph, &dot, 1, both[i]->outputs);
        OK(foldsmith_compile_matmul(graph, NULL, &both[i]->kernel));
        foldsmith_graph_free(graph);
    }
    compare("a matrix product", &host, &device, false);
}

static void attention(void) {
    const int64_t queries[] = {2, 4, 5, 64}, keys[] = {2, 2, ROWS, 64};
    call host = {.inputs = {filled(FOLDSMITH_F32, 4, queries), filled(FOLDSMITH_F32, 4, keys),
                            filled(FOLDSMITH_F32, 4, keys), filled(FOLDSMITH_F64, 0, NULL)},
                 .outputs = {filled(FOLDSMITH_F32, 4, queries)},
                 .input_count = 4,
                 .output_count = 1};
    *(double *)host.inputs[3].data = 0.125;
    call device = on_device(host), *both[] = {&host, &device};
    for (int i = 0; i < 2; i++) {
        call *c = both[i];
        OK(foldsmith_compile_attention(c->inputs, c->inputs + 1, c->inputs + 2, NULL, c->outputs, NULL, &c->kernel));
    }
    compare("attention, in a graph", &host, &device, true);
}

static void top_k(void) {
    const int64_t shape[] = {ROWS, COLUMNS}, best[] = {ROWS, 50};
    call host = {.inputs = {filled(FOLDSMITH_F32, 2, shape)},
                 .outputs = {filled(FOLDSMITH_F32, 2, best), filled(FOLDSMITH_I64, 2, best)},
                 .input_count = 1,
                 .output_count = 2};
    call device = on_device(host);
    OK(foldsmith_compile_topk(host.inputs, 50, 1, host.outputs, host.outputs + 1, NULL, &host.kernel));
    OK(foldsmith_compile_topk(device.inputs, 50, 1, device.outputs, device.outputs + 1, NULL, &device.kernel));
    compare("top-k", &host, &device, false);
}

static void reducer_2d(void) {
    const int64_t shape[] = {5, 30, 100};
    const foldsmith_option options[] = {{FOLDSMITH_OPTION_ACCUMULATE, 1}, {FOLDSMITH_OPTION_END, 0}};
    call host = {.inputs = {filled(FOLDSMITH_F32, 3, shape)},
                 .outputs = {filled(FOLDSMITH_F32, 2, shape + 1)},
                 .input_count = 1,
                 .output_count = 1};
    call device = on_device(host);
    OK(foldsmith_compile_reduce2d(FOLDSMITH_OP_SUM, host.inputs, host.outputs, options, &host.kernel));
    OK(foldsmith_compile_reduce2d(FOLDSMITH_OP_SUM, device.inputs, device.outputs, options, &device.kernel));
    compare("a 2D reducer", &host, &device, false);
}

static void ranges(const char *name, bool accumulates, bool is_captured) {
    const int64_t lens[] = {COLUMNS, ROWS, ENTRIES};
    const size_t source_lengths[] = {COLUMNS, ROWS};
    // Two that are adjacent, an unaligned one, and gaps.
    const foldsmith_range_request requests[] = {{0, 0, 64, 1000}, {0, 1000, 1064, 4000}, {1, 3, 9001, ROWS - 3}};
    const foldsmith_option options[] = {{FOLDSMITH_OPTION_ACCUMULATE, accumulates}, {FOLDSMITH_OPTION_END, 0}};
    foldsmith_ranges *checked;
    OK(foldsmith_ranges_new(source_lengths, 2, ENTRIES, requests, 3, &checked));

    size_t bytes;
    OK(foldsmith_ranges_table(checked, NULL, 0, &bytes));
    const int64_t table_len = (int64_t)bytes;
    foldsmith_tensor table = filled(FOLDSMITH_U8, 1, &table_len);
    OK(foldsmith_ranges_table(checked, table.data, bytes, &bytes));

    call host = {.inputs = {filled(FOLDSMITH_F32, 1, lens), filled(FOLDSMITH_F32, 1, lens + 1)},
                 .outputs = {filled(FOLDSMITH_F32, 1, lens + 2)},
                 .input_count = 2,
                 .output_count = 1};
    call device = on_device(host);
    OK(foldsmith_compile_copy_ranges(checked, host.inputs, 2, host.outputs, options, &host.kernel));
    OK(foldsmith_compile_copy_ranges(checked, device.inputs, 2, device.outputs, options, &device.kernel));
    foldsmith_ranges_free(checked);
    put_first(&device, uploaded(table));
    compare(name, &host, &device, is_captured);
}

static void segments(void) {
    const int64_t rows = ROWS, starts = ROWS + 1, columns = COLUMNS, entries = ENTRIES;
    foldsmith_tensor offsets = filled(FOLDSMITH_I32, 1, &starts), indices = filled(FOLDSMITH_I32, 1, &entries);
    // Short rows, and a last one of many blocks.
    for (int row = 1; row <= ROWS; row++) ((int32_t *)offsets.data)[row] = row < ROWS ? row * row / 7 : ENTRIES;
    for (int entry = 0; entry < ENTRIES; entry++) ((int32_t *)indices.data)[entry] = rand() % COLUMNS;
    foldsmith_segments *pattern, *device_pattern;
    OK(foldsmith_segments_new(&offsets, &indices, COLUMNS, NULL, &pattern));

    size_t bytes;
    OK(foldsmith_segments_table(pattern, NULL, 0, &bytes));
    const int64_t table_len = (int64_t)bytes;
    foldsmith_tensor table = filled(FOLDSMITH_U8, 1, &table_len);
    OK(foldsmith_segments_table(pattern, table.data, bytes, &bytes));

    call host = {.inputs = {filled(FOLDSMITH_F32, 1, &entries), filled(FOLDSMITH_F32, 1, &columns),
                            filled(FOLDSMITH_F32, 0, NULL), filled(FOLDSMITH_F32, 0, NULL)},
                 .outputs = {filled(FOLDSMITH_F32, 1, &rows)},
                 .input_count = 4,
                 .output_count = 1};
    call device = on_device(host);
    OK(foldsmith_compile_spmv(pattern, host.inputs, host.inputs + 1, host.outputs, NULL, &host.kernel));
    OK(foldsmith_compile_spmv(pattern, device.inputs, device.inputs + 1, device.outputs, NULL, &device.kernel));
    put_first(&device, uploaded(table));
    compare("a sparse product from a table", &host, &device, false);

    host = (call){.inputs = {host.inputs[1]}, .outputs = {host.outputs[0]}, .input_count = 1, .output_count = 1};
    device = on_device(host);
    foldsmith_tensor device_offsets = uploaded(offsets), device_indices = uploaded(indices);
    OK(foldsmith_segments_new(&device_offsets, &device_indices, COLUMNS, NULL, &device_pattern));
    const foldsmith_op op = FOLDSMITH_OP_SUM;
    OK(foldsmith_compile_segment_reduce(op, pattern, host.inputs, host.outputs, 1, NULL, &host.kernel));
    OK(foldsmith_compile_segment_reduce(op, device_pattern, device.inputs, device.outputs, 1, NULL, &device.kernel));
    put_first(&device, device_indices);
    put_first(&device, device_offsets);
    device.outputs[device.output_count++] = uploaded(filled(FOLDSMITH_U32, 0, NULL));
    compare("bags whose offsets are on the device", &host, &device, false);
    wrong_results += !device_holds(&device.outputs[1], &(uint32_t){UINT32_MAX});

    ((int32_t *)indices.data)[ENTRIES - 1] = COLUMNS;
    device.inputs[1] = uploaded(indices);
    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    resources.stream = stream;
    OK(run(&device, &resources));
    bool is_named = device_holds(&device.outputs[1], &(uint32_t){ROWS - 1});
    printf("%s a bad row is named\n", is_named ? "ok   " : "WRONG");
    wrong_results += !is_named;
}

static void sums_by_key(void) {
    const int64_t entries = ENTRIES, rows = ROWS;
    foldsmith_tensor index = filled(FOLDSMITH_I32, 1, &entries);
    for (int entry = 0; entry < ENTRIES; entry++) ((int32_t *)index.data)[entry] = rand() % ROWS;
    call host = {.inputs = {filled(FOLDSMITH_F32, 1, &entries)},
                 .outputs = {filled(FOLDSMITH_F32, 1, &rows)},
                 .input_count = 1,
                 .output_count = 1};
    call device = on_device(host), *both[] = {&host, &device};
    const foldsmith_tensor indices[] = {index, uploaded(index)};
    for (int i = 0; i < 2; i++) {
        call *c = both[i];
        foldsmith_segments *groups;
        OK(foldsmith_segments_grouping(&indices[i], ROWS, &groups));
        OK(foldsmith_compile_segment_reduce(FOLDSMITH_OP_SUM, groups, c->inputs, c->outputs, 1, NULL, &c->kernel));
        foldsmith_segments_free(groups);
    }
    put_first(&device, indices[1]);
    device.outputs[device.output_count++] = uploaded(filled(FOLDSMITH_U32, 0, NULL));
    compare("sums by an index on the device, in a graph", &host, &device, true);
    wrong_results += !device_holds(&device.outputs[1], &(uint32_t){UINT32_MAX});
}

// The first rows are reduced on the host and the others on the device, and the state finishes into device memory.
static void shards(void) {
    const int64_t shape[] = {COLUMNS, ROWS}, axis = 0, cut = 1234;
    const int64_t first_shape[] = {cut, ROWS}, last_shape[] = {COLUMNS - cut, ROWS};
    const foldsmith_op op = FOLDSMITH_OP_VAR;
    foldsmith_tensor whole = filled(FOLDSMITH_F32, 2, shape), expected = filled(FOLDSMITH_F32, 1, shape + 1);
    foldsmith_tensor first = whole, last = uploaded(whole), result = uploaded(expected);
    first.shape = first_shape;
    last.shape = last_shape;
    last.byte_offset = cut * ROWS * sizeof(float);
    foldsmith_kernel *kernel;
    OK(foldsmith_compile_reduce(op, &whole, &expected, 1, &axis, 1, NULL, &kernel));
    OK(foldsmith_run(kernel, &whole, 1, &expected, 1, NULL));

    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    resources.stream = stream;
    foldsmith_shard_state *state, *later;
    OK(foldsmith_shard_reduce(op, &first, 0, &axis, 1, 0, NULL, NULL, &state));
    OK(foldsmith_shard_reduce(op, &last, 0, &axis, 1, cut, NULL, &resources, &later));
    OK(foldsmith_shard_merge(state, later));
    OK(foldsmith_shard_finish(state, &result, 1, NULL, &resources));
    bool is_same = device_holds(&result, expected.data);
    printf("%s shards on the host and on the device\n", is_same ? "ok   " : "WRONG");
    wrong_results += !is_same;
}

static void many(void) {
    enum { COUNT = 3 };
    const int64_t lens[COUNT] = {576, ROWS * COLUMNS, 1}, count = COUNT;
    foldsmith_tensor on_host[COUNT], on_cuda[COUNT];
    for (int i = 0; i < COUNT; i++) {
        on_host[i] = filled(FOLDSMITH_F32, 1, &lens[i]);
        on_cuda[i] = uploaded(on_host[i]);
    }
    foldsmith_tensor expected = filled(FOLDSMITH_F32, 1, &count), result = uploaded(expected);
    OK(foldsmith_reduce_many(FOLDSMITH_OP_L2, on_host, COUNT, &expected, 1, NULL, NULL));

    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    resources.stream = stream;
    uint64_t scratch;
    OK(foldsmith_reduce_many_scratch_bytes(FOLDSMITH_OP_L2, on_cuda, COUNT, &result, 1, NULL, &resources.scratch_bytes));
    OK(cuMemAlloc_v2(&scratch, resources.scratch_bytes));
    resources.scratch = (void *)(uintptr_t)scratch;
    OK(foldsmith_reduce_many(FOLDSMITH_OP_L2, on_cuda, COUNT, &result, 1, NULL, &resources));
    bool is_same = device_holds(&result, expected.data);

    foldsmith_graph *graph;
    OK(foldsmith_graph_new(&graph));
    foldsmith_expr x = foldsmith_expr_input(graph, on_host), none = FOLDSMITH_NONE;
    foldsmith_expr exponentials = foldsmith_expr_apply(graph, FOLDSMITH_FN_EXP, x, none, none);
    foldsmith_expr sum = foldsmith_expr_reduce(graph, FOLDSMITH_OP_SUM, exponentials, 0);
    foldsmith_graph_result(graph, &sum, 1, &expected);
    OK(foldsmith_reduce_many_fused(graph, on_host, COUNT, &expected, 1, NULL, NULL));
    OK(foldsmith_reduce_many_fused_scratch_bytes(graph, on_cuda, COUNT, &result, 1, NULL, &resources.scratch_bytes));
    OK(cuMemAlloc_v2(&scratch, resources.scratch_bytes));
    resources.scratch = (void *)(uintptr_t)scratch;
    OK(foldsmith_reduce_many_fused(graph, on_cuda, COUNT, &result, 1, NULL, &resources));
    foldsmith_graph_free(graph);
    is_same &= device_holds(&result, expected.data);
    printf("%s many tensors, plain and fused\n", is_same ? "ok   " : "WRONG");
    wrong_results += !is_same;
}

int main(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
    REQUIRE(driver != NULL);
#define LOAD(name, ...) REQUIRE((*(void **)&name = dlsym(driver, #name)) != NULL);
    DRIVER_FUNCTIONS(LOAD)
    int device;
    OK(cuInit(0));
    OK(cuDeviceGet(&device, 0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, NON_BLOCKING));

    const foldsmith_option dynamic[] = {{FOLDSMITH_OPTION_DYNAMIC_AXES, 1}, {FOLDSMITH_OPTION_END, 0}};
    reduction("a reduction", no_options, false);
    reduction("a dynamic reduction, in a graph", dynamic, true);
    layers();
    product();
    attention();
    top_k();
    reducer_2d();
    ranges("a copy of ranges", false, false);
    ranges("a sum of ranges, in a graph", true, true);
    segments();
    sums_by_key();
    shards();
    many();

    const foldsmith_option current[] = {{FOLDSMITH_OPTION_CURRENT_CONTEXT, 1}, {FOLDSMITH_OPTION_END, 0}};
    OK(cuCtxCreate_v2(&context, 0, device));
    stream = NULL;
    reduction("a reduction on the default stream of the host's own context", current, false);
    printf("%d wrong\n", wrong_results);
    return wrong_results == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
