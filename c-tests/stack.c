/* Measures the stack that a workload needs. Usage: stack RECORDING PROGRAM... */
#define _POSIX_C_SOURCE 200112L
#include <pthread.h>

#include "check.h"

enum { PAINT = 0xa5 };
static unsigned char stack[1 << 20] __attribute__((aligned(4096))), arena[32 << 20], *top;

static void *work(void *workload) {
    perfcore_context_options options = {sizeof options, .arena = arena, .arena_size = sizeof arena};
    perfcore_context *context;
    struct findings findings;
    top = __builtin_frame_address(0);
    OK(perfcore_context_new(&options, &context));
    OK(run_workload(context, workload, &findings));
    CHECK(findings.with_callers > 0);
    perfcore_context_free(context);
    return NULL;
}

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        struct workload workload = {load(argv[1]), load(argv[i]), 0, false};
        pthread_attr_t attributes;
        pthread_t thread;
        memset(stack, PAINT, sizeof stack);
        CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, stack, sizeof stack));
        CHECK(!pthread_create(&thread, &attributes, work, &workload) && !pthread_join(thread, NULL));
        unsigned char *deepest = stack;
        while (*deepest == PAINT) deepest++;
        /* Programs size their threads by the documented figure, so it must not creep up. */
        CHECK(top - deepest < 80 << 10);
        printf("%s %td KiB%s", argv[i], (top - deepest + 1023) / 1024, i + 1 < argc ? ", " : "\n");
        free(workload.recording.bytes);
        free(workload.program.bytes);
    }
    return 0;
}
