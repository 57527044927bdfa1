/* Tests the in-process unwinder. Run it in the folder that has the plugins. */
#include "local.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

perfcore_local *local;

void same_as_libunwind(const uint64_t *stack, size_t depth, size_t first) {
#ifdef WITH_LIBUNWIND
    uint64_t theirs[DEPTH];
    size_t count = 0;
    unw_context_t registers;
    unw_cursor_t cursor;
    /* Its cache would keep the rules of a plugin that is gone. */
    unw_flush_cache(unw_local_addr_space, 0, 0);
    CHECK(unw_getcontext(&registers) == 0 && unw_init_local(&cursor, &registers) == 0);
    while (count < DEPTH && unw_step(&cursor) > 0) unw_get_reg(&cursor, UNW_REG_IP, &theirs[count++]);
    CHECK(first < depth && count >= depth - first);
    CHECK(memcmp(&theirs[count - (depth - first)], &stack[first], (depth - first) * sizeof *stack) == 0);
#else
    (void)stack;
    CHECK(first < depth);
#endif
}

static void test_arguments(perfcore_context *context) {
    uint64_t stack[3] = {0};
    CHECK(perfcore_local_backtrace(NULL, NULL, stack, 3) == 0);
    CHECK(perfcore_local_backtrace(local, NULL, NULL, 3) == 0);
    CHECK(perfcore_local_backtrace(local, NULL, stack, 0) == 0 && stack[0] == 0);
    CHECK(perfcore_local_backtrace(local, NULL, stack, 2) == 2 && stack[2] == 0);
    GIVES(PERFCORE_INVALID_ARGUMENT, perfcore_local_new(context, NULL, NULL));
    perfcore_local *huge;
    perfcore_local_options options = {sizeof options, SIZE_MAX};
    GIVES(PERFCORE_OUT_OF_MEMORY, perfcore_local_new(context, &options, &huge));
}

/* Strict seccomp kills a process for any system call but read, write and exit. */
static OPAQUE void test_no_system_call(perfcore_context *context) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        uint64_t stack[DEPTH];
        OK(perfcore_local_new(context, NULL, &local));
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        size_t depth = perfcore_local_backtrace(local, NULL, stack, DEPTH);
        syscall(SYS_exit, depth < 3 || stack[1] != RETURNS_TO());
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
    perfcore_context *context;
    perfcore_context_options limited = {0};
    limited.size = sizeof limited;
    limited.limit = 16 << 20;
    OK(perfcore_context_new(&limited, &context));
    size_t before = used(context);
    /* With a cache of four addresses, nearly every rule is found anew. */
    perfcore_local_options options[] = {{sizeof *options, 0}, {sizeof *options, 64}};
    for (int run = 0; run < 2; run++) {
        OK(perfcore_local_new(context, &options[run], &local));
        size_t held = used(context);
        test_frames();
        test_interruptions();
        test_corruption();
        CHECK(used(context) == held);
        test_arguments(context);
        perfcore_local_free(local);
    }
    CHECK(used(context) == before);
    test_no_system_call(context);
    perfcore_context_free(context);
}
