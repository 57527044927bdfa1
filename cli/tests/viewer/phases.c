/* Spins in `before`, and after SIGUSR1 in `after`. It ends by itself if it is forgotten. */
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t has_moved_on;

static void move_on(int signal) { has_moved_on = signal; }

void before(void) {
    while (!has_moved_on) {}
}

void after(void) {
    while (has_moved_on) {}
}

int main(void) {
    signal(SIGUSR1, move_on);
    alarm(300);
    before();
    after();
}
