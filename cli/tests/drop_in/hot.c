/* Writes `counter` 1,000 times and touches 100 new pages. Then it spends 0.1 s of CPU time in `hot`. */
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

volatile int counter = 1;
static volatile int sink;

__attribute__((noipa)) void hot(void) {
    for (int round = 0; round < 500000; round++) sink++;
}

__attribute__((noipa)) void mid(void) {
    hot();
    sink++;
}

/* With an argument, it maps its pages, says so, and waits for a file of that name. */
int main(int count, char **arguments) {
    long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(0, 100 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (count > 1) {
        fclose(fopen("ready", "w"));
        while (access(arguments[1], F_OK)) usleep(1000);
    }
    for (int index = 0; index < 1000; index++) counter = index;
    for (int index = 0; index < 100; index++) pages[index * page] = 1;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) mid();
    return 0;
}
