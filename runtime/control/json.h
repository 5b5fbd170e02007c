/* --format=json: each function appends one object and a newline. docs/usage.md has their shapes. */
#pragma once

#include "abi/bundle.h"
#include "runtime/control/values.h"

/* This one appends only a string, with its quotes. */
void json_string(struct buffer *out, const char *text, size_t length);
void json_line(struct buffer *out, const char *text, size_t length);
void json_histogram(struct buffer *out, const struct buckets *buckets, const int64_t *counts);
void json_global(struct buffer *out, const struct bundle_format *format, struct values *values);
