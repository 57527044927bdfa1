/* Preloaded, this refuses what perf_event_open refused in Linux 3.10. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_perf_event_open) {
        const struct perf_event_attr *attr = (void *)a;
        const unsigned long long *words = (void *)a;
        for (unsigned at = PERF_ATTR_SIZE_VER3 / 8; at < attr->size / 8; at++)
            if (words[at]) return errno = E2BIG, -1;
        if (e >> 3 || words[5] >> 23 || attr->sample_type >> 16 || attr->read_format >> 4)
            return errno = EINVAL, -1;
#ifdef NO_REGISTERS
        if (attr->sample_type & PERF_SAMPLE_REGS_USER) return errno = ENOSYS, -1;
#endif
        if (attr->inherit && attr->sample_type & PERF_SAMPLE_READ) return errno = EINVAL, -1;
        if (attr->type == PERF_TYPE_SOFTWARE && attr->config >= PERF_COUNT_SW_DUMMY)
            return errno = ENOENT, -1;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a, b, c, d, e, f);
}
