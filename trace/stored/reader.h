/* Opens whatever kind of trace a folder holds, or the live session at a relay daemon's address. */
#pragma once

#include "trace/event.h"
#include "trace/location.h"

/* NULL on failure. */
struct event_source *stored_open(const struct trace_location *location, struct problem *problem);
/* Prints a line per event on standard output. */
bool stored_view(const struct trace_location *location, struct problem *problem);
