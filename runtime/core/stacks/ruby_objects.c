#include "runtime/core/stacks/ruby_objects.h"

enum {
    STRING_IS_APART = 1 << 13,
    STRING_LENGTH_SHIFT = 14,
    STRING_LENGTH_MASK = 0x1f,
    ARRAY_IS_INSIDE = 1 << 13,
    OBJECT_CONTENTS = 16,
    STRING_BYTES = 24,
    ARRAY_ITEMS = 32,
    USUAL_STRING_BYTES = 160,

    LAST_OPERATOR = 1 << 10, /* the ids of operators are far below this, and all others far above */
    ID_SCOPE_BITS = 4,
    NAMES_IN_LIST = 512,
};

static inline HOT uint64_t item_in(struct context *context, const struct excerpt *array, uint64_t index)
{
    bool is_inside = excerpt_word(array, 0) & ARRAY_IS_INSIDE;
    uint64_t place =
        (is_inside ? array->address + OBJECT_CONTENTS : excerpt_word(array, ARRAY_ITEMS)) + index * WORD;
    return excerpt_has(array, place, WORD) ? excerpt_word(array, place - array->address)
                                           : target_word(context, place);
}

/* 0 if it is no array. */
static COLD uint64_t item_of(struct context *context, uint64_t array, uint64_t index)
{
    struct excerpt copy;
    return (take_object(context, &copy, array, RUBY_OBJECT_BYTES) & TYPE_MASK) == TYPE_ARRAY
               ? item_in(context, &copy, index)
               : 0;
}

COLD bool ruby_find_bytes(struct context *context, const struct script_walk *script, struct excerpt *copy,
                          uint64_t string, struct span *bytes)
{
    uint64_t flags = take_object(context, copy, string, USUAL_STRING_BYTES);
    if ((flags & TYPE_MASK) == TYPE_ARRAY)
        flags = take_object(context, copy, item_in(context, copy, 0), USUAL_STRING_BYTES);
    if ((flags & TYPE_MASK) != TYPE_STRING)
        return false;
    if (flags & STRING_IS_APART)
        *bytes = (struct span){excerpt_word(copy, STRING_BYTES), excerpt_word(copy, OBJECT_CONTENTS)};
    else if (version_of(script) >= FIRST_WITH_WIDE_OBJECTS)
        *bytes = (struct span){copy->address + STRING_BYTES, excerpt_word(copy, OBJECT_CONTENTS)};
    else
        *bytes =
            (struct span){copy->address + OBJECT_CONTENTS, flags >> STRING_LENGTH_SHIFT & STRING_LENGTH_MASK};
    return true;
}

COLD bool ruby_read_bytes(struct context *context, const struct script_walk *script, char *into,
                          uint64_t address, uint64_t count)
{
    const struct ruby_layout *at = layout_of(script);
    uint64_t distance = address - script->start - at->constants;
    if (!count || platform_read(context, SPACE_USER, into, address, count))
        return true;
    if (!at->constants_copy || distance >= at->constants_size || count > at->constants_size - distance)
        return false;
    for (uint64_t i = 0; i < count; i++)
        into[i] = *(const char *)region_at(at->constants_copy + distance + i);
    return true;
}

/* The variable has an array of arrays, in which a name and its symbol take turns. */
static COLD uint64_t look_up_name(struct context *context, uint64_t variable, uint64_t id)
{
    uint64_t serial = id > LAST_OPERATOR ? id >> ID_SCOPE_BITS : id;
    uint64_t list = item_of(context, target_word(context, variable), serial / NAMES_IN_LIST);
    return item_of(context, list, serial % NAMES_IN_LIST * 2);
}

/* The right variable is the one by which the id '+' is named "+". */
static COLD bool has_names(struct context *context, const struct script_walk *script, uint64_t variable)
{
    struct excerpt copy;
    struct span bytes;
    char sign = 0;
    return ruby_find_bytes(context, script, &copy, look_up_name(context, variable, '+'), &bytes) &&
           bytes.length == 1 && ruby_read_bytes(context, script, &sign, bytes.start, 1) && sign == '+';
}

COLD uint64_t ruby_name_of(struct context *context, const struct script_walk *script, uint64_t id)
{
    struct ruby_layout *at = layout_of(script);
    for (uint64_t i = 0; !LOAD_ACQUIRE(at->symbols) && i < RUBY_SYMBOL_CANDIDATES; i++) {
        uint32_t candidate = at->symbol_candidates[i];
        if (candidate && has_names(context, script, script->start + candidate))
            STORE_RELEASE(at->symbols, candidate);
    }
    uint64_t symbols = LOAD_ACQUIRE(at->symbols);
    return symbols ? look_up_name(context, script->start + symbols, id) : 0;
}
