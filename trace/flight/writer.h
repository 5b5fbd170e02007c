/* A sink that keeps one domain's events in a flight recorder's ring. They are there after each tick. */
#pragma once

#include "trace/ctf/writer.h"
#include "trace/flight/ring.h"

/* `folder` is the trace's path within a snapshot. The ring must outlast the sink. */
struct sink *flight_writer_open(const struct event_source *source, enum domain domain,
                                struct flight_ring *ring, const char *folder);
bool flight_writer_close(struct sink *sink, struct ctf_totals *totals, struct problem *problem);
