/* A folder of RTT channels from Phoenix-RTOS, as a source. */
#pragma once

#include "trace/event.h"
#include "trace/location.h"

bool rtt_is_capture(const char *folder);
/* NULL on failure. */
struct event_source *rtt_open(const struct trace_location *location, struct problem *problem);
