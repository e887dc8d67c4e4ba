// Runs the examples of docs/c.md, which scripts/test-c cuts into files.

#include <assert.h>
#include <foldsmith.h>
#include <stdio.h>
#include <stdlib.h>

static void my_parallel_for(void *context, size_t count, foldsmith_task task, void *state) {
    (void)context;
    for (size_t i = 0; i < count; i++) task(state, i);
}

static void expressions(void) {
    uint16_t threes[] = {0x4040, 0x4040}, twos[] = {0x4000, 0x4000};
    int64_t len = 2;
    foldsmith_tensor activations = {
        .data = threes, .device_type = FOLDSMITH_DEVICE_CPU, .ndim = 1, .dtype = FOLDSMITH_BF16, .shape = &len};
    foldsmith_tensor weights = activations;
    weights.data = twos;
    foldsmith_kernel *kernel;
#include "example5.inc"
    assert(!status && !foldsmith_run(kernel, (foldsmith_tensor[]){activations, weights}, 2, &activations, 1, NULL));
    assert(threes[0] == twos[0] && threes[1] == twos[1]);
    foldsmith_kernel_free(kernel);
}

static void shards(void) {
    float values[] = {1, 2, 10, 20, 100, 200}, sums[2];
    int64_t shapes[][2] = {{2, 2}, {1, 2}}, axis = 0;
    foldsmith_tensor first_rows = {
        .data = values, .device_type = FOLDSMITH_DEVICE_CPU, .ndim = 2, .dtype = FOLDSMITH_F32, .shape = shapes[0]};
    foldsmith_tensor last_rows = first_rows, y = first_rows;
    last_rows.data = values + 4;
    last_rows.shape = shapes[1];
    y.data = sums;
    y.ndim = 1;
#include "example6.inc"
    assert(sums[0] == 111 && sums[1] == 222);
}

static void ranges(void) {
    float values[] = {1, 2, 3, 4, 5, 6}, gathered[4];
    int64_t lens[] = {6, 4};
    foldsmith_tensor pool = {
        .data = values, .device_type = FOLDSMITH_DEVICE_CPU, .ndim = 1, .dtype = FOLDSMITH_F32, .shape = lens};
    foldsmith_tensor block = pool;
    block.data = gathered;
    block.shape = lens + 1;
#include "example7.inc"
    assert(gathered[0] == 5 && gathered[1] == 6 && gathered[2] == 1 && gathered[3] == 2);
}

static void source(const foldsmith_kernel *kernel) {
#include "example8.inc"
    assert(count == 1);
#include "example9.inc"
}

int main(void) {
#include "example1.inc"
    assert(sums[0] == 6 && sums[1] == 60);
#include "example2.inc"
    assert(!foldsmith_compile_reduce(FOLDSMITH_OP_MAX, &x, &y, 1, &axis, 1, options, &kernel));
#include "example3.inc"
    assert(sums[0] == 3 && sums[1] == 30);

    foldsmith_crew *crew;
    size_t n = 1, i = 0;
    values[0] = 7;
#include "example4.inc"
    assert(sums[0] == 7 && sums[1] == 30);
    foldsmith_crew_free(crew);
    free(resources.scratch);
    source(kernel);
    foldsmith_kernel_free(kernel);

    expressions();
    shards();
    ranges();
    puts("The manual's examples run.");
}
