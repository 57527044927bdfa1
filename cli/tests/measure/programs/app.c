/* Stands in for an arm64 Android process that runs generated code: `app USER NAME MAP-FOLDER [ROUNDS]`. */
#define _GNU_SOURCE
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int count, char **words) {
    /* As Android's zygote does, it changes its user before it takes its name. */
    if (strcmp(words[0], words[2])) {
        unsigned user = atoi(words[1]);
        if (setresgid(user, user, user) || setresuid(user, user, user)) err(1, "user");
        words[0] = words[2];
        execv("/job/app", words);
        err(1, "exec");
    }
    /* subs x0, x0, #1; b.ne .-4; ret */
    const unsigned count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, count_down, sizeof count_down);
    __builtin___clear_cache(code, code + sizeof count_down);

    char path[256];
    snprintf(path, sizeof path, "%s/perf-%d.map", words[3], getpid());
    FILE *map = fopen(path, "w");
    if (!map) err(1, "%s", path);
    fprintf(map, "%p %#zx in_%s\n", code, sizeof count_down, words[2]);
    fclose(map);
    for (long rounds = count > 4 ? atol(words[4]) : -1; rounds--; usleep(50000)) ((void (*)(long))code)(2000000);
}
