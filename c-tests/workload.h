/* A whole read, unwind, symbolize and write, for a recording of spin.c on x86-64. It needs no libc. */
#include <perfcore.h>

struct file {
    unsigned char *bytes;
    size_t size;
};

struct workload {
    struct file recording, program;
    /* The recording is fed in pieces of this size. With 0 it is read at once. */
    size_t piece;
    /* Whether a call that may be repeated is, if it runs out of memory. */
    bool retries;
};

/* Counts of samples, but for the last two. */
struct findings {
    uint64_t all, in_hot, with_callers, short_of_memory, misnamed;
    uint64_t unwound_frames, bytes_written;
};

perfcore_status run_workload(perfcore_context *context, const struct workload *workload,
                             struct findings *findings);
