/* Spends its time in main -> a -> loop, partly in the C library and its thread-local storage. */
#include <stdlib.h>
#include <sys/time.h>

#define FRAME __attribute__((noipa))

static volatile unsigned work;

FRAME void loop(void) {
    for (unsigned seed = 0;;) {
        for (int i = 0; i < 20; i++) work++;
        work += rand_r(&seed) + atoi("1");
    }
}

FRAME void a(void) { loop(); work++; }

int main(void) {
    /* The signal ends the program. */
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = 1}, NULL);
    a();
    return work;
}
