/* Replaces 2 MiB of its code with anonymous memory, runs its argument, and spins there meanwhile.
   With ALTERED, the memory is more than a copy. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

__attribute__((noinline, section("moved"))) static void moved_spin(void) {
    for (volatile int i = 0; i < 1000000; i++) {}
}
__asm__(".pushsection moved,\"ax\"\n.balign 2 << 20\n.popsection");

int main(int count, char **words) {
    char *code = (char *)moved_spin, *saved = memcpy(malloc(HUGE_PAGE), code, HUGE_PAGE);
    int all = PROT_READ | PROT_WRITE | PROT_EXEC, status;
    if (mmap(code, HUGE_PAGE, all, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != code) return 1;
    memcpy(code, saved, HUGE_PAGE);
    if (getenv("ALTERED")) memset(code + 4096, 1, HUGE_PAGE - 4096);
    __builtin___clear_cache(code, code + HUGE_PAGE);
    if (!fork()) return execlp("sh", "sh", "-c", words[count - 1], NULL);
    while (!waitpid(-1, &status, WNOHANG)) moved_spin();
    return status != 0;
}
