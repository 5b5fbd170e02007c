/* Arrays whose first key is always the thread's id. An event handler locks and uses only its thread's stripe.
 * A handler in the controller gathers all the stripes into one table, and scatters that again afterwards. */
#include "runtime/core/builtins.h"
#include "runtime/core/entry.h"

static inline offset_t table_of(offset_t table, uint64_t stripe)
{
    return table + (1 + stripe) * STRIPE_BYTES;
}

HOT uint64_t stripe_lock(struct context *context, uint64_t lock)
{
    hit_of(context)->stripe = stripe_of(builtin_tid(context));
    return hit_lock(context, lock + hit_of(context)->stripe);
}

HOT void stripe_unlock(struct context *context, uint64_t lock)
{
    hit_unlock(lock + hit_of(context)->stripe);
}

/* Its only reader is a handler that has interrupted this very thread. */
HOT void stripe_note_holder(struct context *context, uint64_t lock, uint64_t holds)
{
    uint64_t *holder = region_at(stripe_holder_offset(lock + hit_of(context)->stripe));
    COMPILER_BARRIER();
    STORE_UNORDERED(*holder, holds ? (uint64_t)builtin_tid(context) : 0);
    COMPILER_BARRIER();
}

HOT offset_t stripe_table(struct context *context, offset_t table)
{
    return table_of(table, hit_of(context)->stripe);
}

uint64_t stripes_lock(struct context *context, uint64_t lock)
{
    for (uint64_t stripe = 0; stripe < STRIPES; stripe++) {
        if (hit_lock(context, lock + stripe))
            continue;
        while (stripe-- > 0)
            hit_unlock(lock + stripe);
        return false;
    }
    return true;
}

void stripes_unlock(uint64_t lock)
{
    for (uint64_t stripe = 0; stripe < STRIPES; stripe++)
        hit_unlock(lock + stripe);
}

void stripes_gather(struct context *context, offset_t table, const struct shape *shape, uint64_t probe)
{
    for (uint64_t stripe = 0; stripe < STRIPES; stripe++)
        table_merge(context, table, table_of(table, stripe), shape, probe);
}

void stripes_scatter(struct context *context, offset_t table, const struct shape *shape, uint64_t probe)
{
    uint64_t index = index_of(table);
    for (uint64_t i = 0; i < slot_count(index); i++) {
        offset_t from = *slot_at(index, i);
        if (from > SLOT_DELETED)
            table_merge_entry(context, table_of(table, stripe_of(long_load(key_offset(shape, from)))), from,
                              shape, probe);
    }
    table_clear(table, shape);
}
