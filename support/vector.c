#include "support/vector.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void *vector_grow(struct arena *arena, void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (items && count < *capacity)
        return items;
    *capacity = count ? count * 2 : 4;
    if (!arena)
        return memory_resize(items, *capacity * item_size);
    void *larger = arena_alloc(arena, *capacity * item_size);
    return items ? memcpy(larger, items, count * item_size) : larger;
}

bool text_is_glob(const char *text)
{
    return strpbrk(text, "*?[");
}

bool text_list_has(const text_list *list, const char *text)
{
    vector_each(item, list)
        if (strcmp(*item, text) == 0)
            return true;
    return false;
}

void text_list_add(struct arena *arena, text_list *list, const char *text)
{
    if (!text_list_has(list, text))
        vector_push(arena, list, text);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void text_list_sort(text_list *list)
{
    if (list->count)
        qsort((void *)list->items, list->count, sizeof(const char *), compare_texts);
}

char *text_list_join(struct arena *arena, const text_list *list, const char *separator)
{
    size_t size = 1;
    vector_each(item, list)
        size += strlen(*item) + strlen(separator);
    char *joined = arena_alloc(arena, size);
    char *end = joined;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return joined;
}

void text_list_add_split(struct arena *arena, text_list *list, const char *text)
{
    int depth = 0;
    bool is_quoted = false;
    for (const char *start = text, *next = text;; next++) {
        is_quoted ^= *next == '"';
        depth += is_quoted ? 0 : (*next == '(') - (*next == ')');
        if (*next && (*next != ',' || depth || is_quoted))
            continue;
        const char *end = next;
        while (start < end && isspace((unsigned char)*start))
            start++;
        while (end > start && isspace((unsigned char)end[-1]))
            end--;
        if (end > start)
            text_list_add(arena, list, arena_text(arena, start, (size_t)(end - start)));
        if (!*next)
            return;
        start = next + 1;
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

void address_list_sort(address_list *addresses)
{
    if (addresses->count)
        qsort(addresses->items, addresses->count, sizeof *addresses->items, compare_addresses);
}
