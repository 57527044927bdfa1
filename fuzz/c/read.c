// A harness for libFuzzer and AFL++: reads a recording with libperfcore, names its frames and
// writes its sums. docs/fuzzing.md shows how to build it.
#include <perfcore.h>
#include <stdlib.h>
#include <string.h>

enum { LIMIT = 16 << 20 };

struct totals {
    perfcore_session *session;
    uint64_t samples;
};

static int take_sample(void *user, const perfcore_sample *sample) {
    struct totals *totals = user;
    const perfcore_symbol *symbol;
    if (sample->frame_count == 0) abort();
    totals->samples += sample->count;
    if (perfcore_session_symbolize(totals->session, sample->frames, 1, 0, &symbol)) return 1;
    if (symbol->miss != PERFCORE_MISS_NONE && strlen(symbol->function) != 0) abort();
    return 0;
}

static int discard(void *user, const void *bytes, size_t size) {
    (void)user, (void)bytes, (void)size;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct totals seen = {0}, summed = {0};
    perfcore_context_options budget = {.size = sizeof budget, .limit = LIMIT};
    // Without PERFCORE_SEARCH_DISK, no path in the input is ever opened.
    perfcore_session_options options = {
        .size = sizeof options, .flags = PERFCORE_AGGREGATE, .on_sample = take_sample, .user = &seen};
    perfcore_context *context;
    if (perfcore_context_new(&budget, &context)) abort();
    if (perfcore_session_new(context, &options, &seen.session)) abort();
    summed.session = seen.session;

    perfcore_status read = perfcore_session_read(seen.session, bytes, size);
    if (read && !*perfcore_context_message(context)) abort();
    perfcore_status walked = perfcore_session_walk(seen.session, take_sample, &summed);
    if (!read && !walked && seen.samples != summed.samples) abort();
    perfcore_session_write(seen.session, PERFCORE_FORMAT_PPROF, 0, 0, discard, NULL);

    size_t used, peak;
    perfcore_session_free(seen.session);
    if (perfcore_context_memory(context, &used, &peak) || peak > LIMIT) abort();
    perfcore_context_free(context);
    return 0;
}
