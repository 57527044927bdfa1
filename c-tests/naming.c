/* Names addresses in single files, also from many threads. Run it among the fixtures. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "check.h"

/* All of spin's code lies below this address, and has the same file offsets. */
enum { END = 0x2000, THREADS = 32, DETAILS = PERFCORE_LINES | PERFCORE_INLINES };

static perfcore_context *context;
static uint64_t addresses[END];

/* Every answer that has a function, as text. */
struct answers {
    char text[1 << 16];
    size_t length, count;
};

static int note(void *user, size_t index, const perfcore_symbol *symbol) {
    struct answers *answers = user;
    CHECK(index == answers->count++);
    CHECK((symbol->miss == PERFCORE_MISS_NONE) == (*symbol->reason == 0));
    for (; symbol && *symbol->function; symbol = symbol->outer) {
        const char *slash = strrchr(symbol->file, '/');
        /* Stripped code goes by its file's name, which is left out. */
        const char *plus = strchr(symbol->function, '+');
        size_t room = sizeof answers->text - answers->length;
        size_t length = (size_t)snprintf(answers->text + answers->length, room, "%s %s:%u +%u%s",
                                         plus ? plus : symbol->function, slash ? slash + 1 : "",
                                         (unsigned)symbol->line, (unsigned)symbol->offset,
                                         symbol->outer ? " in " : "\n");
        CHECK(length < room);
        answers->length += length;
    }
    return 0;
}

/* The text, which both calls must agree on. It lasts until the next call. */
static const char *answers_for(perfcore_binary_options options) {
    static struct answers at_once, shared;
    perfcore_binary *binary;
    size_t before = used(context);
    at_once = shared = (struct answers){{0}, 0, 0};
    options.size = sizeof options;
    options.details = DETAILS;
    OK(perfcore_symbolize(context, &options, addresses, END, note, &at_once));
    OK(perfcore_binary_new(context, &options, &binary));
    OK(perfcore_binary_symbolize(binary, addresses, END, note, &shared));
    perfcore_binary_free(binary);
    CHECK(at_once.count == END && SAME(at_once.text, shared.text) && used(context) == before);
    return at_once.text;
}

#define ANSWERS(...) answers_for((perfcore_binary_options){__VA_ARGS__})
#define IN(file) .bytes = (file).bytes, .length = (file).size

static void fails(perfcore_status status, const char *words, perfcore_binary_options options) {
    struct answers none = {{0}, 0, 0};
    perfcore_binary *binary;
    options.size = sizeof options;
    GIVES(status, perfcore_symbolize(context, &options, addresses, END, note, &none));
    GIVES(status, perfcore_binary_new(context, &options, &binary));
    CHECK(none.count == 0 && binary == NULL && strstr(perfcore_context_message(context), words));
}

#define FAILS(status, words, ...) fails(status, words, (perfcore_binary_options){__VA_ARGS__})

static struct file spin, stripped, debug, packed;
static uint8_t id[PERFCORE_BUILD_ID_SIZE];
static char *expected;

static void in_memory(void) {
    perfcore_file files[] = {{NULL, debug.bytes, debug.size}};
    uint8_t other_id[] = {1, 2, 3};
    CHECK(strstr(expected, "\nhot spin.c:") && strstr(expected, "\nmix spin.c:4 +"));
    CHECK(strstr(expected, " in hot spin.c:7 +") && strstr(expected, "\nouter spin.c:10 +0\n"));
    CHECK(SAME(ANSWERS(IN(packed), .build_id = id, .build_id_size = sizeof id), expected));
    CHECK(SAME(ANSWERS(IN(stripped), .files = files, .file_count = 1), expected));
    CHECK(SAME(ANSWERS(IN(stripped), .files = files, .file_count = 1, .flags = PERFCORE_FILE_OFFSETS), expected));
    CHECK(strstr(ANSWERS(IN(debug)), " in hot spin.c:7 +"));
    const char *bare = ANSWERS(IN(stripped));
    CHECK(strstr(bare, "\n+0x1") && !strstr(bare, "hot"));

    FAILS(PERFCORE_WRONG_FORMAT, "another build ID", IN(spin), .build_id = other_id, .build_id_size = 3);
    FAILS(PERFCORE_WRONG_FORMAT, "debug file", IN(debug), .flags = PERFCORE_FILE_OFFSETS);
    FAILS(PERFCORE_WRONG_FORMAT, "ELF", .bytes = expected, .length = 100);
    FAILS(PERFCORE_INVALID_ARGUMENT, "`path`", .flags = 0);
    FAILS(PERFCORE_INVALID_ARGUMENT, "unknown bit", IN(spin), .flags = PERFCORE_AGGREGATE);
}

