/* Ruby's strings, arrays and symbols. Private to the files that read its stacks. */
#pragma once

#include "runtime/core/stacks/script_frames.h"

enum {
    WORD = 8,
    RUBY_OBJECT_BYTES = 40, /* of the smallest */
    TYPE_MASK = 0x1f,       /* of an object's flags */
    TYPE_CLASS = 2,
    TYPE_MODULE = 3,
    TYPE_STRING = 5,
    TYPE_ARRAY = 7,
    FIRST_WITH_WIDE_OBJECTS = 302,
};

struct span {
    uint64_t start, length;
};

static inline struct ruby_layout *layout_of(const struct script_walk *script)
{
    return &((struct interpreter_layout *)region_aligned_at(script->layout))->ruby;
}

static inline uint64_t version_of(const struct script_walk *script)
{
    return interpreter_of(script)->version;
}

/* Returns its flags, or 0 for nil, a number and the like. */
static inline HOT uint64_t take_object(struct context *context, struct excerpt *copy, uint64_t object,
                                       uint64_t most)
{
    return object > WORD && object % WORD == 0 && excerpt_take(context, copy, object, RUBY_OBJECT_BYTES, most)
               ? excerpt_word(copy, 0)
               : 0;
}

/* Where the bytes of a string are, or those of an array's first. `copy` is left with that string. */
bool ruby_find_bytes(struct context *context, const struct script_walk *script, struct excerpt *copy,
                     uint64_t string, struct span *bytes);
bool ruby_read_bytes(struct context *context, const struct script_walk *script, char *into, uint64_t address,
                     uint64_t count);
/* The string for an id, or 0. */
uint64_t ruby_name_of(struct context *context, const struct script_walk *script, uint64_t id);
