/* Loads each build in turn at one path, writes a sample of each to builds.data, and prints the periods and names
 * that a reader of that file finds.
 * usage: rebuilds PLUGIN... */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

#include "check.h"

static perfcore_session *session;

static int put(void *file, const void *bytes, size_t size) { return fwrite(bytes, 1, size, file) != size; }

static int print(void *unused, const perfcore_sample *sample) {
    const perfcore_symbol *symbol;
    OK(perfcore_session_symbolize(session, sample->frames, 1, 0, &symbol));
    return printf("%d:%s\n", (int)sample->period, symbol->function) < 0 || unused;
}

/* The numbers of these modules go to later ones, and not in order. */
static void leave_vacant_numbers(void) {
    char path[] = "/gone-0.so";
    for (perfcore_mapping mapping = {sizeof mapping, path, .pid = 5000000, .length = 4096}; path[6] < '9'; path[6]++) {
        mapping.start += 4096;
        OK(perfcore_session_add_mapping(session, &mapping));
    }
    OK(perfcore_session_add_process(session, getpid()));
    OK(perfcore_session_remove_process(session, 5000000));
    for (int sweep = 0; sweep < 2; sweep++) OK(perfcore_session_forget(session));
}

int main(int argc, char **argv) {
    perfcore_context *context;
    OK(perfcore_context_new(NULL, &context));
    OK(perfcore_session_new(context, NULL, &session));
    leave_vacant_numbers();
    for (int build = 1; build < argc; build++) {
        struct file bytes = load(argv[build]);
        FILE *file = fopen("rebuilt.so", "wb");
        CHECK(file && !put(file, bytes.bytes, bytes.size) && fclose(file) == 0);
        void *plugin = dlopen("./rebuilt.so", RTLD_NOW);
        CHECK(plugin);
        uint64_t address = *(uintptr_t *)dlsym(plugin, "entry");
        perfcore_frame frame;
        const perfcore_symbol *symbol;
        perfcore_stack stack = {sizeof stack, "calls", NULL, &frame, 1, getpid(), getpid(), build};
        OK(perfcore_session_add_process(session, getpid()));
        OK(perfcore_session_locate(session, getpid(), &address, 1, 1, &frame));
        OK(perfcore_session_symbolize(session, &frame, 1, 0, &symbol));
        OK(perfcore_session_add_stack(session, &stack));
        /* The next build gets a later time, however coarse the file system's clock is. */
        CHECK(dlclose(plugin) == 0 && usleep(20000) == 0);
    }
    FILE *file = fopen("builds.data", "wb");
    CHECK(file);
    OK(perfcore_session_write(session, PERFCORE_FORMAT_PERF_DATA, 0, 0, put, file));
    CHECK(fclose(file) == 0);
    perfcore_session_options options = {sizeof options, .on_sample = print};
    OK(perfcore_session_new(context, &options, &session));
    OK(perfcore_session_read_file(session, "builds.data"));
}
