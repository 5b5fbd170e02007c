/* Opens whatever kind of trace a folder holds. */
#pragma once

#include "trace/event.h"

struct trace_location {
    const char *path;
    const char *metadata, *syscalls; /* files that describe the kernel of an RTT capture, or NULL */
};

/* NULL on failure. */
struct event_source *stored_open(const struct trace_location *location, struct problem *problem);
/* Prints a line per event on standard output. */
bool stored_view(const struct trace_location *location, struct problem *problem);
