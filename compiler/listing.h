/* What a probe point matches, as text for -l and -L and as data for the recorder. The point is elaborated as
 * the script `probe POINT {}`, and its handlers are listed. */
#pragma once

#include "compiler/options.h"
#include "lang/check/program.h"
#include "probes/variable.h"
#include "support/system/host.h"

struct listed_point {
    const char *name;
    probe_variable_list variables; /* those that its aliases set, and then its site's */
    bool needs_kernel;
    bool is_provisional; /* only the run will show whether it matches anything */
    bool is_tracepoint;
};

typedef VECTOR(struct listed_point) point_listing;

void listing_write(const struct program *program, bool with_variables, struct buffer *out);
void listing_write_library(struct program *program, enum library_part part, struct buffer *out);
/* Leaves out `begin`, timers and the like. */
void listing_add_events(const struct program *program, point_listing *found);
/* All those of a host or of this machine, by the kernel's bare names. This is much faster than a compilation,
 * which would make a handler for each. */
bool listing_add_tracepoints(struct arena *arena, struct host *host, point_listing *found,
                             struct problem *problem);
