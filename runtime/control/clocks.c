/* Fills in `struct clocks`, by which the handlers of every runtime tell the same time. */
#include <stdio.h>
#include <string.h>

#include "arch/core.h"
#include "runtime/control/session.h"
#include "support/system/clock.h"

#define CYCLE_BASELINE (10 * MILLISECOND)

enum {
    READING_ATTEMPTS = 8,
    DAY_SECONDS = 24 * 3600,
    ZONE_STEP = 6 * DAY_SECONDS, /* no zone has changed and changed back within this */
    ZONE_HORIZON = 20 * 366 * DAY_SECONDS,
};

struct cycle_reading {
    int64_t time, count;
};

/* Of several tries, the shortest was not interrupted. */
static struct cycle_reading read_cycles(void)
{
    struct cycle_reading best = {0};
    int64_t shortest = INT64_MAX;
    for (int i = 0; i < READING_ATTEMPTS; i++) {
        int64_t before = clock_now();
        int64_t count = (int64_t)cpu_ticks();
        int64_t span = clock_now() - before;
        if (span < shortest)
            best = (struct cycle_reading){before + span / 2, count};
        shortest = span < shortest ? span : shortest;
    }
    return best;
}

static void measure_cycles(struct clocks *clocks)
{
    struct cycle_reading first = read_cycles();
    clock_sleep(CYCLE_BASELINE);
    struct cycle_reading last = read_cycles();
    double rate = (double)(last.count - first.count) / (double)(last.time - first.time);
    clocks->cycle_time = last.time - clocks->controller_lead;
    clocks->cycle_count = last.count;
    clocks->cycle_rate = (int64_t)(rate * (1 << CYCLE_RATE_SHIFT));
}

static struct zone_period zone_at(time_t moment)
{
    struct zone_period period = {.start = moment};
    struct tm local;
    if (localtime_r(&moment, &local)) {
        period.west = (int32_t)-local.tm_gmtoff;
        snprintf(period.name, sizeof period.name, "%s", local.tm_zone);
    }
    return period;
}

static bool holds_at(const struct zone_period *period, time_t moment)
{
    struct zone_period then = zone_at(moment);
    return then.west == period->west && strcmp(then.name, period->name) == 0;
}

/* `period` holds at `inside`, and not at `outside`. */
static struct zone_period next_period(const struct zone_period *period, time_t inside, time_t outside)
{
    while (inside + 1 < outside) {
        time_t middle = inside + (outside - inside) / 2;
        if (holds_at(period, middle))
            inside = middle;
        else
            outside = middle;
    }
    return zone_at(outside);
}

typedef VECTOR(struct zone_period) zone_list;

static zone_list list_zones(struct session *session)
{
    zone_list periods = {0};
    struct zone_period period = zone_at(0);
    vector_push(&session->arena, &periods, period);
    for (time_t moment = 0, end = time(NULL) + ZONE_HORIZON; moment < end;) {
        if (holds_at(&period, moment + ZONE_STEP)) {
            moment += ZONE_STEP;
            continue;
        }
        period = next_period(&period, moment, moment + ZONE_STEP);
        vector_push(&session->arena, &periods, period);
        moment = period.start;
    }
    return periods;
}

static bool publish_zones(const struct region *region, const zone_list *periods)
{
    struct clocks *clocks = &region->header->clocks;
    size_t size = periods->count * sizeof *periods->items;
    clocks->zones = (uint32_t)region_allocate(region, size);
    if (!clocks->zones)
        return false;
    memcpy(region_place(region, clocks->zones), periods->items, size);
    clocks->zone_count = (uint32_t)periods->count;
    return true;
}

/* The lead is a whole number of seconds. A reading is void if the date was set in the middle of it. */
void clocks_refresh(const struct session *session)
{
    /* Only handlers in the kernel need it. */
    struct clocks *clocks = &session->region.header->clocks;
    for (int i = 0; i < READING_ATTEMPTS; i++) {
        struct timespec atomic;
        int64_t before = clock_wall();
        if (clock_gettime(CLOCK_TAI, &atomic) != 0)
            return;
        int64_t span = clock_wall() - before;
        if (span < 0 || span >= SECOND)
            continue;
        int64_t lead = (atomic.tv_sec * SECOND + atomic.tv_nsec - before) / SECOND * SECOND;
        if (lead != clocks->atomic_lead)
            STORE_RELEASE(clocks->atomic_lead, lead);
        return;
    }
}

bool clocks_describe(struct session *session, struct problem *problem)
{
    /* A trace does not say how fast its processor was, so in a replay a cycle is a nanosecond. */
    struct clocks clocks = {.controller_lead = clock_lead_of(0),
                            .cycle_rate = 1 << CYCLE_RATE_SHIFT,
                            .tick_rate = (SECOND + clock_tick() / 2) / clock_tick()};
    if (session->bundle->needs & NEEDS_CYCLES && !session->options->feed)
        measure_cycles(&clocks);
    zone_list periods = session->bundle->needs & NEEDS_ZONES ? list_zones(session) : (zone_list){0};
    vector_each(region, &session->regions) {
        (*region)->header->clocks = clocks;
        if (periods.count && !publish_zones(*region, &periods))
            return problem_set(problem, "the script's memory has no room for the time zone; raise --memory");
    }
    clocks_refresh(session);
    return true;
}
