/* Times a warm stack from perfcore_local_backtrace beside one from libunwind's unw_backtrace, once
 * both have given the same addresses. They take turns, and the median round counts.
 *
 * It is built twice: as a program, and with -DPLUGIN as the library that the program's argument names. */
#define _GNU_SOURCE
#define OPAQUE __attribute__((noipa))

/* Frames of three sizes, so that no two neighbours have one rule. */
#define LINK(name, size, next) \
    static OPAQUE void name(int depth, void (*leaf)(void)) { \
        volatile char frame[size]; \
        frame[0] = 0; \
        depth > 1 ? next(depth - 1, leaf) : leaf(); \
        frame[1] = frame[0]; \
    }
static void first(int depth, void (*leaf)(void));
LINK(third, 200, first)
LINK(second, 40, third)
LINK(first, 8, second)

#ifdef PLUGIN
void descend(int depth, void (*leaf)(void)) { first(depth, leaf); }
#else
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <perfcore.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DEPTH = 256, ROUNDS = 41, CALLS = 3000 };

static perfcore_local *local;
static const char *title;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median(double *values) {
    qsort(values, ROUNDS, sizeof *values, ascending);
    return values[ROUNDS / 2];
}

static OPAQUE void compare(void) {
    uint64_t ours[DEPTH];
    void *theirs[DEPTH];
    double our_times[ROUNDS], their_times[ROUNDS], ratios[ROUNDS];
    size_t depth = perfcore_local_backtrace(local, NULL, ours, DEPTH);
    /* The first address is that of each call here. */
    if ((size_t)unw_backtrace(theirs, DEPTH) != depth || memcmp(ours + 1, theirs + 1, (depth - 1) * sizeof *ours))
        fprintf(stderr, "%s: the stacks differ\n", title), exit(1);
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int call = 0; call < CALLS; call++) perfcore_local_backtrace(local, NULL, ours, DEPTH);
        double middle = now();
        for (int call = 0; call < CALLS; call++) unw_backtrace(theirs, DEPTH);
        our_times[round] = (middle - start) / CALLS, their_times[round] = (now() - middle) / CALLS;
        ratios[round] = our_times[round] / their_times[round];
    }
    printf("  %-20s%4zu frames %6.0f ns, libunwind %6.0f ns: %.2f times as long\n", title, depth,
           median(our_times), median(their_times), median(ratios));
}

static void handle(int number) { (void)number; compare(); __asm__ volatile(""); }

static void interrupt(void) { raise(SIGUSR1); }

static void *in_thread(void *unused) { return first(27, compare), unused; }

int main(int argc, char **argv) {
    perfcore_context *context;
    pthread_t thread;
    void (*descend)(int, void (*)(void));
    if (argc != 2 || perfcore_context_new(NULL, &context) || perfcore_local_new(context, NULL, &local)) return 1;
    if (!(*(void **)&descend = dlsym(dlopen(argv[1], RTLD_NOW), "descend"))) return 1;
    signal(SIGUSR1, handle);
    title = "shallow", first(3, compare);
    title = "usual", first(25, compare);
    title = "deep", first(123, compare);
    title = "in a thread", pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL);
    title = "in a handler", first(21, interrupt);
    title = "through a plugin", descend(25, compare);
}
#endif
