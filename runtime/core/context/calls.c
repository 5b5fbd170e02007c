/* The calls in progress, with what @entry has kept for each.
 *
 * A call's owner and its place on the stack are hashed to a *tag*, which goes into one of the eight slots of
 * a bucket. A full bucket gets up to four more below it, so the table grows with its use. There is no lock: a
 * handler takes a slot by setting a bit in its tag.
 *
 * Coroutines that copy one stack have calls at one place. So a call also has an *identity*: a hash of its
 * return address, of the registers that it must keep, and of what coroutines.c knows. When another call comes
 * to its place, it is *set aside*, under a tag that includes its identity. So is a call that an exception has
 * left, as there is no telling the two apart. Once the table may grow no more, those go first.
 *
 * A slot holds a struct call, what tail_calls.c adds to that, the integers and then the strings. */
#include "runtime/core/context/calls.h"

enum {
    HELD = 1,
    IN_USE = 2,
    ASIDE = 4,
    TAG_SHIFT = 3,
    BRANCH_BITS = 2,
    LEVELS = 12,
    ATTEMPTS = 16,
};

struct bucket {
    uint64_t tags[CALL_WAYS];
    uint64_t below[1 << BRANCH_BITS];
};

static inline uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9fb21c651e98df25;
    return value ^ value >> 29;
}

HOT uint64_t call_tag(int64_t group, int64_t owner, int64_t place)
{
    return mix(mix((uint64_t)owner + ((uint64_t)group << 40)) ^ (uint64_t)place) << TAG_SHIFT | IN_USE;
}

HOT uint64_t call_tag_with(uint64_t tag, uint64_t number)
{
    return mix(mix(tag) + number) << TAG_SHIFT | IN_USE;
}

static inline uint64_t tag_aside(uint64_t tag, uint64_t identity)
{
    return call_tag_with(tag, identity) | ASIDE;
}

/* Go's functions keep no register. */
HOT uint64_t call_identity(struct context *context, uint64_t convention, uint64_t return_address)
{
    uint64_t kept = convention == CONVENTION_C ? call_kept_registers(context_registers(context)) : 0;
    if (UNLIKELY(LOAD_UNORDERED(calls_state()->has_coroutines)))
        kept ^= mix(coroutine_current(context));
    return (kept * 0x9fb21c651e98df25 & ~RETURN_ADDRESS_BITS) | (return_address & RETURN_ADDRESS_BITS);
}

HOT int64_t builtin_return_address(struct context *context)
{
    return (int64_t)call_return_address(context);
}

HOT int64_t builtin_call_identity(struct context *context, int64_t convention)
{
    return (int64_t)call_identity(context, (uint64_t)convention, call_return_address(context));
}

static inline uint64_t *tag_at(uint64_t slot)
{
    return region_at((uint32_t)slot);
}

static inline uint64_t slot_in(offset_t bucket, uint64_t way)
{
    return (bucket + CALL_BUCKET_HEAD + way * core_settings.calls.slot_size) << 32 |
           (bucket + way * sizeof(uint64_t));
}

static inline offset_t root_of(uint64_t tag)
{
    const struct call_table *table = &core_settings.calls;
    return table->start + (1 + (tag >> 32 & (table->root_count - 1))) * call_bucket_size(table);
}

static inline uint64_t *link_at(offset_t bucket, uint64_t tag, uint64_t level)
{
    uint64_t branch = (tag >> (TAG_SHIFT + level * BRANCH_BITS)) % (1 << BRANCH_BITS);
    return region_at(bucket + offsetof(struct bucket, below) + branch * sizeof(uint64_t));
}

static inline offset_t bucket_below(offset_t bucket, uint64_t tag, uint64_t level)
{
    offset_t below = level < LEVELS ? LOAD_ACQUIRE(*link_at(bucket, tag, level)) : 0;
    return below && platform_catch_up() ? region_mask(below & -sizeof below) : 0;
}

/* The slot of the bucket that has this tag, or 0. It is take() that acquires the slot. */
static inline HOT uint64_t search(offset_t bucket, uint64_t wanted)
{
    const uint64_t *tags = region_at(bucket);
#pragma clang loop unroll(full)
    for (uint64_t way = 0; way < CALL_WAYS; way++)
        if (LOAD_UNORDERED(tags[way]) == wanted)
            return slot_in(bucket, way);
    return 0;
}

static inline HOT bool take(uint64_t slot, uint64_t old, uint64_t tag)
{
    return slot && COMPARE_AND_SWAP(*tag_at(slot), old, tag | HELD) == old;
}

COLD uint64_t calls_take(uint64_t tag)
{
    offset_t bucket = root_of(tag);
    for (uint64_t level = 0; bucket; bucket = bucket_below(bucket, tag, level++)) {
        uint64_t slot = search(bucket, tag);
        if (take(slot, tag, tag))
            return slot;
    }
    return 0;
}

