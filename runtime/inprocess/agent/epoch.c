/* The start and end of a hit in a process, where they are a large part of its time. */
#include "runtime/inprocess/agent/agent.h"

/* A context is in private memory, so its offsets need no mask. */
static inline HOT struct worker *own_worker(const struct context *context)
{
    return (struct worker *)(platform_region() + context->worker);
}

/* Bets that the epoch is still that of the thread's last hit, which saves announcing the hit twice. One load
 * checks the epoch and `stop`. A new thread bets on EPOCH_ENTERING, and loses. */
HOT offset_t agent_enter(struct context *context)
{
    struct hit *hit = hit_of(context);
    uint64_t epoch = hit->last_epoch + EPOCH_ENTERING;
    STORE_UNORDERED(own_worker(context)->busy, (uint32_t)epoch);
    COMPILER_BARRIER();
    if (UNLIKELY(!acquire_if_equal(&region_header()->epoch_and_stop, epoch)) && !agent_find_epoch(context))
        return 0;
    offset_t shard = context->worker + hit->side;
    __builtin_assume(shard);
    __builtin_assume(shard <= core_settings.region_mask - core_settings.shard_size);
    return shard;
}

/* runtime/inprocess/users.c has the other half. */
static bool admit_first_hit(struct context *context)
{
    STORE_UNORDERED(own_worker(context)->has_had_hit, true);
    COMPILER_BARRIER();
    if (!LOAD_ACQUIRE(process_of(context)->is_barred))
        return true;
    own_worker(context)->losses[LOSS_BARRED]++;
    return false;
}

COLD bool agent_find_epoch(struct context *context)
{
    if (!hit_of(context)->last_epoch && !admit_first_hit(context))
        return 0;
    offset_t shard = hit_enter(context);
    if (shard) {
        hit_of(context)->last_epoch = LOAD_UNORDERED(own_worker(context)->busy) - EPOCH_ENTERING;
        hit_of(context)->side = shard - context->worker;
    }
    return shard;
}

HOT void agent_leave(struct context *context)
{
    STORE_RELEASE(own_worker(context)->busy, EPOCH_IDLE);
}
