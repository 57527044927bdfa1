/* A library whose time goes to a static function that lies between two exported ones. */
volatile unsigned long sink;

void before(void) { sink = 1; }

static inline __attribute__((always_inline)) void step(unsigned long i) {
    sink += i * i; /* line 7 */
}

static inline __attribute__((always_inline)) void twice(unsigned long i) {
    step(i); /* line 11 */
    step(i + 1);
}

static __attribute__((noinline, used)) void hidden_spin(unsigned long count) {
    for (unsigned long i = 0; i < count; i++) twice(i); /* line 16 */
}

void spin(unsigned long count) {
    hidden_spin(count);
    sink = 2;
}

void tiny(void) {}