/* False if the table may not grow. Another hit may have added the same bucket first. */
static bool grow(uint64_t *link)
{
    if (LOAD_UNORDERED(calls_state()->added_buckets) >= core_settings.calls.most_buckets)
        return false;
    offset_t bucket = pool_take(call_bucket_size(&core_settings.calls));
    FETCH_AND_ADD(calls_state()->added_buckets, bucket != 0);
    if (bucket)
        COMPARE_AND_SWAP(*link, 0, bucket);
    return bucket;
}

/* With `only_aside`, it takes only the slot of a call that has been set aside. */
static COLD uint64_t push_out(offset_t bucket, uint64_t tag, uint64_t only_aside)
{
    uint64_t *lost = &region_header()->losses[LOSS_ENTRY_ROOM];
    for (uint64_t attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t slot = slot_in(bucket, (LOAD_UNORDERED(*lost) + attempt) % CALL_WAYS);
        uint64_t old = LOAD_UNORDERED(*tag_at(slot));
        if (old & HELD || (only_aside && !(old & ASIDE)) || !take(slot, old, tag))
            continue;
        if (old && (!(old & ASIDE) || LOAD_UNORDERED(calls_state()->has_copied_stacks)))
            FETCH_AND_ADD(*lost, 1 + call_at(slot)->depth);
        return slot;
    }
    return 0;
}

static COLD uint64_t take_when_crowded(uint64_t tag)
{
    offset_t last = 0;
    uint64_t slot = 0;
    for (uint64_t level = 0, bucket = root_of(tag); bucket && !slot;
         bucket = bucket_below(bucket, tag, level++))
        slot = push_out(last = bucket, tag, true);
    /* What is being set aside most likely never returns, and must not take the place of a call that will. */
    bool matters = !(tag & ASIDE) || LOAD_UNORDERED(calls_state()->has_copied_stacks);
    if (!slot && matters)
        slot = push_out(last, tag, false);
    if (!slot)
        FETCH_AND_ADD(region_header()->losses[LOSS_ENTRY_ROOM], matters);
    return slot ? slot : slot_in(core_settings.calls.start, 0);
}

/* For a tag that is not in the table. */
static COLD uint64_t take_free(uint64_t tag)
{
    offset_t bucket = root_of(tag);
    for (uint64_t level = 0; bucket; bucket = bucket_below(bucket, tag, level++)) {
        for (uint64_t attempt = 0, slot; attempt < ATTEMPTS && (slot = search(bucket, 0)); attempt++)
            if (take(slot, 0, tag))
                return slot;
        if (level < LEVELS && !LOAD_UNORDERED(*link_at(bucket, tag, level)) &&
            !grow(link_at(bucket, tag, level)))
            break;
    }
    return take_when_crowded(tag);
}

COLD uint64_t calls_move(uint64_t slot, uint64_t tag)
{
    uint64_t other = calls_take(tag);
    other = other ? other : take_free(tag);
    copy_words(call_at(other), call_at(slot), core_settings.calls.slot_size / sizeof(uint64_t));
    builtin_call_release(NULL, (int64_t)slot, false);
    return other;
}

COLD void calls_set_aside(uint64_t slot, uint64_t tag)
{
    if (!LOAD_UNORDERED(calls_state()->has_set_aside))
        STORE_UNORDERED(calls_state()->has_set_aside, true);
    builtin_call_release(NULL, (int64_t)calls_move(slot, tag_aside(tag, call_at(slot)->identity)), true);
}

COLD void calls_copy_values(uint64_t into, uint64_t from)
{
    const struct call_table *table = &core_settings.calls;
    copy_words(region_at((into >> 32) + table->head_size), region_at((from >> 32) + table->head_size),
               (table->slot_size - table->head_size) / sizeof(uint64_t));
}

/* Where calls nest, the outermost one's slot counts those inside it. Elsewhere a slot counts the calls with
 * its identity that it has replaced, and with an identity of 0 it is only that count. */
static COLD uint64_t open_slowly(uint64_t tag, uint64_t identity, uint64_t nests)
{
    uint64_t slot = calls_take(tag);
    if (slot && nests) {
        tag = call_tag_with(tag, ++call_at(slot)->depth);
        builtin_call_release(NULL, (int64_t)slot, true);
        slot = calls_take(tag);
    }
    if (slot && identity && call_at(slot)->identity == identity) {
        call_at(slot)->depth++;
        return slot;
    }
    if (slot && call_at(slot)->identity) {
        calls_set_aside(slot, tag);
        slot = 0;
    }
    slot = slot ? slot : take_free(tag);
    call_at(slot)->depth = 0;
    call_at(slot)->identity = identity;
    return slot;
}

