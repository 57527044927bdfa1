/* Built twice, with -DNAME and -DSIZE, so that two functions have the same address in turn. */
#include <stdlib.h>

static void *at_load;

static __attribute__((noinline)) void NAME(void **slot) { *slot = malloc(SIZE); }
void allocate(void **slot) { NAME(slot); }

/* These run while the loader holds its lock. */
static __attribute__((constructor)) void on_load(void) { at_load = malloc(5); }
static __attribute__((destructor)) void on_unload(void) { free(at_load); }
