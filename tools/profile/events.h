/* The names of performance events, as perf spells them and as probe points. */
#pragma once

#include "compiler/listing.h"

/* `known` lists the points of "perf.**". NULL with a problem if `name` is no event. */
const char *event_point(struct arena *arena, const char *name, const point_listing *known,
                        struct problem *problem);
/* Whether it counts nanoseconds. */
bool event_is_clock(const char *point);
/* How many events make a sample, unless the user says. */
uint64_t event_usual_period(const char *point);
