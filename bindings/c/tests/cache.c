// The caches' figures, which only a process of its own can count exactly.

#include <assert.h>
#include <foldsmith.h>

static uint64_t figure(foldsmith_cache_key key) {
    uint64_t value;
    assert(foldsmith_cache_get(key, &value) == FOLDSMITH_OK);
    return value;
}

int main(void) {
    static float ones[200][600], sums[200];
    int64_t shape[] = {0, 600}, axis = 1;
    const foldsmith_tensor x = {ones, FOLDSMITH_DEVICE_CPU, 0, 2, FOLDSMITH_F32, shape, NULL, 0};
    const foldsmith_tensor y = {sums, FOLDSMITH_DEVICE_CPU, 0, 1, FOLDSMITH_F32, shape, NULL, 0};
    const foldsmith_option options[] = {{FOLDSMITH_OPTION_THREADS, 1}, {FOLDSMITH_OPTION_END, 0}};
    foldsmith_kernel *kernel = NULL;
    for (int round = 0; round < 30; round++) {
        shape[0] = 100 + round % 10;
        foldsmith_kernel_free(kernel);
        assert(foldsmith_compile_reduce(FOLDSMITH_OP_SUM, &x, &y, 1, &axis, 1, options, &kernel) == FOLDSMITH_OK);
    }
    const uint64_t code = figure(FOLDSMITH_CACHE_CODE);
    assert(figure(FOLDSMITH_CACHE_CAPACITY) == 1024 && figure(FOLDSMITH_CACHE_PROBLEMS) == 10);
    assert(figure(FOLDSMITH_CACHE_HITS) == 20 && code > 0 && code < 10);

    assert(foldsmith_cache_set_capacity(0) == FOLDSMITH_OK);
    assert(figure(FOLDSMITH_CACHE_CAPACITY) + figure(FOLDSMITH_CACHE_PROBLEMS) + figure(FOLDSMITH_CACHE_CODE) == 0);
    assert(figure(FOLDSMITH_CACHE_MISSES) == 10 && figure(FOLDSMITH_CACHE_COMPILES) == code);
    assert(figure(FOLDSMITH_CACHE_EVICTIONS) == 10 + code);

    for (int column = 0; column < 600; column++) ones[108][column] = 1;
    assert(foldsmith_run(kernel, &x, 1, &y, 1, NULL) == FOLDSMITH_OK && sums[108] == 600);
    foldsmith_kernel_free(kernel);

    uint64_t value;
    assert(foldsmith_cache_get(0, &value) == FOLDSMITH_ERROR_ARGUMENT);
    assert(foldsmith_cache_get(FOLDSMITH_CACHE_HITS, NULL) == FOLDSMITH_ERROR_ARGUMENT);
    return 0;
}
