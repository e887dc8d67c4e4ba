// A reduction over a batch that changes, an RMS norm in place, and a sparse product.
//
//   cc tour.c $(pkg-config --cflags --libs foldsmith)

#include <foldsmith.h>
#include <stdio.h>
#include <stdlib.h>

static void check(foldsmith_status status) {
    if (status != FOLDSMITH_OK) {
        fprintf(stderr, "foldsmith: %s\n", foldsmith_last_error());
        exit(EXIT_FAILURE);
    }
}

static void show(const char *name, const float *values, const float *expected, int count) {
    printf("%s:", name);
    for (int i = 0; i < count; i++) {
        printf(" %g", values[i]);
        if (values[i] != expected[i]) {
            printf(", but it should be %g\n", expected[i]);
            exit(EXIT_FAILURE);
        }
    }
    printf("\n");
}

static foldsmith_tensor tensor(void *data, foldsmith_dtype dtype, int32_t ndim, const int64_t *shape) {
    return (foldsmith_tensor){
        .data = data, .device_type = FOLDSMITH_DEVICE_CPU, .ndim = ndim, .dtype = dtype, .shape = shape};
}

static void row_sums(void) {
    float values[] = {1, 2, 3, 10, 20, 30}, sums[2];
    int64_t shape[] = {1024, 3}, axis = 1;
    foldsmith_tensor x = tensor(values, FOLDSMITH_F32, 2, shape), y = tensor(sums, FOLDSMITH_F32, 1, shape);
    foldsmith_option options[] = {{FOLDSMITH_OPTION_DYNAMIC_AXES, 1 << 0}, {FOLDSMITH_OPTION_END, 0}};
    foldsmith_kernel *kernel;
    check(foldsmith_compile_reduce(FOLDSMITH_OP_SUM, &x, &y, 1, &axis, 1, options, &kernel));

    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    check(foldsmith_kernel_scratch_bytes(kernel, &resources.scratch_bytes));
    resources.scratch = malloc(resources.scratch_bytes);

    shape[0] = 2; // this call's batch
    check(foldsmith_run(kernel, &x, 1, &y, 1, &resources));
    show("row sums", sums, (float[]){6, 60}, 2);
    free(resources.scratch);
    foldsmith_kernel_free(kernel);
}

static void rms_norm(void) {
    float values[] = {2, -2, 4, 4}, weights[] = {1, 10};
    const int64_t shape[] = {2, 2}, axis = -1;
    foldsmith_tensor inputs[] = {tensor(values, FOLDSMITH_F32, 2, shape), tensor(weights, FOLDSMITH_F32, 1, shape + 1)};

    foldsmith_graph *graph;
    check(foldsmith_graph_new(&graph));
    foldsmith_expr x = foldsmith_expr_input(graph, &inputs[0]);
    foldsmith_expr weight = foldsmith_expr_input(graph, &inputs[1]);
    foldsmith_expr epsilon = foldsmith_expr_float(graph, 1e-12);
    foldsmith_expr y = foldsmith_expr_norm(graph, FOLDSMITH_NORM_RMS, x, epsilon, weight, FOLDSMITH_NONE, NULL, NULL);
    foldsmith_graph_write(graph, y, &inputs[0]);
    foldsmith_kernel *kernel;
    check(foldsmith_compile_fused(graph, &axis, 1, NULL, &kernel)); // reports any mistake above
    foldsmith_graph_free(graph);

    check(foldsmith_run(kernel, inputs, 2, &inputs[0], 1, NULL));
    show("RMS norm", values, (float[]){1, -10, 1, 10}, 4);
    foldsmith_kernel_free(kernel);
}

static void sparse_product(void) {
    // [[1, 0, 2], [0, 3, 0]]
    int32_t starts[] = {0, 2, 3}, columns[] = {0, 2, 1};
    float entries[] = {1, 2, 3}, vector[] = {1, 10, 100}, product[2];
    const int64_t two = 2, three = 3;
    foldsmith_tensor offsets = tensor(starts, FOLDSMITH_I32, 1, &three);
    foldsmith_tensor indices = tensor(columns, FOLDSMITH_I32, 1, &three);
    foldsmith_tensor inputs[] = {tensor(entries, FOLDSMITH_F32, 1, &three), tensor(vector, FOLDSMITH_F32, 1, &three)};
    foldsmith_tensor y = tensor(product, FOLDSMITH_F32, 1, &two);

    foldsmith_segments *pattern;
    foldsmith_kernel *kernel;
    check(foldsmith_segments_new(&offsets, &indices, 3, NULL, &pattern));
    check(foldsmith_compile_spmv(pattern, &inputs[0], &inputs[1], &y, NULL, &kernel));
    foldsmith_segments_free(pattern);

    check(foldsmith_run(kernel, inputs, 2, &y, 1, NULL));
    show("sparse product", product, (float[]){201, 30}, 2);
    foldsmith_kernel_free(kernel);
}

int main(void) {
    printf("foldsmith %s\n", foldsmith_version());
    row_sums();
    rms_norm();
    sparse_product();
    return EXIT_SUCCESS;
}
