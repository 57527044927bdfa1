// `main` calls `a` and `b`, and each calls `inc_x_loop`. With SLOWER, `b` has work of its own.

volatile unsigned long x;

static inline __attribute__((always_inline)) void inc_x(void) { x++; }

__attribute__((noipa)) void inc_x_loop(void) {
    for (int i = 0; i < 200000; i++)
        inc_x();
}

__attribute__((noipa)) void a(void) {
    inc_x_loop();
    x++;
}

__attribute__((noipa)) void b(void) {
    inc_x_loop();
#ifdef SLOWER
    for (int i = 0; i < 600000; i++)
        x++;
#endif
    x++;
}

int main(void) {
    for (int i = 0; i < 1000; i++) {
        a();
        b();
    }
}
