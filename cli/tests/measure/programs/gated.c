/* Forks. Once the file `go` exists, each of the two prints its ID and starts a thread that takes 1000 faults. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void *touch(void *unused) {
    long page = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(0, 1000 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, 1000 * page, MADV_NOHUGEPAGE);
    for (long at = 0; at < 1000; at++) memory[at * page] = 1;
    return unused;
}

int main(void) {
    pthread_t thread;
    fork();
    while (access("go", F_OK)) usleep(1000);
    pthread_create(&thread, 0, touch, 0);
    pthread_join(thread, 0);
    printf("%d\n", getpid());
    wait(0);
    return 0;
}
