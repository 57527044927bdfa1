/* Waits in ways whose lengths it measures itself. Usage: waits rounds|deadlock|compete|bounce|exec|calls COUNT */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#define APART __attribute__((noinline))

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER, cache = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, taken;
static volatile long effect;
static int count;

static double milliseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

APART void rebuild_table(void) {
    pthread_mutex_lock(&table);
    sem_post(&taken);
    usleep(60000);
    pthread_mutex_unlock(&table);
    effect++;
}

APART void look_up(void) {
    sem_post(&asked);
    sem_wait(&taken);
    pthread_mutex_lock(&table);
    pthread_mutex_unlock(&table);
    effect++;
}

/* Far more switches than look_up, and less time. */
APART void poll_device(void) {
    for (int i = 0; i < 10; i++) usleep(2000);
    effect++;
}

APART void compute(void) {
    double end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + 20;
    while (milliseconds(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 100000; i++) effect++;
}

APART void take_both(pthread_mutex_t *first, pthread_mutex_t *second, sem_t *mine, sem_t *theirs) {
    pthread_mutex_lock(first);
    sem_post(mine);
    sem_wait(theirs);
    close(creat("stuck", 0644));
    pthread_mutex_lock(second);
    effect++;
}

APART void bounce(sem_t *mine, sem_t *theirs) {
    for (int i = 0; i < count; i++) sem_post(theirs), sem_wait(mine);
    effect++;
}

static void *second_thread(void *mode) {
    pthread_setname_np(pthread_self(), "rebuilder");
    if (!strcmp(mode, "deadlock")) take_both(&cache, &table, &asked, &taken);
    if (!strcmp(mode, "exec")) execl("/bin/sleep", "sleep", "0.1", NULL);
    if (!strcmp(mode, "bounce")) bounce(&asked, &taken);
    for (int i = 0; i < count && !strcmp(mode, "compete"); i++) compute();
    for (int i = 0; i < count && !strcmp(mode, "rounds"); i++) sem_wait(&asked), rebuild_table();
    return NULL;
}

static void on_signal(int signal) { effect += signal; }

static int calls(void) {
    for (int i = 0; i < count; i++) effect += getppid();
    effect += open("no \033[1msuch\nfile", O_RDWR | O_CLOEXEC);
    effect += write(77, "abc", 3);
    effect += (long)mmap(NULL, 12288, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) & 1;
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    usleep(200000);
    return 3;
}

int main(int argc, char **argv) {
    void (*steps[])(void) = {look_up, poll_device, compute};
    double times[3] = {0};
    pthread_t thread;
    if (argc != 3) return 2;
    count = atoi(argv[2]);
    if (!strcmp(argv[1], "calls")) return calls();
    sem_init(&asked, 0, 0), sem_init(&taken, 0, 0);
    pthread_create(&thread, NULL, second_thread, argv[1]);
    if (!strcmp(argv[1], "deadlock")) take_both(&table, &cache, &taken, &asked);
    if (!strcmp(argv[1], "bounce")) bounce(&taken, &asked);
    for (int i = 0; i < count && !strcmp(argv[1], "compete"); i++) compute();
    for (int i = 0; i < 3 * count && !strcmp(argv[1], "rounds"); i++) {
        double start = milliseconds(CLOCK_MONOTONIC);
        steps[i % 3]();
        times[i % 3] += milliseconds(CLOCK_MONOTONIC) - start;
    }
    pthread_join(thread, NULL);
    printf("look_up %f\npoll_device %f\ncompute %f\n", times[0], times[1], times[2]);
    return 0;
}
