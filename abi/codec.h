/* Writes or reads the fields of a bundle's file. One function that lists a structure's fields serves for both
 * directions. A read past the end marks the codec as damaged and gives zeros, so callers check once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "support/buffer.h"
#include "support/vector.h"

struct bundle_bytes {
    const char *bytes;
    uint64_t size;
};

/* Writes to `output` if there is one, and otherwise reads from `input` into `arena`. */
struct codec {
    struct buffer *output;
    struct arena *arena;
    const char *input;
    size_t left;
    bool damaged;
};

void code_number(struct codec *codec, uint64_t *number);
void code_signed(struct codec *codec, int64_t *number);
void code_bytes(struct codec *codec, struct bundle_bytes *run);
/* NULL is written as the empty text. */
void code_text(struct codec *codec, const char **text);
/* Returns the items to code next, newly allocated when reading. */
void *code_count(struct codec *codec, void *items, size_t *count, size_t item_size);

#define code_list(codec, list, code_item)                                                                   \
    do {                                                                                                    \
        (list)->items = (__typeof__((list)->items))code_count(codec, (void *)(list)->items, &(list)->count, \
                                                              sizeof(__typeof__(*(list)->items)));          \
        vector_each(item, list)                                                                             \
            code_item(codec, item);                                                                         \
    } while (0)
