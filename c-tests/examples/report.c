/* Prints where the samples of a recording fell. Usage: report FILE, or - for standard input. */
#include <inttypes.h>
#include <perfcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct row { const char *comm, *module, *function; uint64_t samples, period; };
struct table { perfcore_session *session; const perfcore_event *event; struct row *rows, total; size_t count; };

static int add_stack(void *user, const perfcore_sample *stack) {
    struct table *table = user;
    const perfcore_symbol *symbol;
    if (stack->event != table->event) return 0;
    if (perfcore_session_symbolize(table->session, stack->frames, 1, 0, &symbol)) return 1;
    /* Names live as long as the session, and equal names are one pointer. */
    struct row key = {stack->comm, stack->frames[0].module->name, symbol->function, 0, 0};
    struct row *row = table->rows;
    size_t i = 0;
    while (i < table->count && (row[i].comm != key.comm || row[i].module != key.module ||
                                row[i].function != key.function)) i++;
    if (i == table->count) {
        if (!(row = realloc(row, (i + 1) * sizeof *row))) return 1;
        (table->rows = row)[table->count++] = key;
    }
    row[i].samples += stack->count, table->total.samples += stack->count;
    row[i].period += stack->period, table->total.period += stack->period;
    return 0;
}

static int heaviest_first(const void *a, const void *b) {
    const struct row *left = a, *right = b;
    return (left->period < right->period) - (left->period > right->period);
}

static perfcore_status print_event(perfcore_session *session, const perfcore_event *event) {
    struct table table = {.session = session, .event = event};
    perfcore_status status = perfcore_session_walk(session, add_stack, &table);
    if (table.count) qsort(table.rows, table.count, sizeof *table.rows, heaviest_first);
    printf("# %" PRIu64 "\t%" PRIu64 "\t%s\n", table.total.samples, table.total.period, event->name);
    for (size_t i = 0; i < table.count; i++) {
        struct row row = table.rows[i];
        printf("%" PRIu64 "\t%" PRIu64 "\t%s\t%s\t%s\n", row.samples, row.period, row.comm, row.module,
               *row.function ? row.function : "[unknown]");
    }
    free(table.rows);
    return status;
}

static perfcore_status read_input(perfcore_session *session) {
    char piece[4096];
    for (size_t size; (size = fread(piece, 1, sizeof piece, stdin)) != 0;) {
        perfcore_status status = perfcore_session_feed(session, piece, size);
        if (status) return status;
    }
    return perfcore_session_finish(session);
}

static void warn(void *stream, const char *warning) { fprintf(stream, "report: %s\n", warning); }

int main(int argc, char **argv) {
    perfcore_context_options budget = {sizeof budget, .limit = 1 << 30, .on_warning = warn, .user = stderr};
    perfcore_session_options options = {sizeof options, .flags = PERFCORE_AGGREGATE | PERFCORE_SEARCH_DISK,
                                        .max_frames = 1};
    perfcore_context *context;
    perfcore_session *session;
    const perfcore_event *event;
    if (argc != 2 || perfcore_context_new(&budget, &context)) return fputs("usage: report FILE\n", stderr), 2;

    perfcore_status status = perfcore_session_new(context, &options, &session);
    if (!status) status = strcmp(argv[1], "-") ? perfcore_session_read_file(session, argv[1]) : read_input(session);
    for (size_t i = 0; !status && perfcore_session_event(session, i, &event) == PERFCORE_OK; i++)
        status = print_event(session, event);
    if (status) warn(stderr, perfcore_context_message(context));
    perfcore_session_free(session);
    perfcore_context_free(context);
    return status != PERFCORE_OK;
}
