#include "tools/live/ticks.h"

#include <stdlib.h>
#include <string.h>

#include "arch/core.h"
#include "support/system/clock.h"
#include "support/system/file.h"

#define FIRST_BASELINE (2 * MILLISECOND)
#define BASELINE (100 * MILLISECOND)
#define MOST_DRIFT 0.01

enum {
    ATTEMPTS = 4
};

/* The quickest attempt is the one that nothing interrupted. */
static struct tick_reading read_both(void)
{
    struct tick_reading best = {0};
    int64_t shortest = INT64_MAX;
    for (int i = 0; i < ATTEMPTS; i++) {
        int64_t before = (int64_t)cpu_ticks();
        int64_t time = clock_steady();
        int64_t span = (int64_t)cpu_ticks() - before;
        if (span < shortest) {
            shortest = span;
            best = (struct tick_reading){before + span / 2, time};
        }
    }
    return best;
}

static double measured_length(const struct tick_clock *clock)
{
    return (double)(clock->latest.time - clock->baseline.time) /
           (double)(clock->latest.ticks - clock->baseline.ticks);
}

bool tick_clock_start(struct tick_clock *clock)
{
    char *source = file_read_text(NULL, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    bool is_counter = source && strcmp(source, CPU_TICKS_CLOCK_SOURCE "\n") == 0;
    free(source);
    if (!is_counter)
        return false;
    clock->baseline = read_both();
    clock_sleep(FIRST_BASELINE);
    clock->latest = read_both();
    clock->tick_length = measured_length(clock);
    return clock->tick_length > 0 && clock->tick_length < 1;
}

/* The rate follows NTP's corrections. A large change is the machine having slept, and is passed over. */
void tick_clock_update(struct tick_clock *clock)
{
    clock->latest = read_both();
    if (clock->latest.time - clock->baseline.time < BASELINE)
        return;
    double change = measured_length(clock) / clock->tick_length;
    if (change > 1 - MOST_DRIFT && change < 1 + MOST_DRIFT)
        clock->tick_length *= change;
    clock->baseline = clock->latest;
}
