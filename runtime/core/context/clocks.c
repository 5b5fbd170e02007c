/* Cycles and time zones, from what the controller has put into `struct clocks`. */
#include "runtime/core/builtins.h"

/* BPF cannot read the processor's counter, so every runtime works it out from the time. */
HOT int64_t builtin_cycles(struct context *context)
{
    const struct clocks *clocks = &region_header()->clocks;
    int64_t elapsed = builtin_steady_clock(context) - clocks->cycle_time;
    int64_t fraction = elapsed & ((1 << CYCLE_RATE_SHIFT) - 1);
    return clocks->cycle_count + (elapsed >> CYCLE_RATE_SHIFT) * clocks->cycle_rate +
           (fraction * clocks->cycle_rate >> CYCLE_RATE_SHIFT);
}

static const struct zone_period *period_at(uint64_t number)
{
    return region_at(region_header()->clocks.zones + number * sizeof(struct zone_period));
}

/* The first period also stands for all the time before it. */
static COLD const struct zone_period *find_period(int64_t moment)
{
    uint64_t low = 0;
    for (uint64_t high = region_header()->clocks.zone_count; low + 1 < high;) {
        uint64_t middle = (low + high) / 2;
        if (period_at(middle)->start <= moment)
            low = middle;
        else
            high = middle;
    }
    return period_at(low);
}

int64_t builtin_zone_west(struct context *context, int64_t moment)
{
    (void)context;
    return find_period(moment)->west;
}

void builtin_zone_name(struct context *context, struct string *result, int64_t moment)
{
    (void)context;
    const struct zone_period *period = find_period(moment);
    string_set_text(result, period->name, sizeof period->name);
}
