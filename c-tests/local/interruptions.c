/* Stacks from a signal's context, wherever in libc it lands, and the stack that the unwinder takes.
 * x86-64 traps after every instruction. Other processors use a timer. */
#include "local.h"

#include <sys/time.h>
#include <time.h>

static char handler_stack[64 << 10];
static volatile uint64_t caller;
static volatile size_t taken, whole, deepest;

static void handle(int number, siginfo_t *info, void *interrupted) {
    static uint64_t stack[DEPTH];
    char here;
    (void)number, (void)info;
    if (!caller) return;
    /* Paints what lies below, to see how much of it is used. */
    volatile char *top = (volatile char *)((uintptr_t)&here - 128), *bottom = top - 8000;
    for (volatile char *at = bottom; at < top; at++) *at = 'p';
    size_t depth = perfcore_local_backtrace(local, interrupted, stack, DEPTH);
    while (bottom < top && *bottom == 'p') bottom++;
    if ((size_t)(top + 128 - bottom) > deepest) deepest = (size_t)(top + 128 - bottom);
    size_t place = place_of(caller, stack, depth);
    taken++, whole += place < depth;
    if (place < depth) same_as_libunwind(stack, depth, 0);
    else if (getenv("SHOW_CUT")) fprintf(stderr, "cut %zu %llx\n", depth, (unsigned long long)stack[depth - 1]);
}

static int compare(const void *left, const void *right) { return strcmp(left, right); }

static OPAQUE void work(void) {
    char texts[8][24];
    struct timespec now;
    caller = RETURNS_TO();
    for (int n = 0; n < 8; n++) {
        void *volatile block = calloc(1, (size_t)30 << n);
        clock_gettime(CLOCK_MONOTONIC, &now);
        snprintf(texts[n], sizeof *texts, "%d %.2f", n * 7919 % 10, n / 3.0);
        free(realloc(block, 500));
    }
    qsort(texts, 8, sizeof *texts, compare);
    caller = 0;
}

void test_interruptions(void) {
    stack_t other = {handler_stack, 0, sizeof handler_stack};
    CHECK(sigaltstack(&other, NULL) == 0);
    taken = whole = 0;
#ifdef __x86_64__
    on_signal(SIGTRAP, handle, SA_ONSTACK);
    __asm__ volatile("pushfq\n orw $0x100, (%%rsp)\n popfq" ::: "memory");
    work();
    __asm__ volatile("pushfq\n andw $~0x100, (%%rsp)\n popfq" ::: "memory");
#else
    on_signal(SIGALRM, handle, SA_ONSTACK);
    /* One shot at a time, so that a slow machine still gets on with the work. */
    while (taken < 1000) {
        struct itimerval timer = {{0, 0}, {0, 200 + (long)taken % 97}};
        CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
        do for (int n = 0; n < 4; n++) work();
        while (getitimer(ITIMER_REAL, &timer) == 0 && timer.it_value.tv_usec);
    }
#endif
    printf("%zu of %zu interrupted stacks are whole, with at most %zu bytes of stack\n", whole, taken, deepest);
    CHECK(taken >= 1000 && deepest < 4096);
#if defined(__GLIBC__) && defined(__x86_64__)
    CHECK(whole == taken);
#else
    CHECK(whole >= taken * 95 / 100);
#endif
}
