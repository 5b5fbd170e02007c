/* The processor's time-stamp counter as a clock. It costs a program less to read than clock_gettime(), so a
 * hit sends the count, and the recorder turns that into monotonic time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Both clocks, at one moment. */
struct tick_reading {
    int64_t ticks, time;
};

struct tick_clock {
    struct tick_reading latest, baseline;
    double tick_length; /* in nanoseconds */
};

/* False unless the kernel keeps its own time by the counter, which is then steady and the same on all CPUs.
 */
bool tick_clock_start(struct tick_clock *clock);
void tick_clock_update(struct tick_clock *clock);

/* Counts back from a recent reading, so that an error in the rate has only moments to add up in. */
static inline int64_t tick_clock_time(struct tick_clock *clock, int64_t ticks)
{
    if (ticks > clock->latest.ticks)
        tick_clock_update(clock);
    /* The target may have forged the count. */
    if (ticks > clock->latest.ticks || ticks < 0)
        return clock->latest.time;
    return clock->latest.time - (int64_t)((double)(clock->latest.ticks - ticks) * clock->tick_length);
}
