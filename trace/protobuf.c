#include "trace/protobuf.h"

#include <string.h>

enum {
    WIRE_NUMBER = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    MAX_NUMBER_BYTES = 10,
};

static size_t encode(uint8_t *into, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        into[size++] = (uint8_t)(value | 0x80);
    into[size] = (uint8_t)value;
    return size + 1;
}

static void add_pair(struct buffer *out, uint64_t key, uint64_t value)
{
    uint8_t bytes[2 * MAX_NUMBER_BYTES];
    size_t size = encode(bytes, key);
    buffer_append(out, bytes, size + encode(bytes + size, value));
}

void protobuf_number(struct buffer *out, uint32_t field, int64_t value)
{
    add_pair(out, field << 3 | WIRE_NUMBER, (uint64_t)value);
}

void protobuf_double(struct buffer *out, uint32_t field, double value)
{
    uint8_t key[MAX_NUMBER_BYTES];
    buffer_append(out, key, encode(key, field << 3 | WIRE_FIXED64));
    buffer_append(out, &value, sizeof value);
}

void protobuf_bytes(struct buffer *out, uint32_t field, const void *bytes, size_t size)
{
    add_pair(out, field << 3 | WIRE_BYTES, size);
    buffer_append(out, bytes, size);
}

void protobuf_text(struct buffer *out, uint32_t field, const char *text)
{
    protobuf_bytes(out, field, text, strlen(text));
}

/* One byte is kept for the length, which is enough for most. */
size_t protobuf_begin(struct buffer *out, uint32_t field)
{
    add_pair(out, field << 3 | WIRE_BYTES, 0);
    return out->length;
}

void protobuf_end(struct buffer *out, size_t start)
{
    uint8_t bytes[MAX_NUMBER_BYTES];
    size_t length = out->length - start;
    size_t size = encode(bytes, length);
    if (size > 1) {
        buffer_extend(out, size - 1);
        memmove(out->bytes + start + size - 1, out->bytes + start, length);
    }
    memcpy(out->bytes + start - 1, bytes, size);
}
