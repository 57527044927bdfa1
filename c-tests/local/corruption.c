/* Random registers and stacks, which point at code, at each other and at memory that is not there. */
#include "local.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#define REGISTERS(context) ((uintptr_t *)(context).uc_mcontext.gregs)
enum { REGISTER_COUNT = 17, SP = 15, PC = 16 };
#elif defined(__aarch64__)
#define REGISTERS(context) ((uintptr_t *)(void *)&(context).uc_mcontext + 1)
enum { REGISTER_COUNT = 33, SP = 31, PC = 32 };
#else
#define REGISTERS(context) ((uintptr_t *)(void *)&(context).uc_mcontext + 3)
enum { REGISTER_COUNT = 16, SP = 13, PC = 15 };
#endif

#define WORDS 128

/* Real return addresses, with that of a signal's trampoline among them. */
static uint64_t real[DEPTH];
static size_t real_count;

static void collect(int number, siginfo_t *info, void *interrupted) {
    (void)number, (void)info, (void)interrupted;
    real_count = perfcore_local_backtrace(local, NULL, real, DEPTH);
}

static uintptr_t random_word(uint64_t *state, uintptr_t *words, char *hole) {
    uint32_t kind = next_random(state) % 8, number = next_random(state);
    uintptr_t code = (uintptr_t)real[number % real_count];
    switch (kind) {
    case 0: return (uintptr_t)hole + number % 64 * 8 - 256;
    case 1: return (uintptr_t)*state;
    case 2: return code + number / 256 % 20000 - 10000;
    case 3: return (uintptr_t)words + (intptr_t)((int32_t)number % (16 << 20));
    case 4: case 5: return (uintptr_t)&words[number % WORDS];
#ifdef __thumb__
    default: return code | 1;
#else
    default: return code;
#endif
    }
}

static void *walk_garbage(void *seed) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), deep = 0;
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_READ | PROT_WRITE) == 0);
    uintptr_t own[WORDS];
    uint64_t state = (uintptr_t)seed, stack[DEPTH];
    for (int round = 0; round < 3000; round++) {
        ucontext_t context = {0};
        /* On the thread's own stack, or on another that ends at a hole. */
        uintptr_t *words = round % 2 ? own : (uintptr_t *)(void *)(pages + 2 * page) - WORDS;
        for (int n = 0; n < WORDS; n++) words[n] = random_word(&state, words, pages + 2 * page);
        for (int n = 0; n < REGISTER_COUNT; n++) REGISTERS(context)[n] = random_word(&state, words, pages + page);
        if (round % 8 > 1) REGISTERS(context)[SP] = (uintptr_t)&words[round % 16];
        errno = EDOM;
        size_t depth = perfcore_local_backtrace(local, &context, stack, DEPTH);
        CHECK(errno == EDOM && depth >= 1);
        deep += depth > 2;
    }
    /* The garbage is plausible enough to be followed. */
    CHECK(deep > 30 && munmap(pages, 3 * page) == 0);
    return NULL;
}

#define SIZE (256 << 10)

static OPAQUE void framed(size_t size) { *(volatile char *)__builtin_alloca(size) = 0; }

/* The thread's stack has no guard page. What is mapped below it is walked once, and then goes. */
static void *walk_beside_a_neighbour(void *neighbour) {
    uint64_t stack[DEPTH];
    ucontext_t context = {0};
    for (int n = 0; n < REGISTER_COUNT; n++) REGISTERS(context)[n] = (uintptr_t)neighbour + SIZE / 2;
    REGISTERS(context)[PC] = (uintptr_t)real[0];
    perfcore_local_backtrace(local, &context, stack, DEPTH);
    CHECK(munmap(neighbour, SIZE) == 0);
    REGISTERS(context)[SP] = (uintptr_t)stack;
    for (uintptr_t offset = 0; offset < 64; offset++) {
        REGISTERS(context)[PC] = (uintptr_t)framed + offset;
        CHECK(perfcore_local_backtrace(local, &context, stack, DEPTH) >= 1);
    }
    return NULL;
}

/* Whatever an overflow has put in place of a return address, it is not shown as a caller. */
static OPAQUE void overwrite_return_address(uintptr_t garbage) {
    uint64_t stack[DEPTH];
    uint64_t returns_to = RETURNS_TO();
    volatile uintptr_t *slot = (volatile uintptr_t *)((uintptr_t)__builtin_dwarf_cfa() - sizeof *slot);
    while ((*slot & 0xfffffffffffe) != (returns_to & ~1ull)) slot--;
    uintptr_t kept = *slot;
    *slot = garbage;
    size_t depth = perfcore_local_backtrace(local, NULL, stack, DEPTH);
    *slot = kept;
    CHECK(depth == 1);
}

void test_corruption(void) {
    pthread_t thread;
    on_signal(SIGUSR1, collect, 0);
    CHECK(raise(SIGUSR1) == 0 && real_count > 3);
    walk_garbage(NULL);
    CHECK(pthread_create(&thread, NULL, walk_garbage, (void *)1) == 0 && pthread_join(thread, NULL) == 0);
    pthread_attr_t attributes;
    char *both = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, both + SIZE, SIZE) == 0);
    CHECK(pthread_create(&thread, &attributes, walk_beside_a_neighbour, both) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(munmap(both + SIZE, SIZE) == 0);
    static const char zeros[64];
    uintptr_t garbage[] = {0, 0x41414141, UINTPTR_MAX, (uintptr_t)&zeros[32]};
    for (int n = 0; n < 4; n++) overwrite_return_address(garbage[n]);
}
