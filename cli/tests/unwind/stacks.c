/* Spends a fixed amount of processor time in each of several known stacks. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

static volatile sig_atomic_t expired, handled;
static volatile unsigned work;

static void expire(int number) { expired = number; }

FRAME void start_timer(void) {
    struct itimerval timer = {.it_value.tv_usec = 150000};
    expired = 0;
    setitimer(ITIMER_PROF, &timer, NULL);
}

/* The work after each call keeps it from becoming a jump. */
FRAME void loop(void) { while (!expired) work++; }
FRAME void a(void) { loop(); work += 1; }
FRAME void b(void) { loop(); work += 2; }

FRAME void read_clock(void) {
    struct timespec now;
    while (!expired) clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void plain_handler(int number) { loop(); handled = number; }
FRAME void info_handler(int number, siginfo_t *info, void *context) { loop(); handled = number; }
FRAME void interrupted(void) { while (!handled) work++; }

FRAME void await_signal(struct sigaction action) {
    struct itimerval timer = {.it_value.tv_usec = 10000};
    handled = 0;
    sigaction(SIGVTALRM, &action, NULL);
    setitimer(ITIMER_VIRTUAL, &timer, NULL);
    interrupted();
    work++;
}

/* Short calls put many samples in prologues, epilogues and a linkage stub. */
FRAME unsigned leaf(unsigned n) { return n + work; }
FRAME unsigned inner(unsigned n) {
    volatile unsigned local[40];
    local[n % 40] = leaf(n);
    return local[n % 40] + rand_r(&n);
}
FRAME unsigned outer(unsigned n) {
    volatile char *room = alloca(n % 64 + 1);
    *room = inner(n);
    return *room + n;
}
FRAME void make_calls(void) { while (!expired) work = outer(work); }

FRAME void *in_thread(void *unused) { loop(); work++; return unused; }

FRAME __attribute__((noreturn)) void never_returns(void) { loop(); _exit(0); }
FRAME __attribute__((noreturn)) void ends_in_call(void) { work++; never_returns(); }
FRAME void follows_the_call(void) { work += 3; }

int main(void) {
    pthread_t thread;
    signal(SIGPROF, expire);
    start_timer(); a();
    start_timer(); b();
    start_timer(); read_clock();
    start_timer(); make_calls();
    start_timer(); await_signal((struct sigaction){.sa_handler = plain_handler});
    start_timer(); await_signal((struct sigaction){.sa_sigaction = info_handler, .sa_flags = SA_SIGINFO});
    start_timer(); pthread_create(&thread, NULL, in_thread, NULL); pthread_join(thread, NULL);
    start_timer(); ends_in_call();
}
