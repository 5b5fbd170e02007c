/* Associative arrays: hash tables with open addressing over packed keys.
 *
 * A table has one user at a time, being either a shard or under a lock. That user may be killed midway, so
 * each change takes effect with a single store: to a slot, or to `index` when the table is rebuilt. */
#include "runtime/core/entry.h"

enum {
    FIRST_SLOTS = 16,
    SPARSE_SLOTS = 4096,     /* up to here, slots are spent so that few keys miss their first */
    LONGEST_SEARCH = 0xffff, /* a mask. Only a table that a target has written over comes near it. */
#ifdef __bpf__
    SHORT_KEY_WORDS = 3,
#else
    SHORT_KEY_WORDS = 8,
#endif
};

typedef uint32_t __attribute__((may_alias)) half_t;

static inline bool has_key(const struct shape *shape, offset_t element, const word_t *key, uint64_t key_words)
{
    /* Strings start with their length, so keys of different sizes differ before the shorter one ends. */
    const word_t *stored = region_at(key_offset(shape, element));
    for (uint64_t first = 0; first < key_words; first += WORDS_PER_TURN) {
#pragma clang loop unroll(full)
        for (uint64_t i = 0; i < WORDS_PER_TURN; i++) {
            if (i && i == key_words - first)
                return true;
            if ((stored + first)[i] != (key + first)[i])
                return false;
        }
    }
    return true;
}

static inline HOT offset_t search(offset_t table, const struct shape *shape, const word_t *key,
                                  uint64_t key_words, uint32_t hash)
{
    uint64_t index = index_of(table);
    for (uint64_t step = 0;; step++) {
        offset_t element = *slot_at(index, hash + step);
        if (element > SLOT_DELETED && entry_of(element)->hash == hash &&
            has_key(shape, element, key, key_words))
            return element;
        if (element == SLOT_EMPTY || step >= (index >> 32 & LONGEST_SEARCH))
            return 0;
    }
}

/* What is inlined into handlers: a look at a short key's first slot. It has no loop, which would cost a
 * process more registers to save, and BPF a step per turn. Returns the element, SLOT_EMPTY if there is none,
 * or else SLOT_DELETED. */
static inline HOT offset_t glance(offset_t table, const struct shape *shape, const word_t *key,
                                  uint64_t key_words)
{
    if (UNLIKELY(key_words > SHORT_KEY_WORDS))
        return SLOT_DELETED;
    uint64_t hash = 0;
#pragma clang loop unroll(full)
    for (uint64_t i = 0; i < SHORT_KEY_WORDS; i++) {
        hash = hash_add(hash, key[i]);
        if (i + 1 == key_words)
            break;
    }
    /* Loading the halves of `index` apart takes a register less than slot_at(). */
    const half_t *index = (const half_t *)&((const struct table *)region_at(table))->index;
    uint32_t slot = index[0] + (hash_finish(hash) & index[1]) * (uint32_t)sizeof(uint32_t);
    offset_t element = region_mask(*(const uint32_t *)region_at(slot));
    if (UNLIKELY(element <= SLOT_DELETED))
        return element;
    const word_t *stored = (const word_t *)((const char *)region_at(element) + key_offset(shape, 0));
#pragma clang loop unroll(full)
    for (uint64_t i = 0; i < SHORT_KEY_WORDS; i++) {
        if (UNLIKELY(stored[i] != key[i]))
            return SLOT_DELETED;
        if (i + 1 == key_words)
            break;
    }
    return element;
}

COLD offset_t table_search(offset_t table, const struct shape *shape, const word_t *key, uint64_t key_words)
{
    return search(table, shape, key, key_words, hash_key(key, key_words));
}

HOT offset_t table_find(offset_t table, const struct shape *shape, const word_t *key, uint64_t key_words)
{
    offset_t element = glance(table, shape, key, key_words);
    return LIKELY(element != SLOT_DELETED) ? element
                                           : region_mask(table_search(table, shape, key, key_words));
}

/* The first slot on the path of `hash` that holds `wanted`, or holds no entry if `wanted` is 0. */
static uint32_t *find_slot(uint64_t index, uint32_t hash, offset_t wanted)
{
    for (uint64_t step = 0; step < slot_count(index); step++) {
        uint32_t *slot = slot_at(index, hash + step);
        if (wanted ? *slot == wanted : *slot <= SLOT_DELETED)
            return slot;
    }
    return NULL;
}

/* For programs_find(), which must see the new slots filled, and the count raised before the old are reused.
 * It reads no table that BPF writes. */
static void publish_index(struct table *table, uint64_t index)
{
    struct table *aligned = region_aligned_at((offset_t)((char *)table - platform_region()));
    STORE_RELEASE(aligned->index, index);
    STORE_RELEASE(aligned->rebuilds, aligned->rebuilds + 1);
#ifndef __bpf__
    RELEASE_BARRIER();
#endif
}

