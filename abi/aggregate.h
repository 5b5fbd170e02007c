/* What can be asked of an aggregate, in terms that the compiler and the handlers share. */
#pragma once

#include <stdint.h>

enum extractor {
    EXTRACT_COUNT,
    EXTRACT_SUM,
    EXTRACT_MIN,
    EXTRACT_MAX,
    EXTRACT_AVG,
    EXTRACT_VARIANCE,
};

enum {
    LOG_BUCKETS = 128, /* 64 for negative values, one for zero, 63 for positive values */
    MAX_BUCKETS = 1024,
};

/* The buckets of a histogram. A linear one has two more than its range: one below and one above. A
 * logarithmic one has `count` of the LOG_BUCKETS, from number `low` on, and its first and last also take the
 * values beyond them. */
struct buckets {
    int64_t count;
    int64_t low, step; /* step 0 is logarithmic */
};
