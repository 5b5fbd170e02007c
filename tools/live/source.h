/* Live events as a source: a generated script, run by the ordinary compiler and runtimes. */
#pragma once

#include "tools/live/changeover.h"
#include "tools/live/script.h"
#include "tools/live/ticks.h"

struct live_source {
    struct event_source source;
    struct recording_script script;
    struct bundle bundle;
    struct run_options run; /* the target, and how to run; it may be changed until the source plays */
    struct tick_clock ticks;
    /* For kernel events: with the source that this one replaces, and with one that may replace it; or NULL */
    struct changeover *from_earlier, *to_later;
    struct tap *addition_tap; /* takes the records of the script's addition, or is NULL */
    uint64_t dump_count;      /* of the events, so many were the state dump */
};

/* Writes the script and compiles it, with its catalogue's options. `script` has its given part filled in, but
 * for the host and the source. NULL on failure. If that or playing fails with an empty problem, the reason
 * has been shown. */
struct live_source *live_open(const struct recording_script *script, struct problem *problem);
