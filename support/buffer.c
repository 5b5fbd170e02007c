#include "support/buffer.h"

#include <stdlib.h>
#include <string.h>

static char *reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->bytes || buffer->length + size >= buffer->capacity) {
        buffer->capacity = (buffer->length + size) * 2 + 64;
        buffer->bytes = memory_resize(buffer->bytes, buffer->capacity);
    }
    char *room = buffer->bytes + buffer->length;
    buffer->length += size;
    room[size] = '\0';
    return room;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    return memset(reserve(buffer, size), 0, size);
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *room = reserve(buffer, size);
    if (size)
        memcpy(room, bytes, size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(NULL, format, arguments);
    va_end(arguments);
    buffer_add_text(buffer, text);
    free(text);
}

void buffer_align(struct buffer *buffer, size_t unit)
{
    if (unit > 1)
        buffer_extend(buffer, ROUND_UP(buffer->length, unit) - buffer->length);
}

char *buffer_finish(struct buffer *buffer, struct arena *arena)
{
    char *text = arena_text(arena, buffer->bytes, buffer->length);
    buffer_free(buffer);
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
