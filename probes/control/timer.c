/* Wall-clock timers, which run in the controller. */
#include "probes/probes.h"

#include <stdlib.h>
#include <string.h>

#include "lang/syntax/unparse.h"
#include "support/system/clock.h"

#define SHORTEST_PERIOD (100 * MICROSECOND)
#define LONGEST_PERIOD (INT64_C(1000000000) * SECOND)

/* A kernel that does not say is taken to be like this one. */
static int64_t jiffy(struct kernel *kernel)
{
    const char *setting = kernel_config(kernel, "CONFIG_HZ");
    int64_t rate = setting ? strtoll(setting, NULL, 10) : 0;
    return rate > 0 && rate <= SECOND ? SECOND / rate : clock_tick();
}

/* 0 if `amount` is out of range. */
static int64_t nanoseconds(struct kernel *kernel, const char *unit, const struct node *amount)
{
    static const struct {
        const char *name, *other_name;
        int64_t length;
    } UNITS[] = {
        {"s", "sec", SECOND}, {"ms", "msec", MILLISECOND}, {"us", "usec", MICROSECOND}, {"ns", "nsec", 1}};
    if (amount->kind != NODE_NUMBER || amount->number <= 0)
        return 0;
    int64_t length = strcmp(unit, "jiffies") == 0 ? jiffy(kernel) : 0;
    for (size_t i = 0; i < COUNT_OF(UNITS); i++)
        if (strcmp(unit, UNITS[i].name) == 0 || strcmp(unit, UNITS[i].other_name) == 0)
            length = UNITS[i].length;
    if (!length)
        return SECOND / amount->number;
    return amount->number <= LONGEST_PERIOD / length ? amount->number * length : 0;
}

static void resolve(struct probes *probes, const struct point *point, const char *shape, binding_list *found,
                    struct problem *problem)
{
    (void)shape;
    const struct point_component *unit = &point->components.items[1];
    const struct node *spread = point_argument(point, "randomize");
    int64_t period = nanoseconds(probes->kernel, unit->name, unit->argument);
    int64_t jitter = spread ? nanoseconds(probes->kernel, unit->name, spread) : 0;
    if (!period) {
        problem_describe(problem, "timer.%s takes a positive number, for a period of at most 31 years",
                         unit->name);
    } else if (spread && (spread->kind != NODE_NUMBER || (spread->number && !jitter) || jitter > period)) {
        problem_describe(problem, "randomize takes a number from 0 to the timer's period");
    } else {
        struct site *site = site_add(probes, &timer_family, sizeof *site, point_text(probes->arena, point),
                                     PROBE_TIMER, found);
        site->attachment.timer.period = period < SHORTEST_PERIOD ? SHORTEST_PERIOD : period;
        site->attachment.timer.jitter = jitter;
    }
}

#define UNIT(name) "timer." name "(...)", "timer." name "(...).randomize(...)"

static const char *const SHAPES[] = {UNIT("s"),       UNIT("sec"),     UNIT("ms"), UNIT("msec"),
                                     UNIT("us"),      UNIT("usec"),    UNIT("ns"), UNIT("nsec"),
                                     UNIT("jiffies"), "timer.hz(...)", NULL};

const struct family timer_family = {SHAPES, resolve, NULL};
