/* Writes what a flight recorder's rings hold as CTF traces, one for each writer that has events there. */
#pragma once

#include "support/problem.h"
#include "trace/flight/ring.h"

struct snapshot_limits {
    int64_t since; /* earlier events are left out */
    uint64_t size; /* of all the files, which leaves out the oldest events; 0 is no limit */
};

struct snapshot_totals {
    uint64_t events, bytes;
    int64_t first, last; /* the times of the events */
};

/* The folder is made unless there is no event to write. */
bool flight_snapshot(const struct flight_ring *rings, size_t count, struct snapshot_limits limits,
                     const char *folder, struct snapshot_totals *totals, struct problem *problem);
