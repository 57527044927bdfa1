/* Work whose profile is known: `work MODE [AMOUNT]`. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile unsigned long sink;

KEEP void loop(long rounds) {
    while (rounds--) sink++;
}

/* The increments keep the calls from becoming jumps. */
KEEP void a(void) { loop(200000); sink++; }
KEEP void b(void) { loop(100000); sink++; }

static long cpu_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

KEEP void *late_thread(void *unused) {
    /* A small ring may lose the record of any one naming. */
    for (long end = 20; end <= 100; end += 20) {
        prctl(PR_SET_NAME, "late");
        while (cpu_milliseconds() < end) b();
    }
    return unused;
}

/* Starts another thread once the file `go` exists. */
KEEP void *early_thread(void *unused) {
    pthread_t late;
    prctl(PR_SET_NAME, "a,\"b\"\n\xff");
    fclose(fopen("ready", "w"));
    while (access("go", F_OK)) a();
    for (long end = cpu_milliseconds() + 100; cpu_milliseconds() < end;) a();
    pthread_create(&late, 0, late_thread, 0);
    pthread_join(late, 0);
    return unused;
}

KEEP void call(long times) {
    /* A copy of the stack is only as long as the stack. */
    volatile char deep[16384];
    for (deep[0] = 0; times--; sink += deep[0]) getppid();
}

int main(int count, char **words) {
    long amount = count > 2 ? atol(words[2]) : 0;
    if (!strcmp(words[1], "spin")) {
        while (cpu_milliseconds() < amount) { a(); b(); }
    } else if (!strcmp(words[1], "rounds")) {
        /* An emulator's clock runs on while its host is busy, so time is no measure of work there. */
        while (amount--) { a(); b(); }
    } else if (!strcmp(words[1], "move")) {
        cpu_set_t first = {0};
        CPU_SET(0, &first);
        sched_setaffinity(0, sizeof first, &first);
        while (cpu_milliseconds() < amount) a();
    } else if (!strcmp(words[1], "call")) {
        call(amount);
    } else if (!strcmp(words[1], "fault")) {
        long page = sysconf(_SC_PAGESIZE);
        char *memory = mmap(0, amount * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, amount * page, MADV_NOHUGEPAGE);
        while (amount--) memory[amount * page] = 1;
    } else if (!strcmp(words[1], "threads")) {
        pthread_t early;
        pthread_create(&early, 0, early_thread, 0);
        /* The first thread ends long before the process does. */
        pthread_exit(0);
    }
    return 0;
}
