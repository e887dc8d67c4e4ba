// Three ways to keep all work on OpenMP's threads: a parallel-for, a crew inside a parallel region, and the balancer.
//
//   c++ -std=c++17 -fopenmp openmp.cpp $(pkg-config --cflags --libs foldsmith)

#include <foldsmith.h>
#include <omp.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

namespace {

constexpr int threads = 4;
constexpr int64_t rows = 2048, columns = 384;
constexpr int64_t matrix_shape[] = {rows, columns};

using Floats = std::vector<float>;
using Kernel = std::unique_ptr<foldsmith_kernel, decltype(&foldsmith_kernel_free)>;

void require(bool holds, const char *message) {
    if (!holds) {
        std::fprintf(stderr, "%s\n", message);
        std::exit(EXIT_FAILURE);
    }
}

void check(foldsmith_status status) { require(status == FOLDSMITH_OK, foldsmith_last_error()); }

bool same_bits(const Floats &a, const Floats &b) { return !std::memcmp(a.data(), b.data(), a.size() * sizeof(float)); }

foldsmith_tensor tensor(const Floats &values, int32_t ndim, const int64_t *shape, const int64_t *strides = nullptr) {
    return {const_cast<float *>(values.data()), FOLDSMITH_DEVICE_CPU, 0, ndim, FOLDSMITH_F32, shape, strides, 0};
}

// The softmax of each row, and then the L2 norm of each column of that.
struct Model {
    Floats probabilities = Floats(rows * columns), norms = Floats(columns);
    foldsmith_tensor x, hidden = tensor(probabilities, 2, matrix_shape), y = tensor(norms, 1, &matrix_shape[1]);
    Kernel softmax{nullptr, foldsmith_kernel_free}, l2{nullptr, foldsmith_kernel_free};

    Model(const Floats &logits, int64_t most_threads) : x(tensor(logits, 2, matrix_shape)) {
        const foldsmith_option options[] = {{FOLDSMITH_OPTION_THREADS, most_threads}, {FOLDSMITH_OPTION_END, 0}};
        const int64_t along_rows = 1, along_columns = 0;
        foldsmith_graph *graph;
        foldsmith_kernel *kernel;
        check(foldsmith_graph_new(&graph));
        foldsmith_expr input = foldsmith_expr_input(graph, &x);
        check(foldsmith_graph_write(graph, foldsmith_expr_softmax(graph, input, FOLDSMITH_NONE, 0), &hidden));
        check(foldsmith_compile_fused(graph, &along_rows, 1, options, &kernel));
        softmax.reset(kernel);
        foldsmith_graph_free(graph);
        check(foldsmith_compile_reduce(FOLDSMITH_OP_L2, &hidden, &y, 1, &along_columns, 1, options, &kernel));
        l2.reset(kernel);
    }

    void run(const foldsmith_resources *resources) {
        check(foldsmith_run(softmax.get(), &x, 1, &hidden, 1, resources));
        check(foldsmith_run(l2.get(), &hidden, 1, &y, 1, resources));
    }
};

void parallel_for(void *loops, size_t count, foldsmith_task task, void *state) {
    ++*static_cast<int *>(loops);
#pragma omp parallel for num_threads(threads)
    for (size_t i = 0; i < count; i++) task(state, i);
}

void with_a_parallel_for(const Floats &logits, const Floats &expected) {
    Model model(logits, threads);
    int loops = 0;
    foldsmith_resources resources = FOLDSMITH_RESOURCES_INIT;
    resources.parallel_for = parallel_for;
    resources.parallel_context = &loops;
    model.run(&resources);
    require(loops > 0 && same_bits(model.norms, expected), "the parallel-for was not used, or changed the bits");
    std::printf("parallel-for: the bits of one thread, in %d loops\n", loops);
}

void with_a_crew(const Floats &logits, const Floats &expected) {
    Model model(logits, threads);
    foldsmith_crew *crew;
#pragma omp parallel num_threads(threads)
    {
#pragma omp single
        check(foldsmith_crew_new(omp_get_num_threads(), &crew));

        // A part returns when the whole call is done, so neither call needs a barrier after it.
        const size_t part = omp_get_thread_num();
        check(foldsmith_run_part(crew, part, model.softmax.get(), &model.x, 1, &model.hidden, 1, nullptr));
        check(foldsmith_run_part(crew, part, model.l2.get(), &model.hidden, 1, &model.y, 1, nullptr));
        require(same_bits(model.norms, expected), "the crew changed the bits");
    }
    foldsmith_crew_free(crew);
    std::printf("crew: the bits of one thread\n");
}

// Counts each column's positive elements with the host's own loop. That is one job, which all threads must share.
void with_the_balancer(const Floats &matrix) {
    auto count = [&](size_t begin, size_t end, float *counts) {
        for (size_t i = begin * columns; i < end * columns; i++) counts[i % columns] += matrix[i] > 0;
    };
    const foldsmith_option options[] = {{FOLDSMITH_OPTION_THREADS, threads}, {FOLDSMITH_OPTION_END, 0}};
    foldsmith_balance *balance;
    size_t sharers, scratch_len;
    check(foldsmith_balance_new(1, columns, rows, options, &balance));
    check(foldsmith_balance_get(balance, FOLDSMITH_BALANCE_THREADS_PER_GROUP, &sharers));
    check(foldsmith_balance_get(balance, FOLDSMITH_BALANCE_SCRATCH_LEN, &scratch_len));

    Floats counts(columns), partials(scratch_len), expected(columns);
#pragma omp parallel for num_threads(threads)
    for (size_t thread = 0; thread < threads; thread++) {
        foldsmith_assignment work;
        check(foldsmith_balance_assignment(balance, thread, &work));
        count(work.term_begin, work.term_end, work.rank == 0 ? counts.data() : &partials[(work.rank - 1) * columns]);
    }
    foldsmith_balance_free(balance);

    const int64_t shape[] = {static_cast<int64_t>(sharers) - 1, 1, columns};
    const foldsmith_tensor sources = tensor(partials, 3, shape), destination = tensor(counts, 2, shape + 1);
    const foldsmith_option adding[] = {{FOLDSMITH_OPTION_ACCUMULATE, 1}, {FOLDSMITH_OPTION_END, 0}};
    foldsmith_kernel *merge;
    check(foldsmith_compile_reduce2d(FOLDSMITH_OP_SUM, &sources, &destination, adding, &merge));
    check(foldsmith_run(merge, &sources, 1, &destination, 1, nullptr));
    foldsmith_kernel_free(merge);

    count(0, rows, expected.data());
    require(counts == expected, "the merged counts are wrong");
    std::printf("balancer: %zu threads shared one job\n", sharers);
}

} // namespace

int main() {
    Floats logits(rows * columns);
    for (size_t i = 0; i < logits.size(); i++) logits[i] = 5 * std::sin(0.37f * i);
    Model alone(logits, 1);
    alone.run(nullptr);

    with_a_parallel_for(logits, alone.norms);
    with_a_crew(logits, alone.norms);
    with_the_balancer(logits);
}
