/* Samples until its target ends, and writes a profile with build IDs every interval.
 * Usage: agent FOLDER MILLISECONDS PID|CGROUP|all */
#define _POSIX_C_SOURCE 200809L
#include <inttypes.h>
#include <perfcore.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static volatile sig_atomic_t is_interrupted;

static void interrupt(int number) { is_interrupted = number; }
static void warn(void *stream, const char *warning) { fprintf(stream, "agent: %s\n", warning); }
static int put(void *file, const void *bytes, size_t size) { return fwrite(bytes, 1, size, file) != size; }

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A real agent would send the bytes to its server, which finds each binary by its build ID. */
static perfcore_status upload(perfcore_session *session, perfcore_sampler *sampler, const char *folder, int number) {
    const perfcore_sampler_counts *counts;
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.pb", folder, number);
    FILE *file = fopen(path, "wb");
    if (!file) perror(path), exit(1);
    perfcore_status status = perfcore_session_write(session, PERFCORE_FORMAT_PPROF, 0, 0, put, file);
    if (fclose(file)) perror(path), exit(1);
    if (status || (status = perfcore_sampler_count(sampler, &counts))) return status;
    printf("%s: %" PRIu64 " samples so far, and %" PRIu64 " records lost\n", path, counts->samples, counts->lost);
    fflush(stdout);
    /* This program keeps no string or frame, so the session need not either. */
    return perfcore_session_forget(session);
}

static perfcore_status run(perfcore_session *session, perfcore_sampler *sampler, const char *folder, int interval) {
    struct pollfd ready = {.events = POLLIN};
    bool has_ended = false;
    perfcore_status status = perfcore_sampler_descriptor(sampler, &ready.fd);
    for (int number = 0; !status && !has_ended; number++) {
        for (int64_t due = milliseconds() + interval, left; !has_ended && (left = due - milliseconds()) > 0;) {
            poll(&ready, 1, left < 100 ? (int)left : 100);
            if ((status = perfcore_sampler_drain(sampler))) return status;
            if ((status = perfcore_sampler_has_ended(sampler, &has_ended))) return status;
            has_ended |= is_interrupted != 0;
        }
        if (has_ended) status = perfcore_sampler_stop(sampler);
        if (!status) status = upload(session, sampler, folder, number);
    }
    return status;
}

int main(int argc, char **argv) {
    perfcore_context_options budget = {sizeof budget, .limit = 256 << 20, .on_warning = warn, .user = stderr};
    perfcore_session_options sums = {sizeof sums, .flags = PERFCORE_AGGREGATE};
    perfcore_sampler_options options = {sizeof options, "cpu-clock", .call_graph = PERFCORE_CALL_GRAPH_UNWIND,
                                        .frequency = 99};
    perfcore_context *context;
    perfcore_session *session;
    perfcore_sampler *sampler = NULL;
    if (argc != 4 || atoi(argv[2]) <= 0 || perfcore_context_new(&budget, &context))
        return fputs("usage: agent FOLDER MILLISECONDS PID|CGROUP|all\n", stderr), 2;
    if (argv[3][strspn(argv[3], "0123456789")] == 0) {
        options.id = (uint32_t)atol(argv[3]);
    } else {
        options.scope = PERFCORE_SCOPE_SYSTEM;
        options.cgroup = strcmp(argv[3], "all") ? argv[3] : NULL;
    }
    signal(SIGINT, interrupt), signal(SIGTERM, interrupt);

    perfcore_status status = perfcore_session_new(context, &sums, &session);
    if (!status) status = perfcore_sampler_open(session, &options, &sampler);
    if (!status) status = run(session, sampler, argv[1], atoi(argv[2]));
    if (status) warn(stderr, perfcore_context_message(context));
    perfcore_sampler_free(sampler);
    perfcore_session_free(session);
    perfcore_context_free(context);
    return status != PERFCORE_OK;
}
