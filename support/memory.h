/* Allocation that cannot fail, and arenas that free everything at once.
 *
 * Wherever a function takes an arena, NULL means the C heap, and the caller frees the result. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define MEBIBYTE (UINT64_C(1) << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ROUND_UP(value, unit) (((value) + (unit) - 1) / (unit) * (unit))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define MUST_CHECK __attribute__((warn_unused_result))

struct arena {
    struct arena_block *newest;
    size_t used;
    struct arena_debt *debts;
};

/* `handler` runs when the system has no memory left, and must not return. */
void memory_on_exhaustion(void (*handler)(void));
__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t size);

/* The memory is zeroed. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_text(struct arena *arena, const char *text, size_t length);
char *arena_vprintf(struct arena *arena, const char *format, va_list arguments);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* Makes the arena the owner of something that another allocator made. The newest is released first. */
void arena_adopt(struct arena *arena, void *object, void (*release)(void *object));
void arena_free(struct arena *arena);

#define arena_new(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define arena_array(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (count)))
