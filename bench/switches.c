/* Four threads that sleep 20,000 times a second between them, each 30 calls and 8 KiB deep.
 * Prints its switches a second, its own CPU time as a share of a core, and the same of its parent. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4, SECONDS = 10, SLEEPS_A_SECOND = 5000, DEPTH = 30, BILLION = 1000000000 };

__attribute__((noinline)) static int descend(int depth, const struct timespec *until) {
    volatile char frame[256] = {0};
    if (depth == 0) return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, until, NULL);
    return descend(depth - 1, until) + frame[0];
}

static void *sleeper(void *unused) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    for (int i = 0; i < SECONDS * SLEEPS_A_SECOND; i++) {
        until.tv_nsec += BILLION / SLEEPS_A_SECOND;
        if (until.tv_nsec >= BILLION) until.tv_sec++, until.tv_nsec -= BILLION;
        descend(DEPTH, &until);
    }
    return unused;
}

static double cpu_seconds(pid_t process) {
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(process, &clock) || clock_gettime(clock, &time)) return 0;
    return time.tv_sec + (double)time.tv_nsec / BILLION;
}

int main(void) {
    pthread_t threads[THREADS];
    struct rusage usage;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, sleeper, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld switches a second; of a core, the program takes %.1f%% and the recorder %.1f%%\n",
           (usage.ru_nvcsw + usage.ru_nivcsw) / SECONDS, 100 * cpu_seconds(getpid()) / SECONDS,
           100 * cpu_seconds(getppid()) / SECONDS);
    return 0;
}
