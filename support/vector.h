/* Growable arrays of any type. A zeroed vector is empty.
 *
 * A vector grows either in one arena, or on the heap (arena NULL), where its owner frees `items`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "support/memory.h"

#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Returns storage with room for one more item. */
__attribute__((returns_nonnull)) void *vector_grow(struct arena *arena, void *items, size_t count,
                                                   size_t *capacity, size_t item_size);

#define vector_push(arena, vector, ...)                                                            \
    do {                                                                                           \
        __typeof__(*(vector)->items) pushed_ = __VA_ARGS__;                                        \
        (vector)->items = (__typeof__((vector)->items))vector_grow(                                \
            arena, (void *)(vector)->items, (vector)->count, &(vector)->capacity, sizeof pushed_); \
        (vector)->items[(vector)->count++] = pushed_;                                              \
    } while (0)

/* Appends zeroed items until there is one at `index`. */
#define vector_reach(arena, vector, index)   \
    do {                                     \
        while ((vector)->count <= (index))   \
            vector_push(arena, vector, {0}); \
    } while (0)

/* Points `item` at each element in turn. The body must not grow the vector. */
#define vector_each(item, vector)                              \
    for (__typeof__(&*(vector)->items) item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)

#define vector_last(vector) ((vector)->items[(vector)->count - 1])

typedef VECTOR(const char *) text_list;
typedef VECTOR(uint64_t) address_list;

void address_list_sort(address_list *addresses);

/* Whether fnmatch() would take any of it for a wildcard. */
bool text_is_glob(const char *text);
bool text_list_has(const text_list *list, const char *text);
/* Adds `text` unless it is there already. */
void text_list_add(struct arena *arena, text_list *list, const char *text);
/* The same for each piece between commas, except for commas in brackets or quotes. */
void text_list_add_split(struct arena *arena, text_list *list, const char *text);
void text_list_sort(text_list *list);
char *text_list_join(struct arena *arena, const text_list *list, const char *separator);
