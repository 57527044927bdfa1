// A little of all that a binary's tables describe: inlining, imports, recursion and large frames.
int imported(volatile char *buffer);
int counter;

static inline __attribute__((always_inline)) int inlined(int n) { return n * counter + 1; }

static __attribute__((noinline)) int recurse(int n) {
    volatile char buffer[5000];
    return n ? inlined(recurse(n - 1)) ^ imported(buffer) : 0;
}

int _text(int n) { return recurse(n) + imported(__builtin_alloca(n)); }

int alias(int n) __attribute__((weak, alias("_text")));
