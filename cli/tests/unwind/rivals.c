/* Only from_a leads to under_a and only from_b to under_b, through a frame that no copy holds and
   that lies at one address for both. They take turns of TURNS until the program is ended. */
#include <pthread.h>

#define FRAME __attribute__((noipa))
#define ROOM(size, call) { volatile char room[size]; room[0] = 0; call; work += room[0]; }

static volatile unsigned work;

FRAME void under_a(void) { for (unsigned turn = 0; turn < TURNS; turn++) work++; }
FRAME void under_b(void) { for (unsigned turn = 0; turn < TURNS; turn++) work--; }
FRAME static void big(int is_b) ROOM(100000, is_b ? under_b() : under_a())

#if defined POINTER_IN_DATA || defined POINTER_IN_CODE
#ifdef POINTER_IN_DATA
static void (*volatile way)(int) = big;
FRAME void from_b(void) { way(1); work++; }
#else
static void (*volatile way)(int);
FRAME void from_b(void) { way = big; way(1); work++; }
#endif
FRAME void from_a(void) { big(0); work++; }
int main(void) { for (;;) { from_a(); from_b(); } }

#elif defined SHORT_JUMP
FRAME static void hop(int is_b) { big(is_b); }
FRAME void from_a(void) { big(0); work++; }
FRAME void from_b(void) { hop(1); work++; }
int main(void) { for (;;) { from_a(); from_b(); } }

#elif defined THREAD_TAIL_CALL
FRAME void *from_b(void *);
FRAME void *from_a(void *nothing) { big(0); return from_b(nothing); }
FRAME void *from_b(void *nothing) { big(1); return from_a(nothing); }
int main(void) { pthread_t it; pthread_create(&it, 0, from_a, 0); pthread_join(it, 0); }

#elif defined EQUAL_SUMS
FRAME void from_a(void) ROOM(4096, big(0))
FRAME void from_b(void) ROOM(64, big(1))
FRAME void top_a(void) ROOM(64, from_a())
FRAME void top_b(void) ROOM(4096, from_b())
int main(void) { for (;;) { top_a(); top_b(); } }
#endif
