/* A filter for `perf script --dlfilter`, which prints the fields that `perf report -D` does not. */
#include <perf/perf_dlfilter.h>
#include <stdio.h>

int filter_event(void *data, const struct perf_dlfilter_sample *sample, void *context)
{
    static unsigned long long last_time;
    (void)data, (void)context;
    /* A sample that reads a group comes once for each member, and first for its own event. */
    if (sample->time == last_time)
        return 1;
    last_time = sample->time;
    printf("sample time=%llu event=%s id=%llu", sample->time, sample->event + 5, sample->id);
    if (sample->stream_id != ~0ull)
        printf(" stream_id=%llu", sample->stream_id);
    printf(" cgroup=%llu data_page_size=%llu", sample->cgroup, sample->data_page_size);
    printf(" code_page_size=%llu raw=", sample->code_page_size);
    for (unsigned at = 0; at < sample->raw_size; at++)
        printf("%u,", ((const unsigned char *)sample->raw_data)[at]);
    printf("\n");
    return 1;
}
