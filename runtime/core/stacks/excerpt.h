/* Reading an interpreter's objects. In the kernel a read costs about the same whatever its size, and more
 * than all else that a frame needs. So the start of an object is copied at once, into an *excerpt*. */
#pragma once

#include "runtime/core/core.h"

enum {
    EXCERPT_BYTES = 272,
    HASHED_AT_ONCE = 64,
};

struct excerpt {
    uint64_t address, size;
    char bytes[EXCERPT_BYTES + HASHED_AT_ONCE];
};

/* 0 if it cannot be read. */
uint64_t target_number(struct context *context, uint64_t address, uint64_t size);

static inline uint64_t target_word(struct context *context, uint64_t address)
{
    return target_number(context, address, sizeof(uint64_t));
}

/* Takes `least` bytes, and up to `most` as far as they are in the same page. */
static inline HOT bool excerpt_take(struct context *context, struct excerpt *excerpt, uint64_t address,
                                    uint64_t least, uint64_t most)
{
    uint64_t size = smaller(most, SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES);
    excerpt->address = address;
    excerpt->size = smaller(size > least ? size : least, EXCERPT_BYTES);
    if (!platform_read(context, SPACE_USER, excerpt->bytes, address, excerpt->size))
        excerpt->size = 0;
    return excerpt->size;
}

static inline HOT bool excerpt_has(const struct excerpt *excerpt, uint64_t address, uint64_t size)
{
    return address - excerpt->address < excerpt->size && address - excerpt->address + size <= excerpt->size;
}

static inline HOT uint64_t excerpt_word(const struct excerpt *excerpt, uint64_t offset)
{
    return *(const word_t *)(excerpt->bytes + smaller(offset, EXCERPT_BYTES));
}

static inline HOT uint64_t hash_mix(uint64_t value)
{
    value *= 0x9fb21c651e98df25;
    return value ^ value >> 29;
}

/* Of the target's bytes, which are taken from the excerpt where it has them. That is spoilt afterwards. 0 if
 * they cannot be read, or if the seed is 0. */
uint64_t excerpt_hash(struct context *context, struct excerpt *excerpt, uint64_t address, uint64_t length,
                      uint64_t seed);
