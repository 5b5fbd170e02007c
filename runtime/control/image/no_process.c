/* A handler in the controller is in no probed process. */
#include "runtime/core/context/tail_calls.h"

bool platform_write(struct context *context, uint64_t address, const void *from, uint64_t size)
{
    (void)context, (void)address, (void)from, (void)size;
    return false;
}

enum followed platform_follow(struct context *context, uint64_t target, uint64_t return_address)
{
    (void)context, (void)target, (void)return_address;
    return FOLLOWED_NEVER;
}

uint64_t platform_chain_number(struct context *context)
{
    (void)context;
    return 0;
}
