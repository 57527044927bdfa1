/* Stacks that no copy holds. The first argument picks one, and it runs until it is ended. */
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#define FRAME __attribute__((noipa))

static volatile unsigned work;

#define SPIN(turns) for (unsigned turn = 0; turn < (turns); turn++) work++

FRAME void under_left(void) { SPIN(3000000); }
FRAME void under_right(void) { SPIN(3000000); }

#ifndef TURNS_PER_LEVEL
#define TURNS_PER_LEVEL 30000
#endif

/* 100 KiB. Only on the left does it work on the way down, so only that is seen whole. */
FRAME void descend(int depth, int is_left) {
    volatile char room[1000];
    room[depth] = 0;
    if (is_left) SPIN(TURNS_PER_LEVEL);
    if (depth) descend(depth - 1, is_left);
    else if (is_left) under_left();
    else under_right();
    work += room[depth];
}

#ifdef BY_POINTER
static void (*volatile way_down)(int, int) = descend;
#else
#define way_down descend
#endif

/* Their frames have one size, so all below them lies at the same addresses. */
FRAME void left(void) { way_down(100, 1); work++; }
#ifdef ONE_CALLER
FRAME void right(void) {}
#else
FRAME void right(void) { way_down(100, 0); work++; }
#endif

FRAME void spin(void) { for (;;) work++; }

/* No sample ever holds both ends of this frame. */
FRAME void huge(void) {
    volatile char room[300000];
    room[0] = 0;
    spin();
    work += room[0];
}
FRAME void above_huge(void) {
    volatile char room[4000];
    room[0] = 0;
    huge();
    work += room[0];
}

#ifdef POOL
/* A second caller as in rustc: a job for other threads, with a smaller frame. */
FRAME void job(void) { huge(); work++; }
void (*volatile queued)(void) = job;
#endif

/* A second caller, whose frame puts the callee elsewhere. */
FRAME void far_above_huge(void) {
    volatile char room[20000];
    room[0] = 0;
    huge();
    work += room[0];
}

FRAME void handler(int number) { spin(); work += number; }

FRAME void on_alternate_stack(void) {
    static char room[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

FRAME void coroutine(void) { spin(); work++; }

FRAME void start_coroutine(void) {
    static ucontext_t outer, inner;
    char room[1 << 15]; /* Below this frame's record, which the coroutine inherits a pointer to. */
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = room, .ss_size = sizeof room};
    makecontext(&inner, coroutine, 0);
    swapcontext(&outer, &inner);
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "coroutine")) start_coroutine();
    if (!strcmp(arguments[1], "huge")) above_huge();
    if (!strcmp(arguments[1], "signal")) on_alternate_stack();
    for (;;) { left(); right(); }
}
