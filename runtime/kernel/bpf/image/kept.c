/* A call that never returns stays in the table until another pushes it out. Like entry.c, this must end up
 * with no loop. */
#include "runtime/kernel/bpf/image/bpf.h"

enum {
    WAYS = 8, /* the places that a call can have */
    KEY_FREE = 0,
    KEY_LOCKED = 1,
    /* A stack's address says nothing in its top 16 bits or its lowest 3, which leaves room for the probe. */
    KEY_STACK_SHIFT = 16,
};

static inline HOT uint64_t key_of(uint64_t cookie, uint64_t stack_pointer)
{
    return stack_pointer << KEY_STACK_SHIFT ^ cookie >> KEPT_PROBE_SHIFT;
}

static inline HOT struct kept_call *places_of(uint64_t cookie, uint64_t key)
{
    uint64_t row_bytes = WAYS * sizeof(struct kept_call);
    uint64_t row = (key * UINT64_C(0x9e3779b97f4a7c15) >> 40) %
                   ((core_settings.region_mask + 1) / KEPT_SHARE / row_bytes);
    return region_at((uint32_t)cookie + row * row_bytes);
}

/* The first place that has this key, from `first` on and around. WAYS if none has. */
static inline HOT uint64_t search(struct kept_call *places, uint64_t key, uint64_t first)
{
#pragma clang loop unroll(full)
    for (uint64_t i = 0; i < WAYS; i++)
        if (LOAD_UNORDERED(places[(first + i) % WAYS].key) == key)
            return (first + i) % WAYS;
    return WAYS;
}

static inline HOT struct kept_call *lock(struct kept_call *call, uint64_t key)
{
    return key != KEY_LOCKED && COMPARE_AND_SWAP(call->key, key, KEY_LOCKED) == key ? call : NULL;
}

/* CPUs start from different places, so that two seldom choose the same. */
HOT struct kept_call *kept_add(uint64_t cookie, uint64_t stack_pointer)
{
    uint64_t key = key_of(cookie, stack_pointer);
    struct kept_call *places = places_of(cookie, key);
    uint64_t way = search(places, key, 0);
    if (way == WAYS)
        way = search(places, KEY_FREE, (uint64_t)bpf_get_smp_processor_id());
    if (way == WAYS)
        way = (uint64_t)bpf_ktime_get_ns() / WAYS / WAYS % WAYS;
    return lock(&places[way], LOAD_UNORDERED(places[way].key));
}

HOT struct kept_call *kept_find(uint64_t cookie, uint64_t stack_pointer)
{
    uint64_t key = key_of(cookie, stack_pointer);
    struct kept_call *places = places_of(cookie, key);
    return lock(&places[search(places, key, 0) % WAYS], key);
}

HOT void kept_publish(struct kept_call *call, uint64_t cookie, uint64_t stack_pointer)
{
    STORE_RELEASE(call->key, key_of(cookie, stack_pointer));
}

HOT void kept_remove(struct kept_call *call)
{
    STORE_RELEASE(call->key, KEY_FREE);
}
