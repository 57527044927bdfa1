/* Stands in for Android's run-as, and is installed setuid root: `run-as PACKAGE COMMAND...`. */
#define _GNU_SOURCE
#include <err.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHELL = 2000, FIRST_APP = 10000 };

int main(int count, char **words) {
    char name[256], folder[256];
    unsigned user, is_debuggable;
    if (count < 3) errx(1, "usage: run-as PACKAGE COMMAND...");
    if (getuid() != SHELL) errx(1, "only the shell's user can run this program");
    FILE *packages = fopen("/data/system/packages.list", "re");
    do {
        if (fscanf(packages, "%255s %u %u %255s", name, &user, &is_debuggable, folder) != 4)
            errx(1, "unknown package: %s", words[1]);
    } while (strcmp(name, words[1]));
    if (user < FIRST_APP) errx(1, "package not an application: %s", name);
    if (!is_debuggable) errx(1, "package not debuggable: %s", name);
    if (setgroups(0, 0) || setresgid(user, user, user) || setresuid(user, user, user) || chdir(folder))
        err(1, "%s", folder);
    clearenv();
    setenv("HOME", folder, 1);
    setenv("PATH", "/bin", 1);
    execvp(words[2], words + 2);
    err(1, "exec failed for %s", words[2]);
}
