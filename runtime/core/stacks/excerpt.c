#include "runtime/core/stacks/excerpt.h"

enum {
    LONGEST_HASHED = 1 << 16
};

COLD uint64_t target_number(struct context *context, uint64_t address, uint64_t size)
{
    uint64_t *word = &hit_of(context)->fetched;
    *word = 0;
    return platform_read(context, SPACE_USER, word, address, size) ? *word : 0;
}

/* On BPF each turn of a loop is a step, so it takes several words. */
COLD uint64_t excerpt_hash(struct context *context, struct excerpt *excerpt, uint64_t address,
                           uint64_t length, uint64_t seed)
{
    uint64_t hash = hash_mix(hash_mix(seed) + length);
    for (uint64_t left = smaller(length, LONGEST_HASHED); left && seed;) {
        uint64_t count = smaller(left, HASHED_AT_ONCE);
        if (!excerpt_has(excerpt, address, count) && !excerpt_take(context, excerpt, address, left, left))
            return 0;
        char *group = excerpt->bytes + smaller(address - excerpt->address, EXCERPT_BYTES - count);
        if (count < HASHED_AT_ONCE) {
#pragma clang loop unroll(full)
            for (uint64_t i = 0; i < HASHED_AT_ONCE; i += sizeof(word_t))
                *(word_t *)(group + count + i) = 0;
        }
#pragma clang loop unroll(full)
        for (uint64_t i = 0; i < HASHED_AT_ONCE; i += sizeof(word_t))
            hash = hash_mix(hash ^ *(const word_t *)(group + i));
        address += count;
        left -= count;
    }
    return seed ? hash_mix(hash) | 1 : 0;
}
