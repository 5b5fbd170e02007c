/* The kernel's events of a recording that is in progress, as a source. libbabeltrace2 cannot read a trace as
 * it grows, so it is asked only for the types, and the streams are read here. */
#pragma once

#include "trace/event.h"

struct following {
    const char *folder; /* of the recording, or of its kernel trace */
    bool reads_earlier_runs;
    /* Asked when the writer has gone: whether the recording goes on in another run. May be NULL. */
    bool (*is_restarted)(const struct following *following);
};

bool follower_is_growing(const char *folder);
/* It plays until the recording stops. `following` must outlast it. NULL on failure. */
struct event_source *follower_open(const struct following *following, struct problem *problem);