static bool rebuild(struct context *context, struct table *table)
{
    uint64_t slots = FIRST_SLOTS;
    while (slots < (table->count + UINT64_C(1)) * (slots < SPARSE_SLOTS ? 12 : 3))
        slots *= 2;
    offset_t block = heap_take(context, &table->heap, slots * sizeof(uint32_t));
    if (!block || slots * sizeof(uint32_t) > core_settings.region_mask)
        return false;
    uint64_t old = table->index;
    uint64_t index = block | (slots - 1) << 32;
    for (uint64_t i = 0; i < slots; i += 2)
        *(word_t *)slot_at(index, i) = SLOT_EMPTY;

    uint32_t count = 0;
    for (uint64_t i = 0; i < slot_count(old) && count < slots / 2; i++) {
        offset_t element = *slot_at(old, i);
        uint32_t *slot = element > SLOT_DELETED ? find_slot(index, entry_of(element)->hash, 0) : NULL;
        if (slot) {
            *slot = (uint32_t)element;
            count++;
        }
    }
    COMPILER_BARRIER();
    if (core_settings.is_split)
        publish_index(table, index);
    else
        STORE_UNORDERED(table->index, index);
    COMPILER_BARRIER();
    table->count = table->used = count;
    if (old)
        heap_give(&table->heap, (uint32_t)old, slot_count(old) * sizeof(uint32_t));
    return true;
}

static uint64_t entry_size(const struct shape *shape, uint64_t key_words)
{
    return key_offset(shape, sizeof(struct entry)) + key_words * sizeof(word_t);
}

static uint64_t stored_key_words(const struct shape *shape, offset_t element)
{
    return smaller(entry_of(element)->key_words,
                   shape->key_count * (1 + string_words(core_settings.string_limit)));
}

static struct age_links *links_of(const struct shape *shape, offset_t element)
{
    return region_at(element + shape->value_size);
}

static void link_newest(struct table *table, const struct shape *shape, offset_t element)
{
    *links_of(shape, element) = (struct age_links){.older = table->newest};
    *(table->newest ? &links_of(shape, table->newest)->newer : &table->oldest) = (uint32_t)element;
    table->newest = (uint32_t)element;
}

static void unlink_age(struct table *table, const struct shape *shape, offset_t element)
{
    struct age_links links = *links_of(shape, element);
    *(links.older ? &links_of(shape, links.older)->newer : &table->oldest) = links.newer;
    *(links.newer ? &links_of(shape, links.newer)->older : &table->newest) = links.older;
}

static uint64_t stored_string_size(uint64_t length)
{
    return sizeof(struct string) + string_words(smaller(length, core_settings.string_limit)) * sizeof(word_t);
}

static void release_string(struct table *table, offset_t string)
{
    if (string)
        heap_give(&table->heap, string, stored_string_size((uint64_t)long_load(string)));
}

static void release(struct table *table, const struct shape *shape, uint32_t *slot)
{
    offset_t element = *slot;
    STORE_UNORDERED(*slot, SLOT_DELETED);
    COMPILER_BARRIER();
    table->count -= table->count > 0;
    if (shape->wraps)
        unlink_age(table, shape, element);
    if (shape->sketch_offset)
        sketch_clear((offset_t)((char *)table - platform_region()), element + shape->sketch_offset);
    if (shape->value_kind == VALUE_STRING)
        release_string(table, (offset_t)long_load(element));
    heap_give(&table->heap, element - sizeof(struct entry),
              entry_size(shape, stored_key_words(shape, element)));
}

void table_remove(offset_t table_offset, const struct shape *shape, offset_t element)
{
    struct table *table = region_at(table_offset);
    uint32_t *slot = element ? find_slot(table->index, entry_of(element)->hash, element) : NULL;
    if (!slot)
        return;
    release(table, shape, slot);
    /* No search passes through a slot that is followed by an empty one. */
    uint64_t number = (uint64_t)(slot - slot_at(table->index, 0));
    if (*slot_at(table->index, number + 1) == SLOT_EMPTY) {
        *slot = SLOT_EMPTY;
        table->used -= table->used > 0;
    }
}

void table_clear(offset_t table_offset, const struct shape *shape)
{
    struct table *table = region_at(table_offset);
    uint64_t index = table->index;
    for (uint64_t i = 0; i < slot_count(index); i++) {
        uint32_t *slot = slot_at(index, i);
        if (*slot > SLOT_DELETED)
            release(table, shape, slot);
    }
    STORE_UNORDERED(table->index, 0);
    COMPILER_BARRIER();
    table->count = table->used = 0;
    if (index)
        heap_give(&table->heap, (uint32_t)index, slot_count(index) * sizeof(uint32_t));
}