static void on_disk(void) {
    CHECK(SAME(ANSWERS(.path = "spin"), expected));
    /* As a symbol server does: a build ID and file offsets, and a folder of builds. */
    CHECK(SAME(ANSWERS(.build_id = id, .build_id_size = sizeof id, .symfs = ".", .flags = PERFCORE_FILE_OFFSETS,
                       .path = "/usr/bin/gone"),
               expected));
    CHECK(SAME(ANSWERS(.build_id = id, .build_id_size = sizeof id, .symfs = "."), expected));
    CHECK(SAME(ANSWERS(IN(stripped), .symfs = "."), expected));
    FAILS(PERFCORE_SYSTEM_ERROR, "absent: the file was not found", .path = "absent");
    FAILS(PERFCORE_WRONG_FORMAT, "other: the file has another", .path = "other", .build_id = id,
          .build_id_size = sizeof id, .buildid_dir = "absent");
}

/* So many frames that the session's caches and the sharing of symbols come into play. */
static void as_a_session_does(void) {
    enum { ROUNDS = 6 };
    static uint64_t runtime[ROUNDS * END];
    static perfcore_frame frames[ROUNDS * END];
    static const perfcore_symbol *symbols[ROUNDS * END];
    static struct answers found;
    perfcore_mapping mapping = {sizeof mapping, .path = "/spin", .pid = 1, .start = 0x70000, .length = END};
    perfcore_session *session;
    OK(perfcore_session_new(context, NULL, &session));
    OK(perfcore_session_add_file(session, PERFCORE_FILE_ELF, "/spin", stripped.bytes, stripped.size));
    OK(perfcore_session_add_mapping(session, &mapping));
    for (size_t i = 0; i < ROUNDS * END; i++) runtime[i] = mapping.start + i / ROUNDS;
    OK(perfcore_session_locate(session, 1, runtime, ROUNDS * END, ROUNDS * END, frames));
    for (int call = 0; call < 6; call++) {
        /* What was remembered of the stripped file must not outlast this. */
        if (call == 3) OK(perfcore_session_add_file(session, PERFCORE_FILE_ELF, "debug", debug.bytes, debug.size));
        OK(perfcore_session_symbolize(session, frames, ROUNDS * END, DETAILS, symbols));
        found = (struct answers){{0}, 0, 0};
        for (size_t i = 0; i < END; i++) note(&found, i, symbols[i * ROUNDS + (i + (size_t)call) % ROUNDS]);
        CHECK(SAME(found.text, call < 3 ? ANSWERS(IN(stripped)) : expected));
    }
    perfcore_session_free(session);
}

static int stop(void *user, size_t index, const perfcore_symbol *symbol) {
    (void)user, (void)symbol;
    CHECK(index == 0);
    return 1;
}

static void *name_all(void *binary) {
    struct answers *found = calloc(1, sizeof *found);
    CHECK(found);
    OK(perfcore_binary_symbolize(binary, addresses, END, note, found));
    CHECK(SAME(found->text, expected));
    GIVES(PERFCORE_STOPPED, perfcore_binary_symbolize(binary, addresses, END, stop, NULL));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_binary_symbolize(binary, NULL, 1, stop, NULL));
    free(found);
    return NULL;
}

static void from_many_threads(void) {
    perfcore_binary_options options = {sizeof options, .details = DETAILS, .path = "spin"};
    pthread_t threads[THREADS];
    perfcore_binary *binary;
    OK(perfcore_binary_new(context, &options, &binary));
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, name_all, binary) == 0);
    /* Meanwhile the context is this thread's to use, and even to free. */
    in_memory();
    perfcore_context_free(context);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    perfcore_binary_free(binary);
}

int main(void) {
    size_t length;
    spin = load("spin"), stripped = load("spin.stripped"), debug = load("spin.debug"), packed = load("spin.xz");
    for (size_t i = 0; i < END; i++) addresses[i] = i;
    OK(perfcore_context_new(NULL, &context));
    OK(perfcore_build_id(context, spin.bytes, spin.size, id, &length));
    CHECK((expected = strdup(ANSWERS(IN(spin)))));
    on_disk();
    as_a_session_does();
    from_many_threads();
    return 0;
}
