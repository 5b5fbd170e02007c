/* How the globals that --listen serves leave the region. The bundle's `script_scrape` reads them, so only its
 * own code knows how they are stored. It is freestanding. */
#pragma once

#include "abi/aggregate.h"
#include "abi/common.h"

#define SCRAPE_SYMBOL "script_scrape"

enum metric_kind {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
    METRIC_INFO, /* a string, which becomes the last label of a gauge that is 1 */
    METRIC_KINDS,
};

/* A served aggregate has a part of @hist_log's buckets: one for all negative values, one for zero, one for
 * each length up to this many bits, and one for the rest. They are the same on every machine, as Prometheus
 * can add up only histograms with the same bounds. */
enum {
    METRIC_BITS = 40,
    METRIC_FIRST_BUCKET = LOG_BUCKETS / 2 - 1,
    METRIC_BUCKETS = METRIC_BITS + 3,
};

/* A handler in the kernel waits only briefly for a lock, so a large table that has one is read in pieces. */
enum scrape_event {
    SCRAPE_TABLE,   /* one begins; an array in stripes has many */
    SCRAPE_PAUSE,   /* the lock is free. A key that is deleted and added now may come twice. */
    SCRAPE_RESTART, /* the table has been rebuilt, so what has come from it is void */
};

struct scrape {
    /* Is asked of each element, or once of a single value. Later elements have higher stamps. */
    bool (*wants)(struct scrape *self, uint64_t stamp);
    /* Then takes its keys and its value, as a record has them. An aggregate is its sum and its buckets. If
     * this is NULL, no lock is taken, and the stamps of a table that is changing are only an estimate. */
    void (*put)(struct scrape *self, const void *words, uint64_t count);
    void (*note)(struct scrape *self, enum scrape_event event); /* is needed with `put` */
    bool is_late;         /* a busy lock is slow to get, so from now on it is held until its table is done */
    uint64_t unreachable; /* counts the elements behind a lock that could not be had */
};

/* `metric` is an index into the bundle's list. */
typedef void scrape_function(struct context *context, struct scrape *scrape, uint64_t metric);
