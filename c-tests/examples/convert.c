/* Turns a recording into JSON, a line for the header and for each event, record and sample.
 * Usage: convert FILE. Addresses and bit sets are strings of hexadecimal, which no JSON reader rounds. */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <perfcore.h>
#include <stdio.h>

static perfcore_session *session;

/* Names come from the recording, so they may hold anything. A byte beyond ASCII becomes that code point. */
static void quoted(const char *text) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\') printf("\\u%04x", *at);
        else putchar(*at);
    putchar('"');
}

static void text(const char *key, const char *value) { printf(",\"%s\":", key), quoted(value); }
static void number(const char *key, uint64_t value) { printf(",\"%s\":%" PRIu64, key, value); }
static void hex(const char *key, uint64_t value) { printf(",\"%s\":\"%" PRIx64 "\"", key, value); }
static void known(const char *key, uint32_t value) { if (value != UINT32_MAX) number(key, value); }
static const char *comma(size_t index) { return index ? "," : ""; }

static void bytes(const char *key, const void *start, size_t size) {
    printf(",\"%s\":\"", key);
    for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char *)start)[i]);
    putchar('"');
}

static void words(const char *key, const uint64_t *values, size_t count) {
    printf(",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) printf("%s\"%" PRIx64 "\"", comma(i), values[i]);
    putchar(']');
}

static int place(const perfcore_frame *frame) {
    const perfcore_symbol *symbol;
    if (perfcore_session_symbolize(session, frame, 1, 0, &symbol)) return 1;
    printf("{\"address\":\"%" PRIx64 "\"", frame->address);
    text("module", frame->module->path), text("function", symbol->function), putchar('}');
    return 0;
}

static int branches(const perfcore_sample *sample) {
    printf(",\"branches\":[");
    for (size_t i = 0; i < sample->branch_count; i++) {
        const perfcore_branch *branch = &sample->branches[i];
        uint64_t ends[] = {branch->from, branch->to};
        perfcore_frame frames[2];
        if (perfcore_session_locate(session, sample->pid, ends, 2, 2, frames)) return 1;
        printf("%s{\"from\":", comma(i));
        if (place(&frames[0]) || (printf(",\"to\":"), place(&frames[1]))) return 1;
        number("mispredicted", branch->is_mispredicted), number("predicted", branch->is_predicted);
        number("in_transaction", branch->is_in_transaction), number("aborted", branch->is_aborted);
        number("cycles", branch->cycles), number("type", branch->kind), number("new_type", branch->new_kind);
        number("speculation", branch->speculation), number("privilege", branch->privilege);
        hex("counters", branch->counters), putchar('}');
    }
    putchar(']'), hex("branch_hardware_index", sample->branch_hardware_index);
    return 0;
}

static void registers(const char *key, perfcore_registers set) {
    printf(",\"%s\":{\"abi\":%" PRIu64, key, set.abi);
    hex("mask", set.mask), words("values", set.values, set.count), putchar('}');
}

static void readings(const perfcore_sample *sample) {
    number("time_enabled", sample->time_enabled), number("time_running", sample->time_running);
    printf(",\"readings\":[");
    for (size_t i = 0; i < sample->reading_count; i++) {
        printf("%s{\"value\":%" PRIu64, comma(i), sample->readings[i].value);
        number("id", sample->readings[i].id), number("lost", sample->readings[i].lost), putchar('}');
    }
    putchar(']');
}

static void fields(const perfcore_sample *sample) {
    printf(",\"fields\":{");
    for (size_t i = 0; i < sample->field_count; i++) {
        const perfcore_field *field = &sample->fields[i];
        printf("%s", comma(i)), quoted(field->name), putchar(':');
        if (field->kind == PERFCORE_FIELD_TEXT) quoted(field->text);
        if (field->kind == PERFCORE_FIELD_ARRAY) putchar('[');
        for (size_t n = 0; n < field->count; n++)
            if (field->is_signed) printf("%s%" PRId64, comma(n), (int64_t)field->numbers[n]);
            else printf("%s%" PRIu64, comma(n), field->numbers[n]);
        if (field->kind == PERFCORE_FIELD_ARRAY) putchar(']');
    }
    putchar('}');
}

static void origin(const char *type, const perfcore_record *record, const perfcore_event *event) {
    printf("{\"type\":\"%s\"", type), number("offset", record->offset), hex("misc", record->misc);
    if (event) number("event", event->index);
    known("pid", record->pid), known("tid", record->tid), known("cpu", record->cpu);
    number("time", record->time), number("id", record->id), number("stream_id", record->stream_id);
}

static int on_record(void *user, const perfcore_record *record) {
    if (record->kind == PERF_RECORD_SAMPLE) return 0;
    origin("record", record, record->event), number("kind", record->kind);
    bytes("body", record->body, record->body_size), puts("}");
    return ferror((FILE *)user);
}

