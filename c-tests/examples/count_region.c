/* A benchmark's counters: counts events around a region of its own code, a hundred times, and prints
 * the mean and the error of each.
 * usage: count_region [EVENTS]      Such as "{cycles,instructions}". Braces make a group. */
#include <perfcore.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_EVENTS 16
#define OK(call) ((call) ? (fprintf(stderr, "%s\n", perfcore_context_message(context)), exit(1)) : (void)0)

static void region(void) {
    for (volatile int i = 0; i < 100000; i++) {}
}

int main(int argc, char **argv) {
    /* A thread can read its own hardware counters with no system call. */
    perfcore_counters_options options = {sizeof options, PERFCORE_SCOPE_THREAD, 0,
                                         argc > 1 ? argv[1] : "{task-clock,page-faults}"};
    perfcore_context *context = NULL;
    perfcore_counters *counters;
    perfcore_spread spreads[MOST_EVENTS] = {0};
    const char *names[MOST_EVENTS] = {0};
    OK(perfcore_context_new(NULL, &context));
    OK(perfcore_counters_open(context, &options, &counters));

    for (int round = 0; round < 100; round++) {
        OK(perfcore_counters_start(counters));
        region();
        OK(perfcore_counters_stop(counters));
        for (size_t event = 0; event < MOST_EVENTS; event++) {
            perfcore_count count;
            perfcore_status status = perfcore_counters_read(counters, event, &count, &names[event]);
            if (status == PERFCORE_END) break;
            /* With more events than counters, each misses some rounds. */
            if (status != PERFCORE_NOT_COUNTED) OK(status || perfcore_spread_add(&spreads[event], (double)count.scaled));
        }
    }
    for (size_t event = 0; event < MOST_EVENTS && names[event]; event++) {
        if (spreads[event].count) printf("%s: %.0f +- %.0f\n", names[event], spreads[event].mean, spreads[event].error);
        else printf("%s: not counted\n", names[event]);
    }
    perfcore_counters_free(counters);
    perfcore_context_free(context);
}
