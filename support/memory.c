#include "support/memory.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Builds with ASan give each allocation a block of its own, so that it sees the bounds. */
#ifndef ARENA_BLOCK_SIZE
#define ARENA_BLOCK_SIZE 65536
#endif

struct arena_block {
    struct arena_block *older;
    size_t size;
    alignas(max_align_t) char bytes[];
};

struct arena_debt {
    struct arena_debt *older;
    void *object;
    void (*release)(void *object);
};

static void (*exhaustion_handler)(void);

void memory_on_exhaustion(void (*handler)(void))
{
    exhaustion_handler = handler;
}

static void *require(void *block)
{
    if (block)
        return block;
    if (exhaustion_handler)
        exhaustion_handler();
    abort();
}

void *memory_resize(void *block, size_t size)
{
    return require(realloc(block, size ? size : 1));
}

/* Pages that are never used stay untouched: a large piece is cleared by calloc, and a small one not at all.
 */
static void *take(struct arena *arena, size_t size)
{
    size = ROUND_UP(size, alignof(max_align_t));
    bool is_large = size > ARENA_BLOCK_SIZE;
    if (!arena->newest || size > arena->newest->size - arena->used) {
        struct arena_block *block =
            require(is_large ? calloc(1, sizeof *block + size) : malloc(sizeof *block + ARENA_BLOCK_SIZE));
        block->older = arena->newest;
        block->size = is_large ? size : ARENA_BLOCK_SIZE;
        arena->newest = block;
        arena->used = 0;
    }
    void *result = arena->newest->bytes + arena->used;
    arena->used += size;
    return result;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (!arena)
        return require(calloc(1, size ? size : 1));
    void *result = take(arena, size);
    return size > ARENA_BLOCK_SIZE ? result : memset(result, 0, ROUND_UP(size, alignof(max_align_t)));
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena && size % alignof(max_align_t) == 0 ? take(arena, size) : arena_alloc(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    char usual[256];
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(usual, sizeof usual, format, again) + 1;
    va_end(again);
    if (size && size <= sizeof usual)
        return arena_copy(arena, usual, size);
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_adopt(struct arena *arena, void *object, void (*release)(void *object))
{
    struct arena_debt debt = {arena->debts, object, release};
    arena->debts = arena_copy(arena, &debt, sizeof debt);
}

void arena_free(struct arena *arena)
{
    for (; arena->debts; arena->debts = arena->debts->older)
        arena->debts->release(arena->debts->object);
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
}
