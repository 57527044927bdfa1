/* Runs out of memory in every possible place. Usage: budget RECORDING PROGRAM [PIECE] */
#include "check.h"

struct lender {
    /* The allocations from `first_refused` to `last_refused` fail. */
    size_t calls, first_refused, last_refused;
    size_t held, peak;
};

static void *lend(void *user, size_t size, size_t alignment) {
    struct lender *lender = user;
    CHECK(size != 0 && alignment <= 16);
    if (++lender->calls >= lender->first_refused && lender->calls <= lender->last_refused) return NULL;
    if ((lender->held += size) > lender->peak) lender->peak = lender->held;
    return malloc(size);
}

static void take_back(void *user, void *block, size_t size) {
    ((struct lender *)user)->held -= size;
    free(block);
}

static bool loss_was_said;
/* Whether the last run gave a result, even one with less detail. */
static bool gave_result;

static void on_warning(void *user, const char *warning) {
    (void)user;
    loss_was_said |= strstr(warning, "time order") || strstr(warning, "memory limit");
}

static perfcore_context *open_context(struct lender *lender, size_t limit) {
    perfcore_context_options options = {sizeof options, limit, .allocate = lend, .release = take_back,
                                        .on_warning = on_warning, .user = lender};
    perfcore_context *context;
    perfcore_status status = perfcore_context_new(&options, &context);
    CHECK(status == (context ? PERFCORE_OK : PERFCORE_OUT_OF_MEMORY));
    return context;
}

static struct workload workload;
static struct findings right;

/* Either it fails, or it says what did not fit, or it is right. */
static bool succeeds(perfcore_context *context) {
    struct findings found;
    size_t before = used(context);
    loss_was_said = false;
    perfcore_status status = run_workload(context, &workload, &found);
    CHECK(used(context) == before && found.misnamed == 0);
    gave_result = !status;
    if (status) {
        GIVES(PERFCORE_OUT_OF_MEMORY, status);
        CHECK(SAME(perfcore_context_message(context), "out of memory"));
        return false;
    }
    CHECK(found.all == right.all);
    bool is_whole = found.with_callers == right.with_callers && found.unwound_frames == 2;
    CHECK(is_whole || found.short_of_memory || loss_was_said);
    return is_whole;
}

static size_t fail_each_allocation(size_t calls, bool for_good) {
    size_t failures = 0;
    workload.retries = !for_good;
    for (size_t call = 1; call <= calls; call++) {
        struct lender lender = {.first_refused = call, .last_refused = for_good ? SIZE_MAX : call};
        perfcore_context *context = open_context(&lender, 0);
        failures += !context || !succeeds(context);
        lender.last_refused = 0;
        CHECK(!context || !for_good || succeeds(context));
        perfcore_context_free(context);
        CHECK(lender.held == 0);
    }
    return failures;
}

/* Returns the smallest limit that was enough. Once one gives a result, every larger one must. */
static size_t try_limits(size_t most) {
    size_t enough = 0;
    gave_result = false;
    for (size_t limit = 1; !enough || limit < 2 * enough; limit += limit / 16 + 1) {
        struct lender lender = {0};
        perfcore_context *context = open_context(&lender, limit);
        size_t now, peak;
        bool smaller_gave_result = gave_result;
        if (context && succeeds(context) && !enough) enough = limit;
        CHECK(gave_result || !smaller_gave_result);
        CHECK(!context || (!perfcore_context_memory(context, &now, &peak) && peak >= lender.peak));
        perfcore_context_free(context);
        CHECK(lender.held == 0 && lender.peak <= limit && (enough || limit < 2 * most));
    }
    return enough;
}

static size_t try_arenas(size_t most) {
    size_t enough = 0;
    for (size_t size = 1; !enough; size += size / 16 + 1) {
        char *block = malloc(size + 1);
        perfcore_context_options options = {sizeof options, .arena = block + 1, .arena_size = size,
                                            .on_warning = on_warning};
        perfcore_context *context;
        if (!perfcore_context_new(&options, &context) && succeeds(context)) enough = size;
        perfcore_context_free(context);
        free(block);
        CHECK(size < 4 * most);
    }
    return enough;
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    workload = (struct workload){load(argv[1]), load(argv[2]), argc > 3 ? strtoul(argv[3], NULL, 10) : 0, false};
    struct lender lender = {0};
    perfcore_context *context = open_context(&lender, 0);
    OK(run_workload(context, &workload, &right));
    perfcore_context_free(context);
    CHECK(right.in_hot > right.all / 2 && right.with_callers == right.in_hot && right.unwound_frames == 2);

    CHECK(fail_each_allocation(lender.calls, true) > lender.calls / 2);
    CHECK(fail_each_allocation(lender.calls, false) > 0);
    size_t limit = try_limits(lender.peak), arena = try_arenas(lender.peak);
    printf("%zu allocations failed in turn; enough are a limit of %zu KiB or an arena of %zu KiB\n",
           lender.calls, limit / 1024, arena / 1024);
    free(workload.recording.bytes);
    free(workload.program.bytes);
    return 0;
}
