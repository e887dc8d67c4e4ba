// Reads or copies a buffer and does nothing else: about the least time that a reduction or a layer takes.
#include <immintrin.h>
#include <omp.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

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

void store_past_cache(Vector* to, Vector value) {
#if defined(__AVX512F__)
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), (__m512i)value);
#elif defined(__AVX__)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), (__m256i)value);
#else
    _mm_stream_si128(reinterpret_cast<__m128i*>(to), (__m128i)value);
#endif
}

enum CopyMethod : int { kMemcpy, kVectors, kStreamingStores };

// `destination` starts on a cache line.
void copy_range(const char* source, char* destination, size_t bytes, CopyMethod method) {
    const size_t vectors = method == kMemcpy ? 0 : bytes / kVectorBytes;
    const auto* from = reinterpret_cast<const Vector*>(source);
    auto* to = reinterpret_cast<Vector*>(destination);
    if (method == kStreamingStores) {
        for (size_t i = 0; i < vectors; ++i) store_past_cache(to + i, from[i]);
        _mm_sfence();
    } else {
        for (size_t i = 0; i < vectors; ++i) {
            Vector value = from[i];
            asm("" : "+x"(value));  // Keeps the compiler from making a memcpy of the loop.
            to[i] = value;
        }
    }
    std::memcpy(to + vectors, from + vectors, bytes - vectors * kVectorBytes);
}

// Returns the seconds taken by all the repeats. Each repeat starts and joins the threads, as a reduction must.
template <typename Work>
double time_shares(size_t bytes, int threads, int repeats, Work work) {
    const double start = omp_get_wtime();
    for (int repeat = 0; repeat < repeats; ++repeat) {
        if (threads == 1) {
            work(0, bytes);
            continue;
        }
#pragma omp parallel num_threads(threads)
        {
            const size_t team = omp_get_num_threads(), rank = omp_get_thread_num();
            const size_t share = bytes / team / kStepBytes * kStepBytes;
            work(rank * share, rank + 1 == team ? bytes - rank * share : share);
        }
    }
    return omp_get_wtime() - start;
}

}  // namespace

extern "C" double read_buffer(const char* data, size_t bytes, int threads, int streams, int prefetch_distance,
                              int repeats) {
    const auto read = prefetch_distance ? read_range<true> : read_range<false>;
    return time_shares(bytes, threads, repeats,
                       [=](size_t start, size_t length) { read(data + start, length, streams, prefetch_distance); });
}

extern "C" double copy_buffer(const char* source, char* destination, size_t bytes, int threads, CopyMethod method,
                              int repeats) {
    return time_shares(bytes, threads, repeats, [=](size_t start, size_t length) {
        copy_range(source + start, destination + start, length, method);
    });
}
