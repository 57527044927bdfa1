/* Writes profiles for check-profiles to read with other programs.
 * Usage: profiles, for a sampler beside stacks of its own. Or: profiles RECORDING, for the sums of that. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

static perfcore_session *session;

static int put(void *file, const void *bytes, size_t size) { return fwrite(bytes, 1, size, file) != size; }

static void save(const char *path, uint32_t format) {
    FILE *file = fopen(path, "wb");
    CHECK(file);
    OK(perfcore_session_write(session, format, 0, 0, put, file));
    CHECK(fclose(file) == 0);
}

/* A line for each sum: its event, samples, period and function. */
static int print(void *user, const perfcore_sample *sum) {
    const perfcore_symbol *symbol;
    OK(perfcore_session_symbolize(session, sum->frames, 1, 0, &symbol));
    printf("%s %" PRIu64 " %" PRId64 " %s\n", sum->event->name, sum->count, sum->value, symbol->function);
    return user != NULL;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static __attribute__((noinline)) void spin(void) {
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.1; seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}

static void add_own(int64_t amount, const char *endpoint) {
    uint64_t address = (uintptr_t)spin;
    perfcore_frame frame;
    perfcore_stack stack = {sizeof stack, .frames = &frame, .frame_count = 1, .pid = getpid(), .tid = getpid()};
    perfcore_value value = {"queued", "bytes", amount};
    perfcore_label labels[] = {{"endpoint", .text = endpoint}, {"shard", .number = 0}};
    OK(perfcore_session_locate(session, stack.pid, &address, 1, 1, &frame));
    OK(perfcore_session_add_values(session, &stack, &value, 1, labels, 2));
    stack.event = "bytes", stack.period = 7;
    OK(perfcore_session_add_stack(session, &stack));
}

static void sample_itself(void) {
    perfcore_sampler_options options = {sizeof options, "cpu-clock", .call_graph = PERFCORE_CALL_GRAPH_UNWIND,
                                        .stack_size = 4096, .frequency = 200};
    struct timespec idle = {0, 200000000};
    perfcore_sampler *sampler;
    OK(perfcore_session_add_process(session, getpid()));
    add_own(500, "/a"), add_own(-200, "/a"), add_own(-40, "/b");
    save("own.pb", PERFCORE_FORMAT_PPROF);

    /* What comes before a clearing is no part of the next profile, not even its time. */
    OK(perfcore_sampler_open(session, &options, &sampler));
    CHECK(nanosleep(&idle, NULL) == 0);
    double before = seconds(CLOCK_MONOTONIC);
    OK(perfcore_sampler_drain(sampler));
    OK(perfcore_session_clear(session));
    add_own(500, "/a"), add_own(-200, "/a"), add_own(-40, "/b");
    spin();
    /* No sample comes from this time, but the profile covers it. */
    CHECK(nanosleep(&idle, NULL) == 0);
    add_own(1, "/a");
    OK(perfcore_sampler_stop(sampler));
    FILE *file = fopen("elapsed", "w");
    CHECK(file && fprintf(file, "%f\n", seconds(CLOCK_MONOTONIC) - before) > 0 && fclose(file) == 0);
    perfcore_sampler_free(sampler);
}

int main(int argc, char **argv) {
    perfcore_session_options options = {sizeof options, .flags = PERFCORE_AGGREGATE};
    perfcore_context *context;
    OK(perfcore_context_new(NULL, &context));
    OK(perfcore_session_new(context, &options, &session));
    if (argc > 1) OK(perfcore_session_read_file(session, argv[1]));
    else sample_itself();
    OK(perfcore_session_walk(session, print, NULL));
    save("all.pb", PERFCORE_FORMAT_PPROF);
    save("all.data", PERFCORE_FORMAT_PERF_DATA);
    save("all.folded", PERFCORE_FORMAT_FOLDED);
    perfcore_session_free(session);
    perfcore_context_free(context);
    return 0;
}
