/* Writes fields of Protocol Buffers. */
#pragma once

#include <stdint.h>

#include "support/buffer.h"

void protobuf_number(struct buffer *out, uint32_t field, int64_t value);
void protobuf_double(struct buffer *out, uint32_t field, double value);
void protobuf_bytes(struct buffer *out, uint32_t field, const void *bytes, size_t size);
void protobuf_text(struct buffer *out, uint32_t field, const char *text);
/* What is written between these two is a nested message. The first returns what the second takes. */
size_t protobuf_begin(struct buffer *out, uint32_t field);
void protobuf_end(struct buffer *out, size_t start);