static inline HOT uint64_t open_call(uint64_t tag, uint64_t identity, bool nests)
{
    offset_t root = root_of(tag);
    uint64_t slot =
        LIKELY(!search(root, tag) && !LOAD_UNORDERED(*link_at(root, tag, 0))) ? search(root, 0) : 0;
    if (UNLIKELY(!take(slot, 0, tag)))
        return open_slowly(tag, identity, nests);
    call_at(slot)->depth = 0;
    call_at(slot)->identity = identity;
    return slot;
}

COLD uint64_t calls_open(uint64_t tag, uint64_t identity)
{
    return open_call(tag, identity, false);
}

HOT int64_t builtin_call_open(struct context *context, int64_t group, int64_t owner, int64_t place,
                              int64_t identity, int64_t nests)
{
    (void)context;
    return (int64_t)open_call(call_tag(group, owner, place), (uint64_t)identity, nests);
}

COLD uint64_t calls_find(uint64_t tag, uint64_t identity)
{
    uint64_t slot = calls_take(tag);
    if (slot && call_at(slot)->identity == identity)
        return slot;
    builtin_call_release(NULL, (int64_t)slot, true);
    slot = LOAD_UNORDERED(calls_state()->has_set_aside) ? calls_take(tag_aside(tag, identity)) : 0;
    if (slot && !LOAD_UNORDERED(calls_state()->has_copied_stacks))
        STORE_UNORDERED(calls_state()->has_copied_stacks, true);
    return slot;
}

/* A call may end with another identity than it began with. Some languages keep no registers, and another
 * tracer may have replaced its return address. But the latest call at its place can also be that of another
 * coroutine, if this one began unseen. */
static uint64_t find_changed(uint64_t tag, uint64_t identity)
{
    uint64_t slot = calls_take(tag);
    if (!slot)
        return 0;
    if (call_at(slot)->identity && !LOAD_UNORDERED(calls_state()->has_copied_stacks) &&
        (region_header()->sees_starts || !((call_at(slot)->identity ^ identity) & ~RETURN_ADDRESS_BITS)))
        return slot;
    builtin_call_release(NULL, (int64_t)slot, call_at(slot)->identity || --call_at(slot)->depth);
    FETCH_AND_ADD(region_header()->losses[LOSS_ENTRY_UNCLEAR], 1);
    return 0;
}

/* The calls that this one has replaced have most likely been left by exceptions. If they return after all,
 * they must be counted. */
static uint64_t leave_count(uint64_t slot, uint64_t tag)
{
    uint64_t replaced = call_at(slot)->depth;
    slot = calls_move(slot, call_tag_with(tag, 0));
    uint64_t count = calls_take(tag);
    if (!count) {
        count = calls_open(tag, 0);
        call_at(count)->depth = replaced;
    }
    builtin_call_release(NULL, (int64_t)count, true);
    return slot;
}

static COLD uint64_t find_slowly(uint64_t tag, uint64_t identity, uint64_t nests)
{
    uint64_t slot = calls_find(tag, identity);
    if (!slot)
        return find_changed(tag, identity);
    if (!call_at(slot)->depth)
        return slot;
    if (!nests)
        return leave_count(slot, tag);
    tag = call_tag_with(tag, call_at(slot)->depth--);
    builtin_call_release(NULL, (int64_t)slot, true);
    return calls_take(tag);
}

HOT int64_t builtin_call_find(struct context *context, int64_t group, int64_t owner, int64_t place,
                              int64_t identity, int64_t nests)
{
    (void)context;
    uint64_t tag = call_tag(group, owner, place);
    uint64_t slot = search(root_of(tag), tag);
    if (LIKELY(slot && call_at(slot)->identity == (uint64_t)identity && !call_at(slot)->depth &&
               take(slot, tag, tag)))
        return (int64_t)slot;
    return (int64_t)find_slowly(tag, (uint64_t)identity, (uint64_t)nests);
}

HOT void builtin_call_release(struct context *context, int64_t slot, int64_t keeps)
{
    (void)context;
    if (LIKELY(slot))
        STORE_RELEASE(*tag_at((uint64_t)slot), keeps ? *tag_at((uint64_t)slot) & ~(uint64_t)HELD : 0);
}

static inline offset_t word_offset(int64_t slot, uint64_t index)
{
    return ((uint64_t)slot >> 32) + core_settings.calls.head_size + index * sizeof(uint64_t);
}

HOT void builtin_call_put_long(struct context *context, int64_t slot, int64_t index, int64_t value)
{
    (void)context;
    long_store(word_offset(slot, (uint64_t)index), value);
}

HOT int64_t builtin_call_long(struct context *context, int64_t slot, int64_t index)
{
    (void)context;
    return long_load(word_offset(slot, (uint64_t)index));
}

static inline offset_t string_offset(int64_t slot, int64_t index)
{
    return word_offset(slot, core_settings.calls.long_count) +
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
    string_load(result, slot ? string_offset(slot, index) : 0);
}
