/* Spends a fifth of a second of CPU time in the way that its argument names. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void spin(unsigned long count);

int main(int count, char **words) {
    const char *way = count > 1 ? words[1] : "spin";
    struct timespec now;
    if (!strcmp(way, "late")) raise(SIGSTOP);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) {
        if (!strcmp(way, "clock"))
            for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
        else
            spin(1000000);
    }
    /* Something may be done to the program's file while it still runs. */
    return count > 2 ? system(words[2]) : 0;
}
