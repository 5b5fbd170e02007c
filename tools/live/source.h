/* Live events as a source: a generated script, run by the ordinary compiler and runtimes. */
#pragma once

#include "codegen/codegen.h"
#include "tools/live/script.h"
#include "tools/live/ticks.h"

struct live_source {
    struct event_source source;
    struct recording_script script;
    /* Whoever opens the source compiles the script's text into this, with these limits. */
    struct bundle bundle;
    struct limits limits;
    struct run_options run; /* the target, and how to run; it may be changed until the source plays */
    struct tick_clock ticks;
    uint64_t dump_count; /* of the events, so many were the state dump */
};

/* `script` has its given part filled in, but for the source. NULL on failure. If playing fails with an empty
 * problem, the runtime has said why. */
struct live_source *live_open(const struct recording_script *script, struct problem *problem);
