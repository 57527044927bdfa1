/* Random chains of calls through frames of every shape. Each notes where it returns to, which is the
 * answer. */
#include "local.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>

struct chain {
    uint64_t random;
    size_t left, count;
    /* Outermost first. After a gap, frames of libc or of a plugin may lie in between. */
    struct { uint64_t address; int has_gap; } calls[64];
    int has_gap;
};

static void go_on(struct chain *chain);
static __thread struct chain *current;

#define NOTE(chain) \
    ((chain)->calls[(chain)->count].address = RETURNS_TO(), \
     (chain)->calls[(chain)->count++].has_gap = (chain)->has_gap, (chain)->has_gap = 0)

static OPAQUE void check(struct chain *chain) {
    uint64_t stack[DEPTH];
    NOTE(chain);
    size_t depth = perfcore_local_backtrace(local, NULL, stack, DEPTH), place = 1;
    for (size_t call = chain->count; call-- > 0; place++) {
        CHECK(place < depth);
        if (call + 1 < chain->count && chain->calls[call + 1].has_gap)
            place += place_of(chain->calls[call].address, stack + place, depth - place);
        CHECK(place < depth && stack[place] == chain->calls[call].address);
    }
    same_as_libunwind(stack, depth, 1);
}

static OPAQUE void plain(struct chain *chain) {
    NOTE(chain), go_on(chain);
    AFTER_CALL();
}

static OPAQUE void large(struct chain *chain) {
    volatile char frame[9000];
    frame[0] = 0;
    NOTE(chain), go_on(chain);
    frame[1] = frame[0];
}

static OPAQUE void growing(struct chain *chain) {
    volatile char *block = alloca(next_random(&chain->random) % 300 + 1);
    NOTE(chain), go_on(chain);
    *block = 0;
}

static OPAQUE void realigned(struct chain *chain) {
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *block = alloca(next_random(&chain->random) % 300 + 1);
    aligned[0] = 0;
    NOTE(chain), go_on(chain);
    *block = aligned[0];
}

static OPAQUE int compare(const void *left, const void *right) {
    NOTE(current), go_on(current);
    return *(const char *)left - *(const char *)right;
}

static OPAQUE void through_libc(struct chain *chain) {
    char key = 0;
    void *(*volatile search)(const void *, const void *, size_t, size_t, int (*)(const void *, const void *)) = bsearch;
    NOTE(chain), chain->has_gap = 1;
    CHECK(search(&key, &key, 1, 1, compare));
}

static OPAQUE void handle(int number, siginfo_t *info, void *interrupted) {
    (void)number, (void)info, (void)interrupted;
    NOTE(current), go_on(current);
    AFTER_CALL();
}

static OPAQUE void through_signal(struct chain *chain) {
    NOTE(chain), chain->has_gap = 1;
    CHECK(raise(next_random(&chain->random) % 2 ? SIGUSR1 : SIGUSR2) == 0);
}

static OPAQUE void called_back(void *chain) {
    NOTE((struct chain *)chain), go_on(chain);
    AFTER_CALL();
}

/* Each build lands where the last one was. Two of them have no build ID. */
static OPAQUE void through_plugin(struct chain *chain) {
    NOTE(chain), chain->has_gap = 1;
#ifdef STATIC
    called_back(chain);
#else
    static const char *const paths[] = {"./plugin-200.so", "./plugin-400.so", "./plugin-600.so", "./plugin-800.so"};
    void (*call)(void (*)(void *), void *, void **);
    void *returns_to, *plugin = dlopen(paths[next_random(&chain->random) % 4], RTLD_NOW);
    CHECK(plugin && (*(void **)&call = dlsym(plugin, "plugin_call")));
    call(called_back, chain, &returns_to);
    CHECK(dlclose(plugin) == 0);
#endif
    AFTER_CALL();
}

#ifdef __x86_64__
/* Finds its frame through r12, which only the whole rules of all its callees can recover. */
void call_from_r12(void *argument, void (*callback)(void *));
__asm__(".text\n call_from_r12: .cfi_startproc\n"
        "push %r12\n .cfi_def_cfa_offset 16\n .cfi_offset r12, -16\n"
        "mov %rsp, %r12\n .cfi_def_cfa_register r12\n and $-256, %rsp\n call *%rsi\n"
        "mov %r12, %rsp\n .cfi_def_cfa_register rsp\n pop %r12\n .cfi_def_cfa_offset 8\n ret\n .cfi_endproc\n");
#else
#define call_from_r12(argument, callback) callback(argument)
#endif

static OPAQUE void through_assembly(struct chain *chain) {
    NOTE(chain), chain->has_gap = 1;
    call_from_r12(chain, called_back);
    AFTER_CALL();
}

static OPAQUE void go_on(struct chain *chain) {
    static void (*const shapes[])(struct chain *) = {
        plain, large, growing, realigned, through_libc, through_signal, through_plugin, through_assembly,
    };
    NOTE(chain);
    (chain->left-- ? shapes[next_random(&chain->random) % 8] : check)(chain);
    AFTER_CALL();
}

static void *run_chains(void *seed) {
    /* Whole frames of the signal that asks for it go here. */
    stack_t other = {malloc(1 << 20), 0, 1 << 20};
    CHECK(sigaltstack(&other, NULL) == 0);
    for (uint64_t number = 0; number < (seed ? 12 : 150); number++) {
        struct chain chain = {(uintptr_t)seed * 1000 + number, number % 12, 0, {{0, 0}}, 0};
        go_on(current = &chain);
    }
    other.ss_flags = SS_DISABLE;
    CHECK(sigaltstack(&other, NULL) == 0);
    free(other.ss_sp);
    return NULL;
}

#ifdef __GLIBC__
static void coroutine(void) {
    uint64_t stack[DEPTH];
    /* It was called from nowhere, whatever the registers held when it was made. */
    size_t depth = perfcore_local_backtrace(local, NULL, stack, DEPTH);
    CHECK(depth <= 2 && (depth == 1 || stack[1] == RETURNS_TO()));
    struct chain chain = {7, 11, 0, {{0, 0}}, 0};
    go_on(current = &chain);
}

static void run_coroutine(void) {
    ucontext_t back, there;
    CHECK(getcontext(&there) == 0);
    there.uc_stack = (stack_t){malloc(1 << 20), 0, 1 << 20};
    there.uc_link = &back;
    makecontext(&there, coroutine, 0);
    CHECK(swapcontext(&back, &there) == 0);
    free(there.uc_stack.ss_sp);
}
#endif

void test_frames(void) {
    pthread_t threads[32];
    pthread_attr_t attributes;
    on_signal(SIGUSR1, handle, SA_NODEFER);
    on_signal(SIGUSR2, handle, SA_NODEFER | SA_ONSTACK);
    run_chains(NULL);
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 1 << 20) == 0);
    for (uintptr_t n = 0; n < 32; n++) CHECK(pthread_create(&threads[n], &attributes, run_chains, (void *)(n + 1)) == 0);
    for (int n = 0; n < 32; n++) CHECK(pthread_join(threads[n], NULL) == 0);
#ifdef __GLIBC__
    run_coroutine();
#endif
}
