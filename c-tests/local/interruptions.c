/* Stacks from a signal's context, wherever in libc it lands, and the stack that the unwinder takes.
 * x86-64 traps after every instruction. Other processors use a timer. SHOW_CUT=1 prints those that are cut. */
#include "local.h"

#include <alloca.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static char handler_stack[64 << 10];
static volatile uint64_t caller;
/* Code that is two calls below `caller`. */
static volatile uintptr_t stepped, stepped_size;
static volatile int is_compared;
static volatile size_t taken, whole, skipped, deepest;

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
    skipped += place == 1 && depth > 1 && (uintptr_t)stack[0] - stepped < stepped_size;
    if (place < depth && is_compared) same_as_libunwind(stack, depth, 0);
    if (place == depth && getenv("SHOW_CUT")) show("cut", stack, depth);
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

#ifdef __x86_64__
static void trap_each_step(int is_on) {
    if (is_on) __asm__ volatile("pushfq\n orw $0x100, (%%rsp)\n popfq" ::: "memory");
    else __asm__ volatile("pushfq\n andw $~0x100, (%%rsp)\n popfq" ::: "memory");
}

static OPAQUE void realigned(void) {
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *block = alloca(taken % 64 + 1);
    aligned[0] = 0;
    *block = aligned[0];
}

/* Its frame is found through the frame pointer, so a callee's rule that gets that wrong hides it. */
static OPAQUE void with_frame_pointer(void (*callee)(void)) {
    volatile char *block = alloca(taken % 64 + 1);
    caller = RETURNS_TO();
    callee();
    caller = 0;
    *block = 0;
}

static OPAQUE void step_through(void (*callee)(void), size_t size) {
    volatile char *block = alloca(taken % 64 + 1);
    stepped = (uintptr_t)callee, stepped_size = size;
    taken = whole = skipped = 0;
    trap_each_step(1), with_frame_pointer(callee), trap_each_step(0);
    *block = 0;
}

/* libunwind loses callers in these. */
static void test_edges_of_frames(void) {
    /* push %rbp; mov %rsp,%rbp; nop; pop %rbp; ret. And with no frame: nop; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3, 0x90, 0xc3};
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, code, sizeof code);
    is_compared = 0;
    step_through(realigned, 0);
    CHECK(taken > 10 && whole == taken);
    step_through((void (*)(void))(uintptr_t)page, 7);
    CHECK(taken > 5 && whole == taken && skipped == 0);
    step_through((void (*)(void))(uintptr_t)(page + 7), 2);
    CHECK(whole == taken - 1 && skipped == 0);
    munmap(page, 4096);
}
#endif

void test_interruptions(void) {
    stack_t other = {handler_stack, 0, sizeof handler_stack};
    CHECK(sigaltstack(&other, NULL) == 0);
#ifdef __x86_64__
    on_signal(SIGTRAP, handle, SA_ONSTACK);
    test_edges_of_frames();
    taken = whole = 0, is_compared = 1;
    trap_each_step(1), work(), trap_each_step(0);
#else
    taken = whole = 0, is_compared = 1;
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
