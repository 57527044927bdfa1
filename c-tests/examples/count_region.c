/* Counts events around a region of its own code, five times. Usage: count_region [EVENT] */
#include <perfcore.h>
#include <stdio.h>

static void region(void) {
    for (volatile int i = 0; i < 2000000; i++) {}
}

int main(int argc, char **argv) {
    perfcore_counters_options options = {sizeof options, .events = argc > 1 ? argv[1] : "task-clock"};
    perfcore_context *context;
    perfcore_counters *counters;
    perfcore_spread spread = {0};
    perfcore_count count;
    const char *name = NULL;
    if (perfcore_context_new(NULL, &context)) return 1;

    perfcore_status status = perfcore_counters_open(context, &options, &counters);
    while (!status && spread.count < 5 && !(status = perfcore_counters_start(counters))) {
        region();
        if (!(status = perfcore_counters_stop(counters)) &&
            !(status = perfcore_counters_read(counters, 0, &count, &name)))
            status = perfcore_spread_add(&spread, (double)count.scaled);
    }
    if (status) fprintf(stderr, "count_region: %s\n", perfcore_context_message(context));
    else printf("%s: %.0f +- %.0f\n", name, spread.mean, spread.error);
    perfcore_counters_free(counters);
    perfcore_context_free(context);
    return status != PERFCORE_OK;
}
