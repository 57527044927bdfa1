/* Starts threads until the file `go` exists, and prints how many. Each then calls getppid once.
   With an argument they are started by the last of the first 300, and not by the first thread. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define MOST 2000

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t threads[MOST];
static int count;

static void *call(void *unused) {
    pthread_rwlock_rdlock(&gate);
    getppid();
    return unused;
}

static void start_one(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    if (count < MOST && pthread_create(threads + count, &small, call, 0) == 0) count++;
}

static void *keep_starting(void *unused) {
    fclose(fopen("ready", "w"));
    for (; access("go", F_OK); usleep(500)) start_one();
    return unused;
}

int main(int words, char **unused) {
    pthread_t starter;
    pthread_rwlock_wrlock(&gate);
    while (count < 300) start_one();
    if (words == 1) keep_starting(unused);
    else if (pthread_create(&starter, 0, keep_starting, 0) == 0) pthread_join(starter, 0);
    pthread_rwlock_unlock(&gate);
    for (int index = 0; index < count; index++) pthread_join(threads[index], 0);
    printf("%d\n", count);
    return 0;
}
