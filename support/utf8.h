/* Telling UTF-8 from other bytes, and getting it from a text file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "support/buffer.h"

/* The length of the well-formed sequence at `text`, or 0. */
size_t utf8_length(const uint8_t *text, size_t available);
/* The character of a sequence that has two bytes or more. */
uint32_t utf8_code(const uint8_t *text, size_t length);
/* Appends a file's content without its byte-order mark, and converts it if that says UTF-16. False if such a
 * file is malformed. */
bool utf8_from_file(const char *bytes, size_t size, struct buffer *text);
