/* A heap profiler: the objects and bytes that each stack has allocated, and those still in use, as pprof.
 *
 * Link it into a program. Its plugins need only the same --wrap flags.
 *   cc app.c heap_profiler.c -rdynamic -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free -lperfcore
 *   HEAP_PROFILE=heap.pb ./a.out && go tool pprof -sample_index=inuse_space -top heap.pb
 */
#define _GNU_SOURCE
#include <link.h>
#include <perfcore.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t), __real_free(void *);

enum { MAX_DEPTH = 64, SLOTS = 4093 };

/* A block in use. It keeps frames, not addresses, so its plugin may be unloaded before it is freed. */
struct block { struct block *next; void *address; int64_t size; size_t depth; perfcore_frame frames[]; };

static perfcore_context *context;
static perfcore_local *unwinder; /* All threads share it, with no lock. */
static uint64_t start, start_monotonic;
static __thread int is_inside; /* A static libperfcore allocates through these wrappers too. */

/* A context is for one thread at a time, so this lock guards the session and all below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static perfcore_session *session;
static struct block *blocks[SLOTS];
static unsigned long long known_loads, failures;

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads) {
    *(unsigned long long *)loads = info->dlpi_adds;
    return (void)size, 1;
}

/* A free is the same stack with the same label, and negative amounts. */
static perfcore_status add(const struct block *block, int64_t allocated, int64_t in_use) {
    perfcore_stack stack = {sizeof stack, .frames = block->frames, .frame_count = block->depth,
                            .pid = (uint32_t)getpid(), .tid = (uint32_t)getpid()};
    perfcore_value values[] = {{"alloc_objects", "count", allocated}, {"alloc_space", "bytes", allocated * block->size},
                               {"inuse_objects", "count", in_use}, {"inuse_space", "bytes", in_use * block->size}};
    perfcore_label size = {"bytes", .unit = "bytes", .number = block->size};
    return perfcore_session_add_values(session, &stack, values, 4, &size, 1);
}

static void link_block(struct block *block) {
    struct block **slot = &blocks[(uintptr_t)block->address % SLOTS];
    block->next = *slot, *slot = block;
}

static __attribute__((noinline)) void note_allocation(void *address, size_t size) {
    uint64_t addresses[2 + MAX_DEPTH];
    unsigned long long loads = 0;
    if (!address || !unwinder || is_inside) return;
    is_inside = 1;
    /* The first two are in this function and in the wrapper. */
    size_t depth = perfcore_local_backtrace(unwinder, NULL, addresses, 2 + MAX_DEPTH);
    depth = depth > 2 ? depth - 2 : 0;
    /* This takes the loader's lock, which the thread of a dlopen holds while it waits for ours. */
    dl_iterate_phdr(count_loads, &loads);
    struct block *block = __real_malloc(sizeof *block + depth * sizeof *block->frames);

    pthread_mutex_lock(&lock);
    /* A new plugin may lie where an old one did. Ours is on the stack, so it is still mapped. */
    if (session && loads > known_loads && !perfcore_session_add_process(session, (uint32_t)getpid())) known_loads = loads;
    if (block) block->address = address, block->size = (int64_t)size, block->depth = depth;
    if (session && block && loads <= known_loads &&
        !perfcore_session_locate(session, (uint32_t)getpid(), addresses + 2, depth, 0, block->frames) && !add(block, 1, 1))
        link_block(block);
    else
        failures++, __real_free(block);
    pthread_mutex_unlock(&lock);
    is_inside = 0;
}

/* This comes before the real free, after which another thread may be given the same address. */
static struct block *unlink_block(void *address) {
    if (!address || is_inside) return NULL;
    pthread_mutex_lock(&lock);
    struct block **link = &blocks[(uintptr_t)address % SLOTS], *block;
    while ((block = *link) && block->address != address) link = &block->next;
    if (block) *link = block->next;
    pthread_mutex_unlock(&lock);
    return block;
}

static void settle(struct block *block, int is_freed) {
    if (!block) return;
    is_inside = 1;
    pthread_mutex_lock(&lock);
    if (!is_freed) link_block(block);
    else if (session && add(block, 0, -1)) failures++;
    pthread_mutex_unlock(&lock);
    if (is_freed) __real_free(block);
    is_inside = 0;
}

void *__wrap_malloc(size_t size) {
    void *address = __real_malloc(size);
    return note_allocation(address, size), address;
}

void *__wrap_calloc(size_t count, size_t size) {
    void *address = __real_calloc(count, size);
    return note_allocation(address, count * size), address;
}

void *__wrap_realloc(void *old, size_t size) {
    struct block *block = unlink_block(old);
    void *address = __real_realloc(old, size);
    settle(block, address || !size);
    return note_allocation(address, size), address;
}

void __wrap_free(void *address) { settle(unlink_block(address), 1), __real_free(address); }

static int put(void *file, const void *bytes, size_t size) { return fwrite(bytes, 1, size, file) != size; }

static void save(const char *path, uint32_t format) {
    FILE *file = path ? fopen(path, "wb") : NULL;
    if (file && perfcore_session_write(session, format, 0, PERFCORE_LINES | PERFCORE_INLINES, put, file))
        fprintf(stderr, "%s: %s\n", path, perfcore_context_message(context));
    if (path && (!file || fclose(file))) perror(path);
}

static __attribute__((constructor)) void begin(void) {
    is_inside = 1;
    start = now(CLOCK_REALTIME), start_monotonic = now(CLOCK_MONOTONIC);
    if (perfcore_context_new(NULL, &context) || perfcore_session_new(context, NULL, &session) ||
        perfcore_local_new(context, NULL, &unwinder))
        fprintf(stderr, "no heap profile: %s\n", context ? perfcore_context_message(context) : "out of memory");
    is_inside = 0;
}

/* The unwinder stays, since other threads may still be allocating. */
static __attribute__((destructor)) void end(void) {
    perfcore_profile_info info = {sizeof info, .default_value = "inuse_space", .start = start,
                                  .duration = now(CLOCK_MONOTONIC) - start_monotonic};
    is_inside = 1;
    pthread_mutex_lock(&lock);
    if (failures) fprintf(stderr, "the heap profile lacks %llu calls\n", failures);
    if (unwinder && !perfcore_session_set_info(session, &info)) {
        save(getenv("HEAP_PROFILE"), PERFCORE_FORMAT_PPROF);
        save(getenv("HEAP_PERF_DATA"), PERFCORE_FORMAT_PERF_DATA);
    }
    perfcore_session_free(session), session = NULL;
    pthread_mutex_unlock(&lock);
}
