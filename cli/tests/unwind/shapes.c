/* Runs once through each shape of frame that a compiler makes, and through much of the C library. */
#include <alloca.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static volatile unsigned work;

FRAME unsigned leaf(unsigned n) { return n + work; }
FRAME unsigned tail_call(unsigned n) { return leaf(n + 1); }
static unsigned (*volatile pointer)(unsigned) = tail_call;
FRAME unsigned indirect_tail_call(unsigned n) { return pointer(leaf(n)); }
FRAME unsigned early_return(unsigned n) { return n == 0 ? 0 : leaf(n) + 1; }
FRAME unsigned recurse(unsigned n) { return n < 2 ? n : recurse(n - 1) ^ recurse(n - 2); }

#define LOCALS(name, size, result) \
    FRAME unsigned name(unsigned n) { volatile char room[size]; room[n] = result; return room[n]; }
LOCALS(leaf_with_frame, 100, n)
LOCALS(large_frame, 5000, leaf(n))
LOCALS(huge_frame, 70000, leaf(n))

FRAME unsigned grows(unsigned n) {
    volatile char *room = alloca(n + 1);
    *room = leaf(n);
    return *room;
}

FRAME unsigned variadic(int count, ...) {
    va_list rest;
    va_start(rest, count);
    while (count--) work += leaf(va_arg(rest, int));
    va_end(rest);
    return work;
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

FRAME unsigned library(void) {
    char text[80];
    int numbers[] = {5, 3, 8, 1, 9, 2};
    double real;
    time_t when = 1000000000;
    qsort(numbers, 6, sizeof *numbers, compare);
    sscanf("2.5e1", "%lf", &real);
    snprintf(text, sizeof text, "%5d %s %.2f", numbers[1], "text", real);
    sscanf(text, "%d", numbers);
    strftime(text, sizeof text, "%F %T", gmtime(&when));
    free(realloc(strdup(text), 300));
    return puts(text) + fflush(stdout);
}

/* A leaf whose cases are reached through a table. */
FRAME void interpret(void) {
    for (unsigned turn = 0;; turn++) {
        switch (turn) {
        case 0: work += 3; break;
        case 1: work ^= 5; break;
        case 2: work <<= 1; break;
        case 3: work -= 9; break;
        case 4: work *= 7; break;
        case 5: return;
        default: __builtin_unreachable();
        }
    }
}

/* As a daemon's main loop, it never returns, and its cases are reached through a table. */
FRAME __attribute__((noreturn)) void serve(void) {
    for (unsigned turn = 0;; turn++) {
        switch (leaf(0) - work + turn) {
        case 0: work += indirect_tail_call(1); break;
        case 1: work += early_return(0) + early_return(1); break;
        case 2: work += recurse(4), interpret(); break;
        case 3: work += leaf_with_frame(1) + large_frame(2) + huge_frame(3); break;
        case 4: work += grows(30); break;
        case 5: work += variadic(6, 1, 2, 3, 4, 5, 6); break;
        case 6: work += library(); break;
        case 7: _exit(0);
        }
    }
}

int main(void) {
    work = leaf(1);
    serve();
}
