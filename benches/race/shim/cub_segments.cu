// CUB's segmented sum over any offsets. CuPy offers it only for equal lengths, and PyTorch with a further kernel.

#include <cub/device/device_segmented_reduce.cuh>

// With null scratch it only sets `scratch_bytes`. Returns a cudaError_t.
extern "C" int sum_segments(void* scratch, size_t* scratch_bytes, const float* values, float* sums, int segments,
                            const int* offsets, void* stream) {
    return cub::DeviceSegmentedReduce::Sum(scratch, *scratch_bytes, values, sums, segments, offsets, offsets + 1,
                                           static_cast<cudaStream_t>(stream));
}