static int on_sample(void *user, const perfcore_sample *sample) {
    uint64_t has = sample->event->attr_sample_type;
    origin("sample", sample->record, sample->event), text("comm", sample->comm), number("period", sample->period);
    printf(",\"stack\":[");
    for (size_t i = 0; i < sample->frame_count; i++)
        if (printf("%s", comma(i)), place(&sample->frames[i])) return 1;
    putchar(']');
    if (has & PERF_SAMPLE_CALLCHAIN) words("callchain", sample->callchain, sample->callchain_count);
    if (has & PERF_SAMPLE_ADDR) hex("data_address", sample->data_address);
    if (has & PERF_SAMPLE_READ) readings(sample);
    if (has & PERF_SAMPLE_RAW) bytes("raw", sample->raw, sample->raw_size), fields(sample);
    if (has & PERF_SAMPLE_BRANCH_STACK && branches(sample)) return 1;
    if (has & PERF_SAMPLE_REGS_USER) registers("user_registers", sample->user_registers);
    if (has & PERF_SAMPLE_REGS_INTR) registers("interrupt_registers", sample->interrupt_registers);
    if (has & PERF_SAMPLE_STACK_USER) bytes("user_stack", sample->user_stack, sample->user_stack_size);
    if (has & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT)) number("weight", sample->weight);
    if (has & PERF_SAMPLE_WEIGHT_STRUCT) number("weight2", sample->weight2), number("weight3", sample->weight3);
    if (has & PERF_SAMPLE_DATA_SRC) hex("data_source", sample->data_source);
    if (has & PERF_SAMPLE_TRANSACTION) hex("transaction", sample->transaction);
    if (has & PERF_SAMPLE_PHYS_ADDR) hex("physical_address", sample->physical_address);
    if (has & PERF_SAMPLE_CGROUP) number("cgroup", sample->cgroup);
    if (has & PERF_SAMPLE_DATA_PAGE_SIZE) number("data_page_size", sample->data_page_size);
    if (has & PERF_SAMPLE_CODE_PAGE_SIZE) number("code_page_size", sample->code_page_size);
    if (has & PERF_SAMPLE_AUX) bytes("aux", sample->aux, sample->aux_size);
    puts("}");
    return ferror((FILE *)user);
}

static void print_event(const perfcore_event *event) {
    const struct perf_event_attr *attr = event->attr;
    printf("{\"type\":\"event\""), number("event", event->index), text("name", event->name);
    number("leader", event->leader), words("ids", event->ids, event->id_count);
    number("attr_type", attr->type), hex("config", attr->config), hex("sample_type", attr->sample_type);
    number(attr->freq ? "sample_freq" : "sample_period", attr->sample_period);
    number("exclude_kernel", attr->exclude_kernel), number("precise_ip", attr->precise_ip);
    bytes("attr", attr, attr->size < 64 ? 64 : attr->size < event->attr_size ? attr->size : event->attr_size), puts("}");
}

static perfcore_status print_header(void) {
    const perfcore_header *header;
    const void *section;
    size_t size;
    perfcore_status status = perfcore_session_header(session, &header);
    if (status) return status;
    printf("{\"type\":\"header\""), text("hostname", header->hostname), text("os_release", header->os_release);
    text("arch", header->arch), text("version", header->version), text("cpu", header->cpu_description);
    text("cpu_id", header->cpu_id), number("cpus_online", header->cpus_online);
    number("cpus_available", header->cpus_available), number("memory", header->memory);
    number("big_endian", header->is_big_endian), printf(",\"command_line\":[");
    for (size_t i = 0; i < header->argument_count; i++) printf("%s", comma(i)), quoted(header->arguments[i]);
    puts("]}");
    for (uint32_t feature = 0; feature < 256; feature++)
        if (perfcore_session_feature(session, feature, &section, &size) == PERFCORE_OK)
            printf("{\"type\":\"feature\",\"number\":%" PRIu32, feature), bytes("bytes", section, size), puts("}");
    return PERFCORE_OK;
}

static void warn(void *stream, const char *warning) { fprintf(stream, "convert: %s\n", warning); }

int main(int argc, char **argv) {
    perfcore_context_options budget = {sizeof budget, .on_warning = warn, .user = stderr};
    perfcore_session_options options = {sizeof options, .on_record = on_record, .on_sample = on_sample, .user = stdout};
    perfcore_context *context;
    const perfcore_event *event;
    if (argc != 2 || perfcore_context_new(&budget, &context)) return fputs("usage: convert FILE\n", stderr), 2;

    perfcore_status status = perfcore_session_new(context, &options, &session);
    if (!status) status = perfcore_session_read_file(session, argv[1]);
    /* A recording that was piped tells of itself among its records, so these come last. */
    if (!status) status = print_header();
    for (size_t i = 0; !status && perfcore_session_event(session, i, &event) == PERFCORE_OK; i++) print_event(event);
    if (status) warn(stderr, perfcore_context_message(context));
    perfcore_session_free(session);
    perfcore_context_free(context);
    return fflush(stdout) || status != PERFCORE_OK;
}
