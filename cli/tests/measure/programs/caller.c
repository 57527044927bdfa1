/* A library that is only ever a caller, and the program around it. */
#ifdef LIBRARY
int call(void (*function)(void)) {
    function();
    return 0;
}
#else
#include <stdio.h>
#include <unistd.h>

int call(void (*function)(void));

/* Never returns, so that once it is ready no instruction of the library runs. */
static void spin(void) {
    fclose(fopen("ready", "w"));
    for (volatile unsigned long rounds = 0;; rounds++) {}
}

int main(void) {
    alarm(60);
    return call(spin);
}
#endif
