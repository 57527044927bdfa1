/* Tests what needs Linux. Run it as root, in the folder of the fixtures. */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static perfcore_context *context;
static volatile int sink;

static __attribute__((noinline)) uint64_t return_address(void) {
    return sink++, (uintptr_t)__builtin_return_address(0);
}

enum { INLINED_LINE = __LINE__ + 1 };
static inline __attribute__((always_inline)) uint64_t inlined(void) { return return_address(); }

static __attribute__((noinline)) void own_code_has_lines_and_inlines(perfcore_session *session) {
    uint64_t address = inlined(), line = __LINE__;
    perfcore_frame frame;
    const perfcore_symbol *symbol;
    OK(perfcore_session_locate(session, getpid(), &address, 1, 0, &frame));
    OK(perfcore_session_symbolize(session, &frame, 1, PERFCORE_LINES | PERFCORE_INLINES, &symbol));
    CHECK(SAME(symbol->function, "inlined") && symbol->line == INLINED_LINE && strstr(symbol->file, "live.c"));
    CHECK(strstr(symbol->outer->function, __func__) && symbol->outer->line == line && !symbol->outer->outer);
    OK(perfcore_session_symbolize(session, &frame, 1, PERFCORE_LINES, &symbol));
    CHECK(strstr(symbol->function, __func__) && symbol->line == INLINED_LINE && !symbol->outer);
}

/* The stack is unwound in place. Its frames above this one do not change meanwhile. */
static __attribute__((noinline)) void own_stack_is_unwound(perfcore_session *session, char **stack_end) {
    uint64_t values[3];
#if defined(__x86_64__)
    perfcore_snapshot snapshot = {.arch = PERFCORE_ARCH_X86_64, .register_mask = 7 << 6};
    __asm__ volatile("mov %%rbp, (%0); mov %%rsp, 8(%0); lea (%%rip), %%rax; mov %%rax, 16(%0)"
                     : : "D"(values) : "rax", "memory");
#else
    perfcore_snapshot snapshot = {.arch = PERFCORE_ARCH_ARM64, .register_mask = 13ull << 29};
    __asm__ volatile("mov x9, sp; adr x10, .; stp x29, x9, [%0]; str x10, [%0, 16]"
                     : : "r"(values) : "x9", "x10", "memory");
#endif
    snapshot.size = sizeof snapshot, snapshot.pid = getpid(), snapshot.registers = values;
    snapshot.stack = (void *)values[1], snapshot.stack_size = (uintptr_t)stack_end - values[1];
    perfcore_frame frames[16];
    const perfcore_symbol *symbols[2];
    perfcore_stack_end end;
    size_t count;
    OK(perfcore_session_unwind(session, &snapshot, frames, 16, &count, &end));
    CHECK(count >= 3 && frames[1].address == (uintptr_t)__builtin_return_address(0));
    OK(perfcore_session_symbolize(session, frames, 2, 0, symbols));
    CHECK(strstr(symbols[0]->function, __func__) && SAME(symbols[1]->function, "main"));
    OK(perfcore_session_unwind(session, &snapshot, frames, 2, &count, &end));
    CHECK(count == 2 && end == PERFCORE_STACK_TOO_DEEP);
    snapshot.register_mask = 1;
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_session_unwind(session, &snapshot, frames, 16, &count, &end));
}

static void the_running_kernel_has_names(perfcore_session *session) {
    FILE *list = fopen("/proc/kallsyms", "r");
    char line[1024];
    while (fgets(line, sizeof line, list) && !strstr(line, " T schedule\n")) {}
    fclose(list);
    OK(perfcore_session_add_process(session, PERFCORE_KERNEL));
    CHECK(SAME(name(session, PERFCORE_KERNEL, strtoull(line, NULL, 16) + 4)->function, "schedule"));
}

