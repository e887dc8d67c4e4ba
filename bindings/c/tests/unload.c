// A host may close the library while the pool's threads, which never end, still need its code. Needs two CPUs.

#include <assert.h>
#include <dlfcn.h>
#include <foldsmith.h>

enum { LENGTH = 1 << 22 };

int main(int count, char **arguments) {
    assert(count == 2);
    void *library = dlopen(arguments[1], RTLD_NOW);
    assert(library);
    __typeof__(foldsmith_compile_reduce) *compile;
    __typeof__(foldsmith_run) *run;
    *(void **)&compile = dlsym(library, "foldsmith_compile_reduce");
    *(void **)&run = dlsym(library, "foldsmith_run");

    static float values[LENGTH], sum;
    int64_t length = LENGTH, axis = 0;
    const foldsmith_tensor x = {values, FOLDSMITH_DEVICE_CPU, 0, 1, FOLDSMITH_F32, &length, NULL, 0};
    const foldsmith_tensor y = {&sum, FOLDSMITH_DEVICE_CPU, 0, 0, FOLDSMITH_F32, NULL, NULL, 0};
    foldsmith_kernel *kernel;
    values[LENGTH - 1] = 7;
    assert(compile(FOLDSMITH_OP_SUM, &x, &y, 1, &axis, 1, NULL, &kernel) == FOLDSMITH_OK);
    assert(run(kernel, &x, 1, &y, 1, NULL) == FOLDSMITH_OK && sum == 7);

    assert(dlclose(library) == 0);
    assert(dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD));
    return 0;
}
