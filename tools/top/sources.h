/* Where `top` gets its events: live, from a new named recording, or from a trace.
 *
 * `counters` are those that the user has named. With none, it reads the usual ones that the machine has.
 * Pointers are NULL on failure, and an empty problem has been explained already. */
#pragma once

#include "compiler/options.h"
#include "tools/record/store.h"
#include "tools/top/model.h"
#include "trace/location.h"

struct event_source *top_open_live(const struct compile_options *options, const text_list *counters,
                                   struct problem *problem);
/* Creates a recording of all that `top` needs, and starts it. */
bool top_start_recording(struct arena *arena, const text_list *counters, struct recording *recording,
                         struct problem *problem);
/* False if a trace has nothing for `top`. Otherwise it warns of each thing that cannot be shown. */
bool top_check_events(const struct event_source *source, struct problem *problem);
/* The location's path may be a recording's name. One that is in progress is followed: from its start, or else
 * from now, which is then put in `timing`. */
struct event_source *top_open_trace(struct arena *arena, struct trace_location location, bool from_start,
                                    struct timing *timing, struct problem *problem);