static bool make_room_for_entry(struct context *context, offset_t table_offset, const struct shape *shape)
{
    struct table *table = region_at(table_offset);
    uint64_t limit = shape->limit ? shape->limit : core_settings.map_limit;
    if (table->count >= limit && shape->wraps) {
        table_remove(table_offset, shape, table->oldest);
    } else if (table->count >= limit) {
        error_raise(context, FAILURE_ERROR, "Array overflow, check ");
        error_add_text(context, shape->limit ? "size limit (" : "MAXMAPENTRIES (");
        error_add_number(context, 'u', (int64_t)limit);
        error_add_text(context, ") of '");
        error_add_text(context, shape->name);
        error_add_text(context, "'");
        return false;
    }
    uint64_t slots = slot_count(table->index);
    if ((table->used + UINT64_C(1)) * (slots < SPARSE_SLOTS ? 8 : 2) <= slots || rebuild(context, table))
        return true;
    error_out_of_memory(context);
    return false;
}

static inline uint64_t draw_stamp(struct context *context, struct table *table, const struct shape *shape)
{
    if (core_settings.is_split && shape->stamps == STAMPS_OF_CLOCK)
        return table->stamp = moment_after(context, table->stamp);
    return shape->stamps == STAMPS_OF_REGION ? FETCH_AND_ADD(region_header()->stamp, 1) : ++table->stamp;
}

COLD offset_t table_search_or_add(struct context *context, offset_t table_offset, const struct shape *shape,
                                  const word_t *key, uint64_t key_words)
{
    uint32_t hash = hash_key(key, key_words);
    offset_t element = search(table_offset, shape, key, key_words, hash);
    if (element)
        return element;
    if (!make_room_for_entry(context, table_offset, shape))
        return 0;
    struct table *table = region_at(table_offset);
    uint32_t *slot = find_slot(table->index, hash, 0);
    offset_t block = slot ? heap_take(context, &table->heap, entry_size(shape, key_words)) : 0;
    if (!block) {
        error_out_of_memory(context);
        return 0;
    }

    element = block + sizeof(struct entry);
    struct entry *entry = entry_of(element);
    entry->hash = hash;
    entry->key_words = (uint32_t)key_words;
    entry->stamp = draw_stamp(context, table, shape);
    clear_words(region_at(element), shape->value_size / sizeof(word_t));
    copy_words(region_at(key_offset(shape, element)), key, key_words);
    if (shape->wraps)
        link_newest(table, shape, element);
    table->used += *slot == SLOT_EMPTY;
    table->count++;
    COMPILER_BARRIER();
    STORE_UNORDERED(*slot, (uint32_t)element);
    return element;
}

HOT offset_t table_obtain(struct context *context, offset_t table, const struct shape *shape,
                          const word_t *key, uint64_t key_words)
{
    offset_t element = glance(table, shape, key, key_words);
    return LIKELY(element > SLOT_DELETED)
               ? element
               : region_mask(table_search_or_add(context, table, shape, key, key_words));
}

/* A string value is a block of its own, so that entries never move. */
void table_store_string(struct context *context, offset_t table_offset, offset_t element,
                        const struct string *value)
{
    struct table *table = region_at(table_offset);
    offset_t old = (offset_t)long_load(element);
    offset_t block = heap_take(context, &table->heap, stored_string_size(value->length));
    if (!block) {
        error_out_of_memory(context);
        return;
    }
    string_store(block, value);
    COMPILER_BARRIER();
    long_store(element, (int64_t)block);
    COMPILER_BARRIER();
    release_string(table, old);
}

void table_merge_entry(struct context *context, offset_t into, offset_t from, const struct shape *shape,
                       uint64_t probe)
{
    offset_t element = table_search_or_add(context, into, shape, region_at(key_offset(shape, from)),
                                           stored_key_words(shape, from));
    if (element && shape->value_kind == VALUE_STRING)
        table_store_string(context, into, element, region_at((offset_t)long_load(from)));
    else if (element)
        value_merge(context, into, element, from, shape);
    if (element)
        entry_of(element)->stamp = smaller(entry_of(element)->stamp, entry_of(from)->stamp);
    if (hit_of(context)->failure)
        error_report(context, probe);
}

void table_merge(struct context *context, offset_t into, offset_t shard, const struct shape *shape,
                 uint64_t probe)
{
    uint64_t index = index_of(shard);
    for (uint64_t i = 0; i < slot_count(index); i++) {
        offset_t from = *slot_at(index, i);
        if (from > SLOT_DELETED)
            table_merge_entry(context, into, from, shape, probe);
    }
    table_clear(shard, shape);
}
