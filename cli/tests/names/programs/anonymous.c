/* Runs x86-64 code from anonymous memory: its own text moved there, or a JIT compiler's loop. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define HUGE_PAGE (2 << 20)

__asm__(".section .text.huge, \"ax\"\n"
        ".balign 0x200000\n"
        ".globl count_down\n"
        "count_down:\n"
        "1: dec %rdi\n"
        "jnz 1b\n"
        "ret\n"
        ".balign 0x200000\n"
        ".text");
void count_down(unsigned long count);

/* Tells `perf inject --jit` of the code, through a file that is mapped for it to find. */
static void write_jitdump(void *code) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = now.tv_sec * 1000000000ull + now.tv_nsec;
    struct {
        uint32_t magic, version, size, machine, padding, pid;
        uint64_t time, flags;
    } header = {0x4a695444, 1, sizeof header, 62, 0, getpid(), time, 0};
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t address, code_address, code_size, index;
        char name[8], code[16];
    } load = {0, sizeof load, time, getpid(), getpid(), (uintptr_t)code, (uintptr_t)code, 16, 1, "dumped!", ""};
    memcpy(load.code, code, 16);
    char path[64];
    sprintf(path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    fwrite(&header, sizeof header, 1, dump);
    fwrite(&load, sizeof load, 1, dump);
    fflush(dump);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
}

int main(int count, char **words) {
    static char copy[HUGE_PAGE];
    int moves = count > 1 && !strcmp(words[1], "move");
    memcpy(copy, (void *)count_down, HUGE_PAGE);
    void *code = mmap(moves ? (void *)count_down : NULL, HUGE_PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (moves ? MAP_FIXED : 0), -1, 0);
    madvise(code, HUGE_PAGE, MADV_HUGEPAGE);
    memcpy(code, copy, HUGE_PAGE);
    if (mprotect(code, HUGE_PAGE, PROT_READ | PROT_EXEC)) return 1;
    if (count > 1 && !strcmp(words[1], "dump")) {
        write_jitdump(code);
    } else if (!moves) {
        char path[64];
        sprintf(path, "tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%lx 10 compiled just in time\n", (unsigned long)code);
        fclose(map);
    }
    while (clock() < CLOCKS_PER_SEC / 5) ((void (*)(unsigned long))code)(10000000);
    return 0;
}
