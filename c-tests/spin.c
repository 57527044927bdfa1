/* The program that the tests' recordings are of: main calls outer, which calls hot. */
static volatile unsigned sink;

static inline __attribute__((always_inline)) void mix(unsigned value) { sink = sink * 31 + value; }

__attribute__((noinline)) void hot(void) {
    for (unsigned i = 0; i < 1000000; i++) mix(i);
}

__attribute__((noinline)) void outer(void) {
    for (int i = 0; i < 100; i++) hot();
}

int main(void) {
    outer();
    return sink == 1;
}
