/* For the two cores that run in user space: the controller's and the agent's. */
#pragma once

#include "runtime/core/core.h"

/* The linker places it after the code. */
extern char region[] __attribute__((visibility("hidden")));

enum {
    CLOCK_WALL = 0,
    CLOCK_STEADY = 1,
};

struct kernel_time {
    int64_t seconds, nanoseconds;
};

static inline int64_t system_call(int64_t number, uint64_t first, uint64_t second, uint64_t third,
                                  uint64_t fourth)
{
    return cpu_system_call(number, first, second, third, fourth, 0, 0);
}

static inline int64_t nanoseconds_of(const struct kernel_time *time)
{
    return time->seconds * 1000000000 + time->nanoseconds;
}
