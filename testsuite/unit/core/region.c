#include "testsuite/unit/core/region.h"

#include "runtime/core/builtins.h"

const struct core_settings core_settings = {
    .region_mask = TEST_REGION_BYTES - 1, .string_limit = TEST_STRING_LIMIT, .map_limit = TEST_MAP_LIMIT};

char *platform_region(void)
{
    static _Alignas(64) char region[TEST_REGION_BYTES];
    return region;
}

bool platform_catch_up(void)
{
    return true;
}

struct context *test_region_start(void)
{
    static _Alignas(64) char memory[CONTEXT_BYTES + SCRATCH_STRINGS * 2 * TEST_STRING_LIMIT];
    struct context *context = (struct context *)memory;
    region_header()->pool_next = (sizeof(struct region_header) / 64 + 1) * 64;
    region_header()->worker_count = 1;
    context->worker = pool_take(sizeof(struct worker));
    return context;
}

uint64_t test_region_used(void)
{
    return region_header()->pool_next;
}

/* No test expects an error to be reported. */
void platform_emit(struct context *context, const struct record *record)
{
    (void)context, (void)record;
    __builtin_trap();
}

/* Only output is given a time. */
int64_t builtin_steady_clock(struct context *context)
{
    (void)context;
    __builtin_trap();
}