static void each_region_is_counted_from_zero(void) {
    perfcore_counters_options options = {sizeof options, PERFCORE_SCOPE_THREAD, 0, "no-such-event"};
    perfcore_counters *counters;
    perfcore_count count;
    const char *event;
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_counters_open(context, &options, &counters));
    CHECK(strstr(perfcore_context_message(context), "no-such-event"));
    options.events = "task-clock,page-faults";
    OK(perfcore_counters_open(context, &options, &counters));
    GIVES(PERFCORE_NOT_COUNTED, perfcore_counters_read(counters, 0, &count, NULL));
    for (int round = 0; round < 3; round++) {
        size_t pages = 400, page = sysconf(_SC_PAGESIZE);
        char *fresh = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        OK(perfcore_counters_start(counters));
        for (size_t i = 0; i < pages; i++) fresh[i * page] = 1;
        OK(perfcore_counters_stop(counters));
        OK(perfcore_counters_read(counters, 1, &count, &event));
        CHECK(SAME(event, "page-faults") && count.scaled >= pages && (round == 0 || count.scaled < 2 * pages));
        munmap(fresh, pages * page);
    }
    GIVES(PERFCORE_END, perfcore_counters_read(counters, 2, &count, &event));
    perfcore_counters_free(counters);
}

struct tally { perfcore_session *session; size_t samples, spinning; };

static __attribute__((noinline)) void spin(void) {
    for (;;) sink++;
}

static int on_sample(void *user, const perfcore_sample *sample) {
    struct tally *tally = user;
    const perfcore_symbol *symbol;
    OK(perfcore_session_symbolize(tally->session, sample->frames, 1, 0, &symbol));
    tally->samples++, tally->spinning += SAME(symbol->function, "spin");
    return 0;
}

static void a_child_cannot_stop_its_parents_sampler(void) {
    perfcore_session *session;
    perfcore_sampler *sampler;
    int status;
    OK(perfcore_session_new(context, NULL, &session));
    OK(perfcore_sampler_open(session, NULL, &sampler));
    if (fork() == 0) {
        GIVES(PERFCORE_INVALID_STATE, perfcore_sampler_stop(sampler));
        perfcore_sampler_free(sampler);
        execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    CHECK(wait(&status) > 0 && status == 0);
    OK(perfcore_sampler_stop(sampler));
    perfcore_sampler_free(sampler);
    perfcore_session_free(session);
}

static void another_process_is_sampled(void) {
    struct tally tally = {0};
    perfcore_session_options wanted = {sizeof wanted, .on_sample = on_sample, .user = &tally};
    perfcore_sampler_options options = {sizeof options, "cpu-clock:u", .ring_pages = 2, .frequency = 997};
    perfcore_sampler *sampler, *second;
    struct pollfd ready = {.events = POLLIN};
    if (!(options.id = fork())) prctl(PR_SET_PDEATHSIG, SIGKILL), spin();
    OK(perfcore_session_new(context, &wanted, &tally.session));
    OK(perfcore_sampler_open(tally.session, &options, &sampler));
    GIVES(PERFCORE_INVALID_STATE, perfcore_sampler_open(tally.session, &options, &second));
    OK(perfcore_sampler_descriptor(sampler, &ready.fd));
    while (tally.samples < 200) {
        CHECK(poll(&ready, 1, 60000) == 1);
        OK(perfcore_sampler_drain(sampler));
    }
    OK(perfcore_sampler_stop(sampler));
    GIVES(PERFCORE_INVALID_STATE, perfcore_sampler_drain(sampler));
    CHECK(!kill(options.id, SIGKILL) && wait(NULL) > 0);
    /* Valgrind runs a translation of the code. */
    CHECK(getenv("UNDER_VALGRIND") || tally.spinning > tally.samples / 2);
    perfcore_session_free(tally.session);
    perfcore_sampler_free(sampler);
}

int main(int argc, char **argv) {
    perfcore_session *session;
    OK(perfcore_context_new(NULL, &context));
    OK(perfcore_session_new(context, NULL, &session));
    GIVES(PERFCORE_SYSTEM_ERROR, perfcore_session_read_file(session, "absent.data"));
    CHECK(strstr(perfcore_context_message(context), "absent.data: No such file"));
    GIVES(PERFCORE_SYSTEM_ERROR, perfcore_session_add_process(session, 0x7fffffff));
    OK(perfcore_session_add_process(session, getpid()));
    own_code_has_lines_and_inlines(session);
    own_stack_is_unwound(session, argv + argc);
    the_running_kernel_has_names(session);
    GIVES(PERFCORE_WRONG_FORMAT, perfcore_session_read_file(session, "spin"));
    perfcore_session_free(session);
    each_region_is_counted_from_zero();
    a_child_cannot_stop_its_parents_sampler();
    another_process_is_sampled();
    perfcore_context_free(context);
    return 0;
}
