/* Preloaded, this is an ARM kernel that cannot aim a generic event at a PMU. CPU 0 is the first
 * PMU's and CPU 1 the second's, and their cache events are page faults.
 *
 * KERNEL=5.10 ignores the PMU that a cache event names, and KERNEL=6.1 refuses it.
 * With ONLY_BIG set, the second PMU has no cache events. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    unsigned long long copy[64] = {0};
    if (number == SYS_perf_event_open) {
        struct perf_event_attr *attr = memcpy(copy, (void *)a, ((struct perf_event_attr *)a)->size);
        int refuses = !strcmp(getenv("KERNEL"), "6.1");
        if (attr->type == PERF_TYPE_HARDWARE) return errno = refuses ? ENOENT : EINVAL, -1;
        if (attr->type == PERF_TYPE_HW_CACHE) {
            if (refuses && attr->config >> 32) return errno = ENOENT, -1;
            if ((int)c == 1 && getenv("ONLY_BIG")) return errno = ENOENT, -1;
            if ((int)c == -1) c = 0;
            attr->type = PERF_TYPE_SOFTWARE;
            attr->config = PERF_COUNT_SW_PAGE_FAULTS;
        }
        a = (long)attr;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, a, b, c, d, e, f);
}
