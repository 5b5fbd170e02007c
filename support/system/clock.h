/* Time in nanoseconds. It is monotonic, unless it says otherwise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The steady clock is the kernel's own monotonic one. In a time namespace, clock_now() has a lead over it. */
int64_t clock_steady(void);
/* When that clock read 0, in nanoseconds since 1970. */
int64_t clock_steady_origin(void);
/* The lead in the namespace of this task, or with 0 of the caller. */
int64_t clock_lead_of(pid_t task);
/* Whether the vDSO has to ask the kernel for the time, as with a clock source like hpet or acpi_pm. */
bool clock_takes_system_call(void);
/* The length of the running kernel's jiffy. */
int64_t clock_tick(void);

/* Since 1970. */
static inline int64_t clock_wall(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec clock_span(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

static inline void clock_sleep(int64_t nanoseconds)
{
    struct timespec span = clock_span(nanoseconds);
    nanosleep(&span, NULL);
}
