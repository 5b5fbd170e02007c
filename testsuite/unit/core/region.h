/* A region and one worker in it, for tests of the core. */
#pragma once

#include "runtime/core/core.h"

enum {
    TEST_REGION_BYTES = 16 << 20,
    TEST_STRING_LIMIT = 300,
    TEST_MAP_LIMIT = 100000,
};

/* Makes the region, and returns the context of a handler that has just started. Call it once. */
struct context *test_region_start(void);
/* How much of the region has been handed out. */
uint64_t test_region_used(void);
