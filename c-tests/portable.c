/* Tests what every build has. Run it in the folder of the fixtures. */
#include "check.h"

static perfcore_context *context;
static struct file program, recording;
static char last_warning[512];

static perfcore_session *open_session(const perfcore_session_options *options) {
    perfcore_session *session;
    OK(perfcore_session_new(context, options, &session));
    return session;
}

static void add_text(perfcore_session *session, uint32_t kind, const char *path, const char *text) {
    OK(perfcore_session_add_file(session, kind, path, text, strlen(text)));
}

static void map(perfcore_session *session, uint32_t pid, const char *path, uint64_t start, uint64_t offset) {
    perfcore_mapping mapping = {sizeof mapping, path, .pid = pid, .start = start, .length = 1 << 16,
                                .file_offset = offset};
    OK(perfcore_session_add_mapping(session, &mapping));
}

static int append(void *text, const void *bytes, size_t size) {
    strncat(text, bytes, size);
    return 0;
}

static void wrong_arguments_are_errors(void) {
    perfcore_session *session = open_session(NULL), *other = session;
    const perfcore_symbol *symbol;
    perfcore_frame frame = {0};
    uint64_t address = 1;
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_new(NULL, NULL, &other));
    CHECK(other == NULL);
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_context_new(NULL, NULL));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_finish(NULL));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_feed(session, NULL, 1));
    CHECK(strstr(perfcore_context_message(context), "`bytes`"));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_feed(session, "", SIZE_MAX));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_add_mapping(session, NULL));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_add_file(session, 99, "", "", 0));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_add_file(session, PERFCORE_FILE_ELF, NULL, "", 0));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_walk(session, NULL, NULL));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_write(session, 99, 0, 0, append, NULL));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_symbolize(session, &frame, 1, 0, &symbol));
    OK(perfcore_session_locate(session, 1, &address, 1, 1, &frame));
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_symbolize(session, &frame, 1, 64, &symbol));
    other = open_session(NULL);
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_symbolize(other, &frame, 1, 0, &symbol));
    GIVES(PERFCORE_WRONG_FORMAT, perfcore_session_read(other, program.bytes, program.size));
    GIVES(PERFCORE_WRONG_FORMAT,
          perfcore_session_add_file(other, PERFCORE_FILE_ELF, "", recording.bytes, recording.size));
    perfcore_session_free(other);
    perfcore_session_free(session);
    perfcore_session_free(NULL);
    CHECK(SAME(perfcore_status_message(PERFCORE_NOT_COUNTED), "not counted"));
    CHECK(SAME(perfcore_status_message(1000), "unknown status"));
}

static void structs_may_grow(void) {
    struct { perfcore_session_options known; size_t added; } newer = {{.size = sizeof newer}, 0};
    perfcore_session *session = open_session(&newer.known);
    perfcore_session_free(session);
    newer.added = 1;
    GIVES(PERFCORE_UNSUPPORTED, perfcore_session_new(context, &newer.known, &session));
    newer.known.size = 0;
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_new(context, &newer.known, &session));
}

static void counters_are_scaled_before_they_are_summed(void) {
    perfcore_reading readings[] = {{0, 100, 0}, {1000, 100, 10}, {1, 100, 100}};
    perfcore_count sum;
    perfcore_spread spread = {0};
    GIVES(PERFCORE_NOT_COUNTED, perfcore_count_sum(readings, 1, &sum));
    OK(perfcore_count_sum(readings, 3, &sum));
    CHECK(sum.scaled == 10001 && sum.raw.value == 1001 && sum.raw.running == 110);
    OK(perfcore_spread_add(&spread, 10));
    OK(perfcore_spread_add(&spread, 16));
    CHECK(spread.count == 2 && spread.mean == 13 && spread.error > 2.999 && spread.error < 3.001);
}

