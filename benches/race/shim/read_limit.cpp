// Reads a buffer and does next to nothing with it: about the least time that a reduction of it takes.
#include <omp.h>

#include <cstddef>
#include <cstdint>

namespace {

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
typedef uint64_t Vector __attribute__((vector_size(kVectorBytes), may_alias, aligned(1)));

constexpr size_t kStepBytes = 256;
constexpr size_t kLineBytes = 64;
constexpr size_t kVectorsPerStep = kStepBytes / kVectorBytes;

// Several streams, each through its own part of the range, keep more cache misses in flight than one.
template <bool kPrefetch>
void read_range(const char* data, size_t bytes, size_t streams, size_t prefetch_distance) {
    Vector seen[kVectorsPerStep] = {};
    const size_t stream_bytes = bytes / streams / kStepBytes * kStepBytes;
    const auto read_step = [&](const char* step) {
        if (kPrefetch)
            for (size_t line = 0; line < kStepBytes; line += kLineBytes)
                __builtin_prefetch(step + prefetch_distance + line);
        for (size_t i = 0; i < kVectorsPerStep; ++i) seen[i] |= reinterpret_cast<const Vector*>(step)[i];
    };
    if (streams > 1)
        for (size_t offset = 0; offset < stream_bytes; offset += kStepBytes)
            for (size_t stream = 0; stream < streams; ++stream) read_step(data + stream * stream_bytes + offset);
    size_t done = streams > 1 ? streams * stream_bytes : 0;
    for (; done + kStepBytes <= bytes; done += kStepBytes) read_step(data + done);
    char tail = 0;
    for (; done < bytes; ++done) tail |= data[done];
    Vector all = {};
    for (size_t i = 0; i < kVectorsPerStep; ++i) all |= seen[i];
    // Uses the result, so that the compiler keeps every load.
    asm volatile("" : : "x"(all), "r"(tail) : "memory");
}

}  // namespace

// Returns the seconds taken by all the repeats. Each repeat starts and joins the threads, as a reduction must.
extern "C" double read_buffer(const char* data, size_t bytes, int threads, int streams, int prefetch_distance,
                              int repeats) {
    const auto read = prefetch_distance ? read_range<true> : read_range<false>;
    const double start = omp_get_wtime();
    for (int repeat = 0; repeat < repeats; ++repeat) {
        if (threads == 1) {
            read(data, bytes, streams, prefetch_distance);
            continue;
        }
#pragma omp parallel num_threads(threads)
        {
            const size_t team = omp_get_num_threads(), rank = omp_get_thread_num();
            const size_t share = bytes / team / kStepBytes * kStepBytes;
            read(data + rank * share, rank + 1 == team ? bytes - rank * share : share, streams, prefetch_distance);
        }
    }
    return omp_get_wtime() - start;
}
