/* A whole program for a Cortex-M4, with no libc. It talks to the emulator through semihosting. */
#include "../workload.h"

#define EMBED(name, path) \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name "_end:\n.popsection"); \
    extern unsigned char name[], name##_end[]

EMBED(recording, "spin.data");
EMBED(program, "spin");

enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXIT_SUCCESS = 0x20026, EXIT_FAILURE = 0x20023, PAINT = 0xa5 };

static unsigned char arena[256 << 10], stack[64 << 10] __attribute__((aligned(8)));

static void semihost(int operation, uintptr_t argument) {
    register int r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(size_t number, const char *words) {
    char digits[12], *first = digits + sizeof digits;
    *--first = 0;
    do *--first = '0' + number % 10; while (number /= 10);
    semihost(WRITE_TEXT, (uintptr_t)first);
    semihost(WRITE_TEXT, (uintptr_t)words);
}

/* The one function that the library needs. The compiler needs the next. */
void abort(void) {
    for (;;) semihost(EXIT, EXIT_FAILURE);
}

void *memset(void *block, int value, size_t size) {
    while (size--) ((volatile unsigned char *)block)[size] = value;
    return block;
}

static __attribute__((noinline)) void run(void) {
    perfcore_context_options options = {sizeof options, .arena = arena, .arena_size = sizeof arena};
    struct workload workload = {{recording, recording_end - recording}, {program, program_end - program}, 512, false};
    struct findings findings;
    perfcore_context *context;
    size_t used, peak, untouched = 0;
    if (perfcore_context_new(&options, &context) || run_workload(context, &workload, &findings) ||
        perfcore_context_memory(context, &used, &peak)) {
        semihost(WRITE_TEXT, (uintptr_t)perfcore_context_message(context));
        abort();
    }
    while (stack[untouched] == PAINT) untouched++;
    print(findings.with_callers, " of ");
    print(findings.all, " samples in main;outer;hot, with ");
    print(peak / 1024 + 1, " KiB of the arena and ");
    print((sizeof stack - untouched) / 1024 + 1, " KiB of stack\n");
    if (findings.with_callers <= findings.all / 2 || findings.misnamed || !untouched) abort();
}

void reset(void) {
    volatile uint32_t *const coprocessor_access = (uint32_t *)0xe000ed88;
    *coprocessor_access |= 0xf << 20;
    memset(stack, PAINT, sizeof stack - 256);
    run();
    semihost(EXIT, EXIT_SUCCESS);
}

static const struct { void *stack_top; void (*handlers[3])(void); } vectors
    __attribute__((section(".vectors"), used)) = {stack + sizeof stack, {reset, abort, abort}};