static void files_are_decompressed_and_identified(const char *path) {
    struct file packed = load(path), wanted = load("spin.id");
    unsigned char *plain = malloc(program.size), id[PERFCORE_BUILD_ID_SIZE];
    char text[2 * sizeof id + 1];
    size_t size;
    GIVES(PERFCORE_BUFFER_TOO_SMALL, perfcore_decompress(context, packed.bytes, packed.size, NULL, 0, &size));
    CHECK(size == program.size);
    OK(perfcore_decompress(context, packed.bytes, packed.size, plain, size, &size));
    CHECK(memcmp(plain, program.bytes, size) == 0);
    GIVES(PERFCORE_TRUNCATED, perfcore_decompress(context, packed.bytes, packed.size / 2, plain, size, &size));
    OK(perfcore_build_id(context, packed.bytes, packed.size, id, &size));
    for (size_t i = 0; i < size; i++) sprintf(text + 2 * i, "%02x", id[i]);
    CHECK(size == sizeof id && memcmp(text, wanted.bytes, 2 * size) == 0);
    free(plain), free(packed.bytes), free(wanted.bytes);
}

static void pieces_of_any_size_give_the_same(void) {
    struct workload workload = {recording, program, 0, false};
    struct findings whole, fed;
    OK(run_workload(context, &workload, &whole));
    CHECK(whole.in_hot > whole.all / 2 && whole.with_callers == whole.in_hot && whole.unwound_frames == 2);
    for (workload.piece = 1; workload.piece < recording.size; workload.piece *= 61) {
        OK(run_workload(context, &workload, &fed));
        CHECK(memcmp(&whole, &fed, sizeof fed) == 0);
    }
}

struct seen { perfcore_session *session; size_t records, samples; uint64_t time; perfcore_frame frame; };

static int on_record(void *seen, const perfcore_record *record) {
    ((struct seen *)seen)->records += record->kind == 9 && record->event->index == 0;
    return 0;
}

static int on_sample(void *user, const perfcore_sample *sample) {
    struct seen *seen = user;
    CHECK(sample->time >= seen->time && sample->frame_count == 1 && SAME(sample->comm, "spin"));
    GIVES(PERFCORE_INVALID_STATE, perfcore_session_finish(seen->session));
    if (SAME(sample->frames[0].module->name, "spin")) seen->frame = sample->frames[0];
    seen->time = sample->time, seen->samples++;
    return 0;
}

static int free_and_stop(void *seen, const perfcore_sample *sample) {
    perfcore_session_free(((struct seen *)seen)->session);
    return sample->event->name != NULL;
}

static void a_missed_frame_is_named_once_its_file_is_added(void) {
    struct seen seen = {0};
    perfcore_session_options options = {sizeof options, .max_frames = 1, .on_record = on_record,
                                        .on_sample = on_sample, .user = &seen};
    perfcore_session *session = seen.session = open_session(&options);
    struct file other = load("other"), stripped = load("spin.stripped"), debug = load("spin.debug");
    const perfcore_event *event;
    const perfcore_symbol *symbol;
    OK(perfcore_session_read(session, recording.bytes, recording.size));
    GIVES(PERFCORE_INVALID_STATE, perfcore_session_feed(session, "", 0));
    GIVES(PERFCORE_INVALID_STATE, perfcore_session_walk(session, on_sample, &seen));
    CHECK(seen.samples > 0 && seen.samples == seen.records && strlen(seen.frame.module->build_id) == 40);
    OK(perfcore_session_event(session, 0, &event));
    CHECK(SAME(event->name, "cpu-clock:u"));
    GIVES(PERFCORE_END, perfcore_session_event(session, 9, &event));

    const struct { struct file file; perfcore_miss before; } steps[] = {
        {other, PERFCORE_MISS_NOT_FOUND}, {stripped, PERFCORE_MISS_OTHER_BUILD}, {debug, PERFCORE_MISS_STRIPPED}};
    for (size_t i = 0; i < 3; i++) {
        OK(perfcore_session_symbolize(session, &seen.frame, 1, 0, &symbol));
        CHECK(symbol->miss == steps[i].before && *symbol->reason);
        CHECK(symbol->miss == PERFCORE_MISS_STRIPPED ? !strncmp(symbol->function, "spin+0x", 7) : !*symbol->function);
        OK(perfcore_session_add_file(session, PERFCORE_FILE_ELF, seen.frame.module->path, steps[i].file.bytes,
                                     steps[i].file.size));
    }
    OK(perfcore_session_symbolize(session, &seen.frame, 1, 0, &symbol));
    CHECK(symbol->miss == PERFCORE_MISS_NONE && *symbol->function);
    perfcore_session_free(session);
    free(other.bytes), free(stripped.bytes), free(debug.bytes);

    options.on_sample = free_and_stop;
    seen.session = open_session(&options);
    GIVES(PERFCORE_STOPPED, perfcore_session_read(seen.session, recording.bytes, recording.size));
}

