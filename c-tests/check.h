/* What the hosted tests share. */
#include <perfcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workload.h"

#define CHECK(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #holds), exit(1)))
#define GIVES(status, call) check_status(status, call, __FILE__, __LINE__)
#define OK(call) GIVES(PERFCORE_OK, call)
#define SAME(a, b) (strcmp(a, b) == 0)

static inline void check_status(perfcore_status wanted, perfcore_status got, const char *file, int line) {
    if (got == wanted) return;
    fprintf(stderr, "%s:%d: got \"%s\", not \"%s\"\n", file, line, perfcore_status_message(got),
            perfcore_status_message(wanted));
    exit(1);
}

/* The block has no spare byte, so that a read past its end is caught. */
static inline struct file load(const char *path) {
    FILE *stream = fopen(path, "rb");
    CHECK(stream && fseek(stream, 0, SEEK_END) == 0);
    struct file file = {NULL, (size_t)ftell(stream)};
    rewind(stream);
    CHECK((file.bytes = malloc(file.size)) && fread(file.bytes, 1, file.size, stream) == file.size);
    fclose(stream);
    return file;
}

static inline size_t used(const perfcore_context *context) {
    size_t now, peak;
    OK(perfcore_context_memory(context, &now, &peak));
    return now;
}

static inline const perfcore_symbol *name(perfcore_session *session, uint32_t pid, uint64_t address) {
    perfcore_frame frame;
    const perfcore_symbol *symbol;
    OK(perfcore_session_locate(session, pid, &address, 1, 1, &frame));
    OK(perfcore_session_symbolize(session, &frame, 1, 0, &symbol));
    return symbol;
}
