// Spends CPU time in the overloads that its argument lists: `i` for int, `d` for double.
#include <cstring>
#include <ctime>

volatile long sink;

#define SPIN(amount) \
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) \
        for (int i = 0; i < 1000000; i++) sink += amount

inline __attribute__((always_inline)) void add(int amount) { SPIN(amount); }
inline __attribute__((always_inline)) void add(double amount) { SPIN(amount); }
__attribute__((noinline)) void scale(int amount) { add(amount); }
__attribute__((noinline)) void scale(double amount) { add(amount); }
__attribute__((noinline)) void alone(int amount) { SPIN(amount); }

int main(int count, char **words) {
    if (strchr(words[1], 'i')) scale(count);
    if (strchr(words[1], 'd')) scale(count * 0.5);
    alone(count);
}
