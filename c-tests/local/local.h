/* What the tests of the in-process unwinder share. */
#define _GNU_SOURCE
#include <signal.h>
#include <ucontext.h>

#include "../check.h"

#define DEPTH 256
#define OPAQUE __attribute__((noipa))
/* Follows a call that must not become a jump. */
#define AFTER_CALL() __asm__ volatile("" ::: "memory")
/* Where the calling function returns to, without a Thumb bit or a signature. */
#if defined(__arm__)
#define RETURNS_TO() ((uintptr_t)__builtin_return_address(0) & ~(uintptr_t)1)
#else
#define RETURNS_TO() ((uint64_t)(uintptr_t)__builtin_return_address(0) & 0xffffffffffff)
#endif

extern perfcore_local *local;

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33);
}

/* The place of an address in a stack, or `depth`. */
static inline size_t place_of(uint64_t address, const uint64_t *stack, size_t depth) {
    size_t place = 0;
    while (place < depth && stack[place] != address) place++;
    return place;
}

static inline void on_signal(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {0};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | SA_RESTART | flags;
    CHECK(sigaction(number, &action, NULL) == 0);
}

/* With libunwind, checks that it has the same stack from `first` on. */
void same_as_libunwind(const uint64_t *stack, size_t depth, size_t first);

void test_frames(void);
void test_interruptions(void);
void test_corruption(void);
