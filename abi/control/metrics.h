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

struct scrape {
    /* Is asked of each element, or once of a single value. Later elements have higher stamps. */
    bool (*wants)(struct scrape *self, uint64_t stamp);
    /* Then takes its keys and its value, as a record has them. An aggregate is its sum and its buckets. */
    void (*put)(struct scrape *self, const void *words, uint64_t count);
    uint64_t unreachable; /* counts the elements behind a lock that could not be had */
};

/* `metric` is an index into the bundle's list. The global's lock is held meanwhile, if it has one. */
typedef void scrape_function(struct context *context, struct scrape *scrape, uint64_t metric);
