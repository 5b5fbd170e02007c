/* The kernel's own count of the samples that are due to this thread. Its CPU time is no measure of that: a
 * virtual CPU that is kept waiting misses ticks, and the clock may run on. */
#pragma once

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef const volatile struct perf_event_mmap_page sampler_t;

/* Without privilege, it sees only user space. */
static inline sampler_t *sampler_start(unsigned hertz)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / hertz,
                                    .exclude_kernel = geteuid() != 0};
    int file = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    /* The kernel writes over a ring that is mapped read-only, so its head never stops. */
    void *ring =
        file < 0 ? MAP_FAILED : mmap(NULL, 2 * (size_t)getpagesize(), PROT_READ, MAP_SHARED, file, 0);
    if (ring == MAP_FAILED) {
        perror("sampler");
        exit(EXIT_FAILURE);
    }
    return ring;
}

static inline long sampler_count(sampler_t *sampler)
{
    return (long)(sampler->data_head / sizeof(struct perf_event_header));
}
