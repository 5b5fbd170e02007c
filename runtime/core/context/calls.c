/* The calls in progress, with what @entry has kept for each.
 *
 * A call's key is hashed to a tag, which goes into one of the eight slots of one bucket. There is no lock: a
 * handler takes a slot by setting a bit in its tag. A call that never returns leaves its slot behind, until
 * the same key comes again or a full bucket pushes it out.
 *
 * The table is the tags and then the slots. These are numbered from 1, and 0 takes the values of a call that
 * has found no slot. Each is a depth, the integers and then the strings. */
#include "runtime/core/builtins.h"

enum {
    WAYS = 8,
    HELD = 1,
    IN_USE = 2,
    ATTEMPTS = 16,
};

static inline uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9fb21c651e98df25;
    return value ^ value >> 29;
}

static inline uint64_t tag_for(int64_t group, int64_t owner, int64_t place)
{
    return mix(mix((uint64_t)owner + ((uint64_t)group << 40)) ^ (uint64_t)place) << 2 | IN_USE;
}

static inline uint64_t deeper(uint64_t tag, uint64_t depth)
{
    return mix(tag + depth) << 2 | IN_USE;
}

static inline uint64_t *tag_at(uint64_t slot)
{
    return region_at(core_settings.calls.start + (slot - 1) * sizeof(uint64_t));
}

static inline offset_t word_offset(uint64_t slot, uint64_t index)
{
    const struct call_table *table = &core_settings.calls;
    return table->start + table->slot_count * sizeof(uint64_t) + slot * table->slot_size +
           index * sizeof(uint64_t);
}

static inline uint64_t *depth_at(uint64_t slot)
{
    return region_at(word_offset(slot, 0));
}

static inline uint64_t first_slot(uint64_t tag)
{
    return 1 + (tag >> 32 & (core_settings.calls.slot_count - WAYS));
}

/* The slot in the tag's bucket that holds `wanted`, or 0. It is take() that acquires the slot. */
static inline HOT uint64_t search(uint64_t tag, uint64_t wanted)
{
    const uint64_t *tags = tag_at(first_slot(tag));
#pragma clang loop unroll(full)
    for (uint64_t way = 0; way < WAYS; way++)
        if (LOAD_UNORDERED(tags[way]) == wanted)
            return first_slot(tag) + way;
    return 0;
}

static inline HOT bool take(uint64_t slot, uint64_t old, uint64_t tag)
{
    return slot && COMPARE_AND_SWAP(*tag_at(slot), old, tag | HELD) == old;
}

static COLD uint64_t take_when_crowded(uint64_t tag)
{
    uint64_t *lost = &region_header()->losses[LOSS_ENTRY_ROOM];
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t slot = search(tag, 0);
        if (!slot)
            slot = first_slot(tag) + (LOAD_UNORDERED(*lost) + attempt) % WAYS;
        uint64_t old = LOAD_UNORDERED(*tag_at(slot));
        if (old & HELD || !take(slot, old, tag))
            continue;
        FETCH_AND_ADD(*lost, old != 0);
        return slot;
    }
    FETCH_AND_ADD(*lost, 1);
    return 0;
}

/* Where calls nest, the outermost one's slot counts those inside it. */
HOT int64_t builtin_call_open(struct context *context, int64_t group, int64_t owner, int64_t place,
                              int64_t nests)
{
    (void)context;
    uint64_t tag = tag_for(group, owner, place);
    uint64_t slot = search(tag, tag);
    if (slot && nests) {
        tag = deeper(tag, ++*depth_at(slot));
        slot = search(tag, tag);
    }
    uint64_t old = slot ? tag : 0;
    if (LIKELY(!slot))
        slot = search(tag, 0);
    if (UNLIKELY(!take(slot, old, tag)))
        slot = take_when_crowded(tag);
    if (nests)
        *depth_at(slot) = 0;
    return (int64_t)slot;
}

HOT int64_t builtin_call_find(struct context *context, int64_t group, int64_t owner, int64_t place,
                              int64_t nests)
{
    (void)context;
    uint64_t tag = tag_for(group, owner, place);
    uint64_t slot = search(tag, tag);
    if (slot && nests && *depth_at(slot)) {
        tag = deeper(tag, (*depth_at(slot))--);
        slot = search(tag, tag);
    }
    return take(slot, tag, tag) ? (int64_t)slot : 0;
}

HOT void builtin_call_release(struct context *context, int64_t slot, int64_t keeps)
{
    (void)context;
    if (LIKELY(slot))
        STORE_RELEASE(*tag_at((uint64_t)slot), keeps ? *tag_at((uint64_t)slot) & ~(uint64_t)HELD : 0);
}

HOT void builtin_call_put_long(struct context *context, int64_t slot, int64_t index, int64_t value)
{
    (void)context;
    long_store(word_offset((uint64_t)slot, 1 + (uint64_t)index), value);
}

HOT int64_t builtin_call_long(struct context *context, int64_t slot, int64_t index)
{
    (void)context;
    return long_load(word_offset((uint64_t)slot, 1 + (uint64_t)index));
}

static inline offset_t string_offset(int64_t slot, int64_t index)
{
    return word_offset((uint64_t)slot, 1 + core_settings.calls.long_count) +
           (uint64_t)index * string_buffer_size(core_settings.string_limit);
}

HOT void builtin_call_put_string(struct context *context, int64_t slot, int64_t index,
                                 const struct string *value)
{
    (void)context;
    string_store(string_offset(slot, index), value);
}

HOT void builtin_call_string(struct context *context, struct string *result, int64_t slot, int64_t index)
{
    (void)context;
    string_load(result, string_offset(slot, index));
}
