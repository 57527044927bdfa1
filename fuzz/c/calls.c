// Makes calls to libperfcore in any order, with an allocator that fails at any point.
//
// The input is two bytes of options, 32 calls of two bytes each, and a file that the calls use.
#include <perfcore.h>
#include <stdlib.h>
#include <string.h>

enum { CALLS = 32, PROGRAM_SIZE = 2 + 2 * CALLS, FRAMES = 8, CODE = 0x1000 };

struct state {
    perfcore_context *context;
    perfcore_session *session;
    const uint8_t *file;
    size_t file_size, fed, held, allocations, failing_allocation;
    perfcore_frame frames[FRAMES];
    size_t frame_count;
};

static void *allocate(void *user, size_t size, size_t alignment) {
    struct state *state = user;
    if (alignment > 16) abort();
    void *block = ++state->allocations == state->failing_allocation ? NULL : malloc(size);
    if (block) state->held += size;
    return block;
}

static void release(void *user, void *block, size_t size) {
    ((struct state *)user)->held -= size;
    free(block);
}

// Reads every byte, so that a sanitizer sees a pointer that dangles.
static int touch(void *user, const void *bytes, size_t size) {
    const volatile uint8_t *byte = bytes;
    (void)user;
    for (size_t i = 0; i < size; i++) (void)byte[i];
    return 0;
}

static void touch_string(const char *text) { touch(NULL, text, strlen(text)); }

static perfcore_status symbolize(struct state *state, uint32_t details) {
    const perfcore_symbol *symbols[FRAMES];
    perfcore_status status = perfcore_session_symbolize(state->session, state->frames,
                                                        state->frame_count, details, symbols);
    for (size_t i = 0; !status && i < state->frame_count; i++)
        for (const perfcore_symbol *symbol = symbols[i]; symbol; symbol = symbol->outer)
            touch_string(symbol->function), touch_string(symbol->file), touch_string(symbol->reason);
    return status;
}

static int take_sample(void *user, const perfcore_sample *sample) {
    struct state *state = user;
    state->frames[0] = sample->frames[sample->frame_count - 1];
    state->frame_count = 1;
    touch_string(sample->comm), touch_string(sample->event->name);
    touch_string(state->frames[0].module->path), touch(NULL, sample->raw, sample->raw_size);
    if (perfcore_session_clear(state->session) != PERFCORE_INVALID_STATE) abort();
    return symbolize(state, 0) != PERFCORE_OK;
}

static perfcore_status open_session(struct state *state, uint8_t choice) {
    perfcore_session_options options = {
        .size = sizeof options,
        .flags = (choice & 1 ? 0 : PERFCORE_AGGREGATE) | (choice & PERFCORE_KEEP_MANGLED),
        .max_frames = choice >> 6,
        .on_sample = choice & 2 ? NULL : take_sample,
        .user = state,
    };
    perfcore_session_free(state->session);
    state->session = NULL, state->frame_count = 0, state->fed = 0;
    return perfcore_session_new(state->context, &options, &state->session);
}

static perfcore_status call(struct state *state, uint8_t which, uint8_t choice) {
    static const char *const paths[] = {"/program", "[kernel.kallsyms]", "//anon", "/tmp/perf-1.map"};
    perfcore_session *session = state->session;
    const char *path = paths[choice >> 2 & 3];
    uint32_t pid = choice & 0x10 ? PERFCORE_KERNEL : 1;
    uint64_t words[33], base = choice & 0x80 ? UINT64_MAX - 0xfff : CODE;
    for (size_t i = 0; i < 33; i++) words[i] = base + 0x400 + 0x20 * i + choice;
    uint8_t buffer[4096];
    size_t size = state->file_size - state->fed;
    perfcore_status status;
    switch (which % 16) {
    case 0:
        return open_session(state, choice);
    case 1:
        if (choice && choice * 8u < size) size = choice * 8u;
        state->fed += size;
        return perfcore_session_feed(session, state->file + state->fed - size, size);
    case 2:
        return perfcore_session_finish(session);
    case 3:
        return perfcore_session_add_file(session, choice & 3, path, state->file, state->file_size);
    case 4:
        return perfcore_session_add_mapping(session, &(perfcore_mapping){
            .size = sizeof(perfcore_mapping), .path = path, .pid = pid, .start = base,
            .length = choice & 1 ? UINT64_MAX : 0x2000, .file_offset = choice & 2 ? base : 0});
    case 5:
        status = perfcore_session_locate(session, pid, words, FRAMES, choice & 3, state->frames);
        state->frame_count = status ? 0 : FRAMES;
        return status;
    case 6:
        return symbolize(state, choice & 7);
    case 7:
        status = perfcore_session_unwind(session, &(perfcore_snapshot){
            .size = sizeof(perfcore_snapshot), .registers = words, .register_mask = (1ull << 33) - 1,
            .stack = words, .stack_size = sizeof words, .pid = pid, .arch = choice & 7},
            state->frames, FRAMES, &size, &(perfcore_stack_end){0});
        state->frame_count = status ? 0 : size;
        return status;
    case 8:
        return perfcore_session_add_stack(session, &(perfcore_stack){
            .size = sizeof(perfcore_stack), .event = path, .comm = choice & 1 ? path : NULL,
            .frames = state->frames, .frame_count = state->frame_count, .pid = pid, .tid = choice,
            .period = base});
    case 9:
        return perfcore_session_walk(session, take_sample, state);
    case 10:
        return perfcore_session_write(session, choice & 1, choice >> 4, choice >> 1 & 3, touch, NULL);
    case 11:
        return perfcore_session_clear(session);
    case 12:
        return perfcore_decompress(state->context, state->file, state->file_size, buffer,
                                   choice * 16u, &size);
    case 13:
        return perfcore_build_id(state->context, state->file, state->file_size, buffer, &size);
    case 14:
        return perfcore_session_read(session, state->file, state->file_size);
    default:
        // The session must keep its context alive.
        perfcore_context_free(state->context);
        state->context = NULL;
        return PERFCORE_OK;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size < PROGRAM_SIZE) return 0;
    struct state state = {.file = bytes + PROGRAM_SIZE, .file_size = size - PROGRAM_SIZE,
                          .failing_allocation = bytes[0] * (bytes[1] & 15)};
    perfcore_context_options options = {.size = sizeof options, .allocate = allocate,
                                        .release = release, .user = &state,
                                        .limit = (size_t)(8 << 20) >> (bytes[1] >> 4)};
    if (perfcore_context_new(&options, &state.context) == PERFCORE_OK)
        for (size_t at = 2; at < PROGRAM_SIZE; at += 2)
            if (call(&state, bytes[at], bytes[at + 1]) && state.context)
                touch_string(perfcore_context_message(state.context));
    perfcore_session_free(state.session);
    perfcore_context_free(state.context);
    if (state.held != 0) abort();
    return 0;
}
