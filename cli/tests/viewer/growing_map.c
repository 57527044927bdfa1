/* Runs generated code whose perf map gives it a new name after SIGUSR1. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile sig_atomic_t has_moved_on;

static void move_on(int number) { has_moved_on = number; }

__attribute__((section("copied"), noinline)) static void spin(void) {
    for (volatile int i = 0; i < 1000000; i++) {}
}

extern char __start_copied[], __stop_copied[];

int main(void) {
    size_t size = __stop_copied - __start_copied;
    char path[64], *code = mmap(0, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_copied, size), __builtin___clear_cache(code, code + size);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    signal(SIGUSR1, move_on), alarm(120), spin();
    fprintf(map, "%p %zx early_code\n", code, size), fflush(map);
    while (!has_moved_on) ((void (*)(void))code)();
    fprintf(map, "%p %zx late_code\n", code, size), fflush(map);
    for (;;) ((void (*)(void))code)();
}
