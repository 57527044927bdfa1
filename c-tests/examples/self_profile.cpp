// Samples itself, names its hottest function, and prints its stacks for a flame graph.
#include <perfcore.hpp>
#include <stdio.h>
#include <time.h>

namespace workload {
volatile unsigned sink;
__attribute__((noinline)) void hot() { for (unsigned i = 0; i < 900000; i++) sink = sink + i; }
__attribute__((noinline)) void cold() { for (unsigned i = 0; i < 100000; i++) sink = sink ^ i; }
}

static perfcore_status profile(perfcore::Context &context) {
    auto wanted = perfcore::options<perfcore_session_options>();
    wanted.flags = PERFCORE_AGGREGATE;
    perfcore::Session session;
    if (auto status = session.open(context, &wanted)) return status;

    auto sampling = perfcore::options<perfcore_sampler_options>();
    sampling.events = "cpu-clock:u";
    sampling.frequency = 499;
    sampling.call_graph = PERFCORE_CALL_GRAPH_UNWIND;
    perfcore::Sampler sampler;
    if (auto status = sampler.open(session, &sampling)) return status;
    for (clock_t worked = 0; worked < CLOCKS_PER_SEC / 2;) {
        clock_t start = clock();
        workload::hot();
        workload::cold();
        worked += clock() - start;
        if (auto status = sampler.drain()) return status;
    }
    if (auto status = sampler.stop()) return status;

    struct { const char *function; uint64_t samples; } rows[256] = {}, *hottest = rows;
    perfcore_status status = session.walk([&](const perfcore_sample &stack) {
        const perfcore_symbol *symbol;
        if (session.symbolize(stack.frames, 1, 0, &symbol)) return false;
        auto row = rows;  // Equal names are one pointer. The last row takes whatever does not fit.
        while (row->function && row->function != symbol->function && row < rows + 255) row++;
        row->function = symbol->function;
        if ((row->samples += stack.count) > hottest->samples) hottest = row;
        return true;
    });
    if (status || !hottest->function) return status;
    printf("hottest: %s\n", hottest->function);
    return session.write(PERFCORE_FORMAT_FOLDED, 0, 0, [](const void *bytes, size_t size) {
        return fwrite(bytes, 1, size, stdout) == size;
    });
}

int main() {
    auto budget = perfcore::options<perfcore_context_options>();
    budget.limit = 64 << 20;
    perfcore::Context context;
    if (context.open(&budget)) return 1;
    if (profile(context)) return fprintf(stderr, "self_profile: %s\n", context.message()), 1;
    fprintf(stderr, "peak memory: %zu KiB\n", context.peak() / 1024);
}
