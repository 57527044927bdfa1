/* A JIT compiler for x86-64 whose functions run in known proportions. Its argument picks one way:

   dump, buffered   `first`, `second` and `third` take turns at one address, for 1, 2 and 3 units of
                    time. `third` then moves, and runs for 2 more. The buffered dump is written at exit.
   heir             A child runs its parent's `first` for 3 units, and then puts `second` there for 1.
   churn            Of 2,000 functions that take turns at one address, only the last runs.
   memfd            `mapped_twice` runs from a memfd, and is listed in a perf map.
   fork             A child runs its parent's `inherited`, and then its own `of_child`, whose address the
                    parent gives to `of_parent`. Each has a perf map. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

/* nop; 1: dec %rdi; jnz 1b; ret */
static const unsigned char loop[] = {0x90, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static FILE *dump;

static void run(void *code, int units) {
    for (clock_t end = clock() + units * CLOCKS_PER_SEC / 12; clock() < end;)
        ((void (*)(unsigned long))code)(1000000);
}

static void put(uint64_t number, size_t size) { fwrite(&number, size, 1, dump); }

static void start_record(int kind, size_t contents) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    put(kind, 4), put(16 + contents, 4), put(now.tv_sec * 1000000000ull + now.tv_nsec, 8);
}

/* The loop is line `10 * index` of `toy.src`, and the instruction before it line 1. */
static void load(char *code, const char *name, int index) {
    /* The kernel reports the mapping anew at each change. */
    mprotect(code, PAGE, PROT_READ | PROT_WRITE);
    memcpy(code, loop, sizeof loop);
    start_record(2, 16 + 24 + 18);
    put((uintptr_t)code, 8), put(2, 8);
    put((uintptr_t)code, 8), put(1, 8), fwrite("toy.src", 8, 1, dump);
    put((uintptr_t)code + 1, 8), put(10 * index, 8), fwrite("\xff", 2, 1, dump);
    start_record(0, 40 + strlen(name) + 1 + sizeof loop);
    put(getpid(), 4), put(getpid(), 4), put((uintptr_t)code, 8), put((uintptr_t)code, 8);
    put(sizeof loop, 8), put(index, 8);
    fwrite(name, strlen(name) + 1, 1, dump), fwrite(loop, sizeof loop, 1, dump);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
}

static void start_dump(int is_buffered) {
    char path[64];
    sprintf(path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    setvbuf(dump, NULL, is_buffered ? _IOFBF : _IONBF, 0);
    mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    put(0x4a695444, 4), put(1, 4), put(40, 4), put(62, 4), put(0, 4), put(getpid(), 4);
    put(time(NULL), 8), put(0, 8);
}

static void reuse_addresses(char *code, int is_buffered) {
    start_dump(is_buffered);
    load(code, "first", 1), run(code, 1);
    load(code, "second", 2), run(code, 2);
    load(code, "third", 3), run(code, 3);
    memcpy(code + PAGE, loop, sizeof loop);
    start_record(1, 48);
    put(getpid(), 4), put(getpid(), 4), put((uintptr_t)code + PAGE, 8), put((uintptr_t)code, 8);
    put((uintptr_t)code + PAGE, 8), put(sizeof loop, 8), put(3, 8);
    run(code + PAGE, 2);
}

/* The file `maps` lists the maps, for whoever removes them. */
static void list(void *code, const char *name) {
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a"), *maps = fopen("maps", "a");
    fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof loop, name);
    fprintf(maps, "%s\n", path);
    fclose(map), fclose(maps);
}

int main(int count, char **words) {
    const char *way = words[count - 1];
    char *code = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(way, "memfd")) {
        int file = memfd_create("code", 0);
        if (pwrite(file, loop, sizeof loop, PAGE) < 0) return 1;
        code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, PAGE);
        list(code, "mapped_twice"), run(code, 6);
        /* In a container, gives a recorder on a busy machine the time to get hold of its /tmp. */
        if (getpid() == 1) sleep(3);
    } else if (!strcmp(way, "fork")) {
        memcpy(code, loop, sizeof loop), memcpy(code + 64, loop, sizeof loop);
        list(code, "inherited");
        if (fork() == 0) {
            list(code + 64, "of_child"), run(code, 1), run(code + 64, 2);
        } else {
            list(code + 64, "of_parent"), run(code + 64, 3), wait(NULL);
        }
    } else if (!strcmp(way, "heir")) {
        start_dump(0), load(code, "replaced", 3), load(code, "first", 1);
        if (fork() == 0) start_dump(0), run(code, 3), load(code, "second", 2), run(code, 1);
        wait(NULL);
    } else if (!strcmp(way, "churn")) {
        start_dump(0);
        for (int index = 1; index < 2000; index++) load(code, "never_ran", index);
        load(code, "last", 2000), run(code, 3);
    } else {
        reuse_addresses(code, !strcmp(way, "buffered"));
    }
    return 0;
}