static void a_cut_recording_is_a_warning(void) {
    perfcore_session *session = open_session(NULL);
    OK(perfcore_session_feed(session, recording.bytes, recording.size / 2));
    last_warning[0] = 0;
    OK(perfcore_session_finish(session));
    CHECK(last_warning[0]);
    perfcore_session_free(session);
}

static void the_kernel_and_generated_code_have_names(void) {
    perfcore_session *session = open_session(NULL);
    struct file module = load("module.ko.xz");
    add_text(session, PERFCORE_FILE_KALLSYMS, "", "c1000000 T _text\nc1000100 T schedule\nc1000200 T _etext\n");
    map(session, PERFCORE_KERNEL, "[kernel.kallsyms]", 0xc2000000, 0xc2000000);
    const perfcore_symbol *symbol = name(session, PERFCORE_KERNEL, 0xc2000108);
    CHECK(SAME(symbol->function, "schedule") && symbol->offset == 8);
    OK(perfcore_session_add_file(session, PERFCORE_FILE_ELF, "/m.ko.xz", module.bytes, module.size));
    map(session, PERFCORE_KERNEL, "/m.ko.xz", 0xbf000000, 0);
    CHECK(SAME(name(session, PERFCORE_KERNEL, 0xbf000004)->function, "hot"));

    add_text(session, PERFCORE_FILE_JIT_MAP, "/tmp/perf-7.map", "1000 10 first\n1010 10 second\n");
    map(session, 7, "//anon", 0x1000, 0);
    CHECK(name(session, 7, 0x1020)->miss == PERFCORE_MISS_NO_SYMBOL);
    CHECK(name(session, 8, 0x1000)->miss == PERFCORE_MISS_UNMAPPED);

    /* As a return address, the second follows a call in `first`. */
    uint64_t addresses[] = {0x1010, 0x1010};
    perfcore_frame frames[2];
    perfcore_stack stack = {sizeof stack, "bytes", "worker", frames, 2, 7, 7, 21};
    char folded[100] = "";
    OK(perfcore_session_locate(session, 7, addresses, 2, 1, frames));
    OK(perfcore_session_add_stack(session, &stack));
    OK(perfcore_session_clear(session));
    OK(perfcore_session_add_stack(session, &stack));
    OK(perfcore_session_add_stack(session, &stack));
    stack.event = "objects";
    OK(perfcore_session_add_stack(session, &stack));
    for (size_t event = 0; event < 2; event++)
        OK(perfcore_session_write(session, PERFCORE_FORMAT_FOLDED, event, 0, append, folded));
    CHECK(SAME(folded, "worker;first;second 42\nworker;first;second 21\n"));
    perfcore_session_free(session);
    free(module.bytes);
}

static void on_warning(void *copy, const char *warning) { strcpy(copy, warning); }

int main(void) {
    static char arena[32 << 20];
    perfcore_context_options options = {sizeof options, .arena = arena, .arena_size = sizeof arena,
                                        .on_warning = on_warning, .user = last_warning};
    OK(perfcore_context_new(&options, &context));
    program = load("spin"), recording = load("spin.data");
    size_t at_rest = used(context);

    wrong_arguments_are_errors();
    structs_may_grow();
    counters_are_scaled_before_they_are_summed();
    files_are_decompressed_and_identified("spin.gz");
    files_are_decompressed_and_identified("spin.xz");
    files_are_decompressed_and_identified("spin.zst");
    pieces_of_any_size_give_the_same();
    a_missed_frame_is_named_once_its_file_is_added();
    a_cut_recording_is_a_warning();
    the_kernel_and_generated_code_have_names();
    CHECK(used(context) == at_rest);

    perfcore_session *survivor = open_session(NULL);
    perfcore_context_free(context);
    CHECK(name(survivor, 1, 1)->miss == PERFCORE_MISS_UNMAPPED);
    perfcore_session_free(survivor);
    free(program.bytes), free(recording.bytes);
    return 0;
}
