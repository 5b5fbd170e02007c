/* A growable run of bytes on the heap, always followed by a NUL. A zeroed buffer is empty. */
#pragma once

#include "support/memory.h"

struct buffer {
    char *bytes;
    size_t length, capacity;
};

/* Adds `size` zero bytes and returns them. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_align(struct buffer *buffer, size_t unit);
/* Moves the content into `arena`, and frees the buffer. */
char *buffer_finish(struct buffer *buffer, struct arena *arena);
void buffer_free(struct buffer *buffer);
