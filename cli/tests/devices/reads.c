/* Takes turns between a loop and a long system call two frames further down. */
#include <fcntl.h>
#include <unistd.h>

static char buffer[1 << 18];
static volatile int work;

void inner(int file) { work = read(file, buffer, sizeof buffer); }
void middle(int file) { inner(file); }
void outer(int file) {
    for (work = 0; work < 300000; work++) {}
    middle(file);
}

int main(void) {
    int file = open("/dev/urandom", O_RDONLY);
    for (int round = 0; round < 100; round++) outer(file);
}
