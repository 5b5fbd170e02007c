/* What a flight recorder's ring holds. Each writer, which stands for one trace, appends its events in
 * batches, so what is left of a writer is always its latest events, with none missing in between.
 *
 * Its metadata is in the ring too, and so takes no memory beyond it. A writer repeats that whenever it has
 * new types, or the ring has moved on by an eighth. Types are only ever added, so the latest copy serves for
 * all its batches. A writer that has none left has only events in the oldest eighth. */
#pragma once

#include "trace/flight/ring.h"

enum flight_kind {
    FLIGHT_DESCRIPTION,
    FLIGHT_BATCH,
};

enum {
    FLIGHT_FOLDER_BYTES = 64
};

/* The metadata follows, compressed. */
struct flight_description {
    struct flight_record record;
    int64_t clock_offset;
    uint64_t text_size;
    char folder[FLIGHT_FOLDER_BYTES]; /* of its trace, within a snapshot */
};

/* Its events follow, in the order of their times. */
struct flight_batch {
    struct flight_record record;
    uint64_t lost; /* so many are missing after them */
    uint64_t time; /* monotonic: that of the writer's last event so far */
};

/* Its bytes follow, as a CTF stream has them. */
struct __attribute__((packed)) flight_event {
    uint32_t size; /* of those */
    uint16_t cpu;
};
