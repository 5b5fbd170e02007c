/* The places that --probe, --function and --userspace-probe name, in LTTng's words. */
#pragma once

#include "tools/live/plan.h"

struct location {
    const char *path;     /* NULL in the kernel */
    const char *provider; /* NULL unless it is a marker */
    const char *symbol;   /* or the marker's name */
    uint64_t offset;
};

/* Of a rule that has one. */
bool location_parse(struct arena *arena, const struct rule *rule, struct location *location,
                    struct problem *problem);
/* Rewrites a location as the user typed it, so that it means the same from any folder and after a reboot: a
 * file gets its full path, and an address becomes a symbol and an offset. Also checks the rule's name. */
bool location_settle(struct arena *arena, struct rule *rule, struct problem *problem);
/* As a script names it. */
const char *location_point(struct arena *arena, const struct location *location);
