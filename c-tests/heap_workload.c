/* Allocates known amounts on 32 threads, while another loads two plugins in turn. See check-heap-profiler. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 32, ROUNDS = 20 };

static void *kept[THREADS][ROUNDS], *handed[THREADS][ROUNDS], *from_plugins[ROUNDS];

static __attribute__((noinline)) void keep(void **slot) { *slot = malloc(1000); }
static __attribute__((noinline)) void hand_over(void **slot) { *slot = calloc(3, 100); }

static __attribute__((noinline)) void churn(void) {
    void *volatile block = malloc(64);
    block = realloc(block, 128);
    free(block);
}

static void *work(void *number) {
    for (int i = 0; i < ROUNDS; i++) keep(&kept[(size_t)number][i]), churn(), hand_over(&handed[(size_t)number][i]);
    return NULL;
}

/* The loader puts each plugin where the other was. */
static void *reload(void *paths) {
    for (int i = 0; i < ROUNDS; i++) {
        void *plugin = dlopen(((char **)paths)[i % 2], RTLD_NOW), (*allocate)(void **);
        if (!plugin || !(*(void **)&allocate = dlsym(plugin, "allocate"))) fprintf(stderr, "%s\n", dlerror()), exit(1);
        allocate(&from_plugins[i]);
        dlclose(plugin);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS + 1];
    if (argc != 3) return fputs("usage: heap_workload PLUGIN PLUGIN\n", stderr), 2;
    for (size_t i = 0; i <= THREADS; i++)
        if (i ? pthread_create(&threads[i], NULL, work, (void *)(i - 1)) : pthread_create(threads, NULL, reload, argv + 1))
            return 1;
    for (size_t i = 0; i <= THREADS; i++) pthread_join(threads[i], NULL);
    /* Another thread frees half of these, and some of the plugins' long after they were unloaded. */
    for (size_t i = 0; i < THREADS * ROUNDS; i += 2) free(handed[i / ROUNDS][i % ROUNDS]);
    for (size_t i = 0; i < 8; i++) free(from_plugins[i]);
    return 0;
}
