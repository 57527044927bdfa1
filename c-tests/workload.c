#include "workload.h"

struct run {
    perfcore_session *session;
    const struct workload *workload;
    struct findings *findings;
    perfcore_status failure;
    /* A sample in hot, from which a stack is made up. */
    uint64_t in_hot, return_address, offset_in_hot;
    uint32_t pid;
};

#define TRY(call) \
    ((run->failure = (call)) == PERFCORE_OUT_OF_MEMORY && run->workload->retries ? (run->failure = (call)) \
                                                                                 : run->failure)

static bool same(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static int on_sample(void *user, const perfcore_sample *sample) {
    struct run *run = user;
    const perfcore_symbol *symbol;
    if (sample->frame_count < 2 || !same(sample->frames[0].module->name, "spin")) return 0;
    if (TRY(perfcore_session_symbolize(run->session, sample->frames, 1, 0, &symbol))) return 1;
    if (!same(symbol->function, "hot")) return 0;
    run->in_hot = sample->frames[0].address, run->offset_in_hot = symbol->offset;
    run->return_address = sample->frames[1].address, run->pid = sample->pid;
    return 0;
}

static int on_stack(void *user, const perfcore_sample *stack) {
    struct run *run = user;
    struct findings *findings = run->findings;
    const perfcore_symbol *symbols[3];
    size_t count = stack->frame_count < 3 ? stack->frame_count : 3;
    if (TRY(perfcore_session_symbolize(run->session, stack->frames, count, PERFCORE_LINES, symbols))) return 1;
    findings->all += stack->count;
    if (symbols[0]->miss == PERFCORE_MISS_OUT_OF_MEMORY) findings->short_of_memory += stack->count;
    if (!same(symbols[0]->function, "hot")) return 0;
    findings->in_hot += stack->count;
    if (count < 3) return 0;
    bool is_right = same(symbols[1]->function, "outer") && same(symbols[2]->function, "main");
    *(is_right ? &findings->with_callers : &findings->misnamed) += stack->count;
    return 0;
}

static int on_output(void *user, const void *bytes, size_t size) {
    (void)bytes;
    *(uint64_t *)user += size;
    return 0;
}

static perfcore_status read_recording(perfcore_session *session, const struct workload *workload) {
    struct file left = workload->recording;
    if (!workload->piece) return perfcore_session_read(session, left.bytes, left.size);
    while (left.size) {
        size_t size = left.size < workload->piece ? left.size : workload->piece;
        perfcore_status status = perfcore_session_feed(session, left.bytes, size);
        if (status) return status;
        left.bytes += size, left.size -= size;
    }
    return perfcore_session_finish(session);
}

/* At a function's first instruction, the return address is all that it has on the stack. */
static perfcore_status unwind(struct run *run) {
    enum { SP = 7, IP = 8 };
    uint64_t registers[] = {0x7000, run->in_hot - run->offset_in_hot};
    perfcore_snapshot snapshot = {sizeof snapshot, registers, &run->return_address, sizeof run->return_address,
                                  run->pid, PERFCORE_ARCH_X86_64, 1 << SP | 1 << IP};
    perfcore_frame frames[4];
    perfcore_stack_end end;
    size_t count;
    if (!TRY(perfcore_session_unwind(run->session, &snapshot, frames, 4, &count, &end)) &&
        end == PERFCORE_STACK_SHORT_COPY && frames[count - 1].address == run->return_address)
        run->findings->unwound_frames = count;
    return run->failure;
}

static perfcore_status analyse(struct run *run, const char *path) {
    perfcore_session *session = run->session;
    struct file program = run->workload->program;
    if (TRY(perfcore_session_add_file(session, PERFCORE_FILE_ELF, path, program.bytes, program.size)))
        return run->failure;
    perfcore_status status = read_recording(session, run->workload);
    if (!status) status = perfcore_session_walk(session, on_stack, run);
    if (status) return status == PERFCORE_STOPPED ? run->failure : status;
    if (run->in_hot && unwind(run)) return run->failure;
    for (uint32_t format = PERFCORE_FORMAT_FOLDED; format <= PERFCORE_FORMAT_PPROF; format++) {
        uint64_t size;
        if (TRY((size = 0, perfcore_session_write(session, format, 0, 0, on_output, &size)))) break;
        run->findings->bytes_written += size;
    }
    return run->failure;
}

perfcore_status run_workload(perfcore_context *context, const struct workload *workload,
                             struct findings *findings) {
    struct run state = {.workload = workload, .findings = findings}, *run = &state;
    perfcore_session_options options = {sizeof options, .flags = PERFCORE_AGGREGATE, .on_sample = on_sample,
                                        .user = run};
    *findings = (struct findings){0};
    if (TRY(perfcore_session_new(context, &options, &run->session))) return run->failure;
    /* The recordings have build IDs in their mappings, so the path does not matter. */
    perfcore_status status = analyse(run, "elsewhere");
    perfcore_session_free(run->session);
    return status;
}
