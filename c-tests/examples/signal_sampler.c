/* Samples its own threads from a timer's signal, with no perf_event_open and no frame pointers, and
 * prints folded stacks.
 * usage: signal_sampler [THREADS [PLUGIN]]      A PLUGIN is loaded, run and unloaded meanwhile. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <perfcore.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#define DEPTH 64
#define SLOTS 1024
#define OK(call) ((call) ? (fprintf(stderr, "%s\n", perfcore_context_message(context)), exit(1)) : (void)0)

static perfcore_context *context;
static perfcore_session *session;
static perfcore_local *local;
static int is_done;

/* A handler may not call a session, so it leaves addresses here for the main thread. */
enum { FREE, FILLING, FULL };
static struct slot { int state; size_t depth; uint64_t addresses[DEPTH]; } slots[SLOTS];

static void on_timer(int number, siginfo_t *info, void *interrupted) {
    static unsigned next;
    struct slot *slot = &slots[__atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) % SLOTS];
    (void)number, (void)info;
    if (!__sync_bool_compare_and_swap(&slot->state, FREE, FILLING)) return;
    slot->depth = perfcore_local_backtrace(local, interrupted, slot->addresses, DEPTH);
    __atomic_store_n(&slot->state, FULL, __ATOMIC_RELEASE);
}

/* Addresses mean something only while their code is mapped, so this runs before each dlclose. */
static size_t collect(void) {
    size_t samples = 0;
    OK(perfcore_session_add_process(session, getpid()));
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (__atomic_load_n(&slot->state, __ATOMIC_ACQUIRE) != FULL) continue;
        perfcore_frame frames[DEPTH];
        OK(perfcore_session_locate(session, getpid(), slot->addresses, slot->depth, 1, frames));
        perfcore_stack stack = {sizeof stack, .event = "samples", .frames = frames, .frame_count = slot->depth,
                                .pid = getpid(), .tid = getpid(), .period = 1};
        OK(perfcore_session_add_stack(session, &stack));
        __atomic_store_n(&slot->state, FREE, __ATOMIC_RELEASE);
        samples++;
    }
    return samples;
}

static int print(void *file, const void *bytes, size_t size) { return fwrite(bytes, 1, size, file) != size; }

static __attribute__((noinline)) void churn(void) {
    for (size_t size = 0; size < 2000; size++) {
        void *volatile block = malloc(size);
        free(block);
    }
}

static void *worker(void *unused) {
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) churn(), usleep(2000);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t threads[64];
    int count = argc > 1 ? atoi(argv[1]) % 65 : 2;
    OK(perfcore_context_new(NULL, &context));
    OK(perfcore_session_new(context, NULL, &session));
    OK(perfcore_local_new(context, NULL, &local));
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (int n = 0; n < count; n++) pthread_create(&threads[n], NULL, worker, NULL);

    for (size_t samples = 0; samples < 300;) {
        void *plugin = argc > 2 ? dlopen(argv[2], RTLD_NOW) : NULL, *(*work)(void);
        if (argc > 2 && !plugin) return fprintf(stderr, "%s\n", dlerror()), 1;
        if (plugin) *(void **)&work = dlsym(plugin, "plugin_work");
        for (int n = 0; n < 20; n++) plugin ? free(work()) : churn();
        samples += collect();
        if (plugin) dlclose(plugin);
    }

    __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
    for (int n = 0; n < count; n++) pthread_join(threads[n], NULL);
    signal(SIGPROF, SIG_IGN);
    OK(perfcore_session_write(session, PERFCORE_FORMAT_FOLDED, 0, 0, print, stdout));
    perfcore_local_free(local);
    perfcore_session_free(session);
    perfcore_context_free(context);
}
