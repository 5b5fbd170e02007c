/* How a table stores its entries. Private to the files that implement arrays. */
#pragma once

#include "runtime/core/core.h"

/* An entry is this head, the value, the links if the array wraps, and the packed key. */
struct entry {
    uint32_t hash;
    uint32_t key_words;
    uint64_t stamp; /* later insertions have higher stamps */
};

struct age_links {
    uint32_t older, newer;
};

/* Of a loop over a key. On BPF each turn costs a step. */
enum {
#ifdef __bpf__
    WORDS_PER_TURN = 16
#else
    WORDS_PER_TURN = 1
#endif
};

/* A slot holds one of these, or an element. */
enum {
    SLOT_EMPTY,
    SLOT_DELETED,
};

static inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
    return ((hash >> 32 | hash << 32) ^ word) * HASH_MULTIPLIER;
}

/* The low bits pick the slot, and only a product's high bits depend on the whole key. */
static inline uint32_t hash_finish(uint64_t hash)
{
    return (uint32_t)__builtin_bswap64(hash);
}

static inline uint32_t hash_key(const word_t *key, uint64_t key_words)
{
    uint64_t hash = 0;
    for (uint64_t first = 0; first < key_words; first += WORDS_PER_TURN) {
#pragma clang loop unroll(full)
        for (uint64_t i = 0; i < WORDS_PER_TURN; i++) {
            if (i && i == key_words - first)
                return hash_finish(hash);
            hash = hash_add(hash, (key + first)[i]);
        }
    }
    return hash_finish(hash);
}

static inline struct entry *entry_of(offset_t element)
{
    return region_at(element - sizeof(struct entry));
}

static inline offset_t key_offset(const struct shape *shape, offset_t element)
{
    return element + shape->value_size + (shape->wraps ? sizeof(struct age_links) : 0);
}

static inline uint64_t index_of(offset_t table)
{
    return ((const struct table *)region_at(table))->index;
}

static inline uint32_t *slot_at(uint64_t index, uint64_t number)
{
    return region_at((uint32_t)index + (number & (index >> 32)) * sizeof(uint32_t));
}

/* An index that a target has written over would take for ever to search. It is seldom a power of two. */
static inline uint64_t slot_count(uint64_t index)
{
    uint64_t last = index >> 32;
    return index && !(last & (last + 1)) && last < core_settings.region_mask / sizeof(uint32_t) ? last + 1
                                                                                                : 0;
}

/* Threads with consecutive ids get locks that lie apart, since processors fetch cache lines in pairs. */
static inline uint64_t stripe_of(int64_t tid)
{
    return (uint64_t)tid * 9 % STRIPES;
}
