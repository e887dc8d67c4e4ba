// Checks foldsmith_tensor against DLPack's own header, as C and as C++. With DLPACK_FIRST, that is included first.

#ifdef DLPACK_FIRST
#include <dlpack/dlpack.h>
#endif
#include <foldsmith.h>

#include <assert.h>
#include <dlpack/dlpack.h>
#include <stdio.h>
#include <string.h>

#define SAME_FIELD(ours, theirs)                                                                                       \
    static_assert(offsetof(foldsmith_tensor, ours) == offsetof(DLTensor, theirs) &&                                    \
                      sizeof(((foldsmith_tensor *)0)->ours) == sizeof(((DLTensor *)0)->theirs),                        \
                  #ours)

static_assert(sizeof(foldsmith_tensor) == sizeof(DLTensor), "size");
SAME_FIELD(data, data);
SAME_FIELD(device_type, device.device_type);
SAME_FIELD(device_id, device.device_id);
SAME_FIELD(ndim, ndim);
SAME_FIELD(dtype, dtype);
SAME_FIELD(shape, shape);
SAME_FIELD(strides, strides);
SAME_FIELD(byte_offset, byte_offset);
static_assert(FOLDSMITH_DEVICE_CPU == kDLCPU && FOLDSMITH_DEVICE_CUDA == kDLCUDA, "devices");

static const struct {
    foldsmith_dtype ours;
    DLDataType theirs;
} types[] = {
    {FOLDSMITH_F16, {kDLFloat, 16, 1}},
    {FOLDSMITH_F32, {kDLFloat, 32, 1}},
    {FOLDSMITH_F64, {kDLFloat, 64, 1}},
    {FOLDSMITH_BF16, {kDLBfloat, 16, 1}},
    {FOLDSMITH_I8, {kDLInt, 8, 1}},
    {FOLDSMITH_I16, {kDLInt, 16, 1}},
    {FOLDSMITH_I32, {kDLInt, 32, 1}},
    {FOLDSMITH_I64, {kDLInt, 64, 1}},
    {FOLDSMITH_U8, {kDLUInt, 8, 1}},
    {FOLDSMITH_U16, {kDLUInt, 16, 1}},
    {FOLDSMITH_U32, {kDLUInt, 32, 1}},
    {FOLDSMITH_U64, {kDLUInt, 64, 1}},
    {FOLDSMITH_COMPLEX64, {kDLComplex, 64, 1}},
    {FOLDSMITH_COMPLEX128, {kDLComplex, 128, 1}},
#ifdef DLPACK_MAJOR_VERSION // Debian 12's release has no bool
    {FOLDSMITH_BOOL, {kDLBool, 8, 1}},
#endif
#if DLPACK_MAJOR_VERSION > 1 || DLPACK_MINOR_VERSION >= 1
    {FOLDSMITH_F8E4M3FN, {kDLFloat8_e4m3fn, 8, 1}},
    {FOLDSMITH_F8E5M2, {kDLFloat8_e5m2, 8, 1}},
#endif
};

int main(void) {
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        assert(memcmp(&types[i].ours, &types[i].theirs, sizeof(DLDataType)) == 0);
    }

    // The rows of a 2 x 3 matrix, the last first, in pinned memory.
    float values[] = {1, 2, 3, 10, 20, 30}, sums[] = {0, 0};
    int64_t shape[] = {2, 3}, strides[] = {-3, 1}, axis = 1;
    DLTensor x = {values, {kDLCUDAHost, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 3 * sizeof(float)};
    DLTensor y = {sums, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0};
    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    foldsmith_kernel *kernel;
    if (foldsmith_compile_reduce(FOLDSMITH_OP_SUM, FOLDSMITH_DL(&x), FOLDSMITH_DL(&y), 1, &axis, 1, NULL, &kernel) ||
        foldsmith_run(kernel, FOLDSMITH_DL(&x), 1, FOLDSMITH_DL(&y), 1, &resources)) {
        fprintf(stderr, "%s\n", foldsmith_last_error());
        return 1;
    }
    foldsmith_kernel_free(kernel);
    assert(sums[0] == 60 && sums[1] == 6);
    return 0;
}
