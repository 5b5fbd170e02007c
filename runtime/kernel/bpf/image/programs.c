/* Reading the current thread's own elements of an array that lives in the programs' region of a split run.
 *
 * The kernel can neither wait for that region's locks nor trust what it holds. It needs no lock: only the
 * thread itself changes these elements, and it is here. Other threads change the same table, but each such
 * change is one store, and an entry never moves. That leaves a rebuild, whose old slots are then reused, so a
 * search counts only if there was none meanwhile. */
#include "runtime/core/builtins.h"
#include "runtime/core/entry.h"
#include "runtime/kernel/bpf/image/bpf.h"

enum {
    MOST_LOOKS = 1024 /* at slots, over all attempts. A sound table needs a few. */
};

/* These take the places of stripe_lock(), table_find(), long_load() and string_load(). */
uint64_t programs_enter_stripe(struct context *context, uint64_t lock);
offset_t programs_find(struct context *context, offset_t table, const struct shape *shape, const word_t *key,
                       uint64_t key_words);
int64_t programs_long_load(offset_t place);
void programs_string_load(struct string *into, offset_t from);

/* A sample, say, that has interrupted the thread's own handler would see half of that hit. */
HOT uint64_t programs_enter_stripe(struct context *context, uint64_t lock)
{
    int64_t tid = builtin_tid(context);
    hit_of(context)->stripe = stripe_of(tid);
    if (LIKELY(!tid || bpf_programs_word(stripe_holder_offset(lock + stripe_of(tid))) != (uint64_t)tid))
        return true;
    FETCH_AND_ADD(region_header()->losses[LOSS_REENTRY], 1);
    return false;
}

static inline HOT offset_t slot_of(uint64_t index, uint64_t number)
{
    offset_t place = (uint32_t)index + (number & (index >> 32)) * sizeof(uint32_t);
    return (uint32_t)(bpf_programs_word(place) >> place % sizeof(uint64_t) * 8);
}

static inline HOT bool has_key(const struct shape *shape, offset_t element, const word_t *key,
                               uint64_t key_words)
{
    for (uint64_t i = 0; i < key_words; i++)
        if (bpf_programs_word(key_offset(shape, element) + i * sizeof(word_t)) != key[i])
            return false;
    return true;
}

static COLD offset_t search(struct context *context, offset_t table, const struct shape *shape,
                            const word_t *key, uint64_t key_words)
{
    uint32_t hash = hash_key(key, key_words);
    for (uint64_t looks = 0; looks < MOST_LOOKS;) {
        uint64_t rebuilds = bpf_programs_word(table + offsetof(struct table, rebuilds));
        uint64_t index = bpf_programs_word(table + offsetof(struct table, index));
        offset_t element = SLOT_DELETED;
        for (uint64_t step = 0; element == SLOT_DELETED && looks < MOST_LOOKS; step++, looks++) {
            element = index && step <= index >> 32 ? slot_of(index, hash + step) : SLOT_EMPTY;
            if (element > SLOT_DELETED && !has_key(shape, element, key, key_words))
                element = SLOT_DELETED;
        }
        if (element != SLOT_DELETED &&
            bpf_programs_word(table + offsetof(struct table, rebuilds)) == rebuilds)
            return element;
    }
    error_raise(context, FAILURE_ERROR, "a target has written over '");
    error_add_text(context, shape->name);
    error_add_text(context, "'");
    return 0;
}

/* Most threads of a machine are no targets, and most stripes have no table. */
HOT offset_t programs_find(struct context *context, offset_t table, const struct shape *shape,
                           const word_t *key, uint64_t key_words)
{
    return bpf_programs_word(table + offsetof(struct table, index))
               ? search(context, table, shape, key, key_words)
               : 0;
}

HOT int64_t programs_long_load(offset_t place)
{
    return place ? (int64_t)bpf_programs_word(place) : 0;
}

void programs_string_load(struct string *into, offset_t from)
{
    uint64_t length = smaller((uint64_t)programs_long_load(from), core_settings.string_limit);
    for (uint64_t i = 0; i < string_words(length); i++)
        ((word_t *)into->bytes)[i] = bpf_programs_word(from + sizeof(struct string) + i * sizeof(word_t));
    into->length = length;
    string_finish(into);
}
