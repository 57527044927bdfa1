/* Takes orders from standard input, and makes the file `done` after each:

   early PAGES, late PAGES   That function takes exactly so many page faults.
   spin ROUNDS               `spin` uses the CPU.
   exit                      It ends. Until then it waits in `await_order`. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static long page;

KEEP void early(volatile char *memory, long pages, long size) {
    while (pages--) memory[pages * size] = 1;
}

KEEP void late(volatile char *memory, long pages, long size) {
    while (pages--) memory[pages * size] = 2;
}

KEEP void spin(long rounds) {
    for (volatile long left = rounds * 100000; left; left--) {}
}

KEEP int await_order(char *line, int size) { return fgets(line, size, stdin) != NULL; }

int main(void) {
    char line[64], order[64];
    long amount = 0;
    page = sysconf(_SC_PAGESIZE);
    /* Their own code must not fault. */
    mlock(early, 1), mlock(late, 1);
    while (await_order(line, sizeof line) && sscanf(line, "%s %ld", order, &amount) > 1) {
        char *memory = mmap(0, amount * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, amount * page, MADV_NOHUGEPAGE);
        if (!strcmp(order, "early")) early(memory, amount, page);
        if (!strcmp(order, "late")) late(memory, amount, page);
        if (!strcmp(order, "spin")) spin(amount);
        munmap(memory, amount * page);
        close(creat("done", 0644));
    }
    close(creat("done", 0644));
    return 0;
}
