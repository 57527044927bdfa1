/* Tests what a region costs, and that what lies between regions is not counted.
 * usage: counters [pmu]      With `pmu`, the machine must let a thread read its own cycles. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static perfcore_context *context;

static perfcore_counters *open_counters(uint32_t scope, const char *events) {
    perfcore_counters_options options = {sizeof options, scope, 0, events};
    perfcore_counters *counters;
    OK(perfcore_counters_open(context, &options, &counters));
    return counters;
}

static perfcore_count count_of(perfcore_counters *counters, size_t index) {
    perfcore_count count;
    OK(perfcore_counters_read(counters, index, &count, NULL));
    return count;
}

static void *touch_pages(void *count) {
    size_t page = sysconf(_SC_PAGESIZE), size = (size_t)count * page;
    char *fresh = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t at = 0; at < size; at += page) fresh[at] = 1;
    munmap(fresh, size);
    return NULL;
}

/* Traces a child, which makes a hundred regions and reads `events` counts after each. */
static int system_calls_in_a_region(uint32_t scope, const char *list, size_t events) {
    int status, stops = 0;
    pid_t child = fork();
    if (child == 0) {
        perfcore_counters *counters = open_counters(scope, list);
        for (int region = -1; region < 100; region++) {
            if (region == 0) CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
            OK(perfcore_counters_start(counters));
            for (volatile int n = 0; n < 1000; n++) {}
            OK(perfcore_counters_stop(counters));
            for (size_t index = 0; index < events; index++) count_of(counters, index);
        }
        _exit(0);
    }
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) stops++, ptrace(PTRACE_SYSCALL, child, 0, 0);
    CHECK(status == 0);
    return stops / 2 / 100;
}

static void each_member_has_its_own_count(uint32_t scope) {
    perfcore_counters *counters = open_counters(scope, "{task-clock,major-faults,page-faults},minor-faults");
    for (size_t pages = 100; pages <= 300; pages += 100) {
        pthread_t thread;
        touch_pages((void *)400);
        OK(perfcore_counters_start(counters));
        touch_pages((void *)pages);
        CHECK(count_of(counters, 2).scaled >= pages);
        CHECK(pthread_create(&thread, NULL, touch_pages, (void *)450) == 0 && pthread_join(thread, NULL) == 0);
        OK(perfcore_counters_stop(counters));
        touch_pages((void *)400);
        OK(perfcore_counters_stop(counters));
        size_t wanted = pages + (scope == PERFCORE_SCOPE_PROCESS ? 450 : 0);
        for (size_t index = 2; index <= 3; index++)
            CHECK(count_of(counters, index).scaled >= wanted && count_of(counters, index).scaled < wanted + 380);
        CHECK(count_of(counters, 0).scaled > 10000 && count_of(counters, 1).scaled < 50);
    }
    perfcore_counters_free(counters);
}

static perfcore_count cycles_of_a_loop(perfcore_counters *counters) {
    OK(perfcore_counters_start(counters));
    for (volatile int n = 0; n < 300000; n++) {}
    OK(perfcore_counters_stop(counters));
    return count_of(counters, 0);
}

/* The kernel reads one set around the other, which is read directly. */
static void direct_counts_lie_within_the_kernels(void) {
    perfcore_counters *outer = open_counters(PERFCORE_SCOPE_PROCESS, "cycles");
    perfcore_counters *inner = open_counters(PERFCORE_SCOPE_THREAD, "cycles");
    double closest = 0;
    for (int round = 0; round < 30; round++) {
        OK(perfcore_counters_start(outer));
        perfcore_reading ours = cycles_of_a_loop(inner).raw;
        OK(perfcore_counters_stop(outer));
        perfcore_reading theirs = count_of(outer, 0).raw;
        CHECK(ours.value > 0 && ours.value <= theirs.value && ours.enabled <= theirs.enabled);
        double share = (double)ours.value / theirs.value * ours.enabled / theirs.enabled;
        closest = share > closest ? share : closest;
    }
    CHECK(closest > 0.25);
    perfcore_counters_free(outer);
    perfcore_counters_free(inner);
}

/* Together they are more than the PMU has. */
static void sets_that_take_turns_do_not_compete(void) {
    perfcore_counters *sets[12];
    for (int n = 0; n < 12; n++) sets[n] = open_counters(PERFCORE_SCOPE_THREAD, "{cycles,cycles}");
    for (int n = 0; n < 36; n++) {
        perfcore_reading reading = cycles_of_a_loop(sets[n % 12]).raw;
        CHECK(reading.running == reading.enabled);
    }
    for (int n = 0; n < 12; n++) perfcore_counters_free(sets[n]);
}

int main(int argc, char **argv) {
    OK(perfcore_context_new(NULL, &context));
    for (uint32_t scope = PERFCORE_SCOPE_PROCESS; scope <= PERFCORE_SCOPE_THREAD; scope++) {
        CHECK(system_calls_in_a_region(scope, "{task-clock,page-faults,minor-faults}", 3) == 2);
        each_member_has_its_own_count(scope);
    }
    if (argc > 1 && SAME(argv[1], "pmu")) {
        CHECK(system_calls_in_a_region(PERFCORE_SCOPE_THREAD, "{cycles,cycles}", 2) == 0);
        direct_counts_lie_within_the_kernels();
        sets_that_take_turns_do_not_compete();
    }
    perfcore_context_free(context);
}
