#include "runtime/control/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/core/floats/float.h"
#include "support/memory.h"
#include "support/printable.h"
#include "support/utf8.h"

void json_string(struct buffer *out, const char *text, size_t length)
{
    buffer_add_text(out, "\"");
    for (size_t i = 0; i < length;) {
        const uint8_t *byte = (const uint8_t *)text + i;
        size_t size = utf8_length(byte, length - i);
        if (!size)
            buffer_add_text(out, "\\ufffd");
        else if (!printable_length(text + i, size))
            buffer_printf(out, "\\u%04x", size > 1 ? utf8_code(byte, size) : *byte);
        else if (*byte == '"' || *byte == '\\')
            buffer_printf(out, "\\%c", *byte);
        else
            buffer_append(out, byte, size);
        i += size ? size : 1;
    }
    buffer_add_text(out, "\"");
}

void json_line(struct buffer *out, const char *text, size_t length)
{
    buffer_add_text(out, "{\"type\":\"line\",\"text\":");
    json_string(out, text, length);
    buffer_add_text(out, "}\n");
}

/* The smallest value that falls in a bucket, or one past the largest of the last. */
static uint64_t lower_bound(const struct buckets *buckets, int64_t bucket)
{
    if (bucket == 0 || bucket == buckets->count)
        return (uint64_t)INT64_MIN;
    if (buckets->step)
        return (uint64_t)buckets->low + (uint64_t)(bucket - 1) * (uint64_t)buckets->step;
    int64_t distance = bucket - LOG_BUCKETS / 2;
    return distance > 0 ? UINT64_C(1) << ((distance - 1) & 63) : 1 - (UINT64_C(1) << (-distance & 63));
}

void json_histogram(struct buffer *out, const struct buckets *buckets, const int64_t *counts)
{
    const char *separator = "";
    buffer_add_text(out, "{\"type\":\"histogram\",\"buckets\":[");
    for (int64_t i = 0; i < buckets->count; i++) {
        if (!counts[i])
            continue;
        buffer_printf(out, "%s{\"low\":%" PRId64 ",\"high\":%" PRId64 ",\"count\":%" PRId64 "}", separator,
                      (int64_t)lower_bound(buckets, i), (int64_t)(lower_bound(buckets, i + 1) - 1),
                      counts[i]);
        separator = ",";
    }
    buffer_add_text(out, "]}\n");
}

/* JSON has no number for an infinity or a NaN, so those are strings. */
static void put_float(struct buffer *out, uint64_t value)
{
    struct string *text = memory_resize(NULL, sizeof *text + LONGEST_FLOAT);
    const char *quote = float_size(value) < FLOAT_INFINITY ? "" : "\"";
    text->length = 0;
    format_float(text, LONGEST_FLOAT, LETTER_FLOAT, 0, NO_PRECISION, value);
    buffer_printf(out, "%s%.*s%s", quote, (int)text->length, text->bytes, quote);
    free(text);
}

static void put_value(struct buffer *out, const struct directive *directive, struct values *values)
{
    if (directive_takes_float(directive)) {
        put_float(out, (uint64_t)take_long(values));
        return;
    }
    if ((directive->style & STYLE_LETTER) != 's') {
        buffer_printf(out, "%" PRId64, take_long(values));
        return;
    }
    const struct string *string = take_string(values);
    json_string(out, string->bytes, string->length);
}

/* The keys come first. The text before each field of an aggregate names it, as in " @count=". */
void json_global(struct buffer *out, const struct bundle_format *format, struct values *values)
{
    buffer_add_text(out, "{\"type\":\"global\",\"name\":");
    json_string(out, format->global, strlen(format->global));
    buffer_add_text(out, ",\"keys\":[");
    bool is_aggregate = false;
    for (size_t i = 0; i + 1 < format->directives.count; i++) {
        const struct directive *directive = &format->directives.items[i];
        const char *field = strchr(directive->prefix, '@');
        buffer_add_text(out, i == format->key_count ? "],\"value\":" : (i ? "," : ""));
        if (field)
            buffer_printf(out, "%s\"%.*s\":", is_aggregate ? "" : "{", (int)strcspn(field + 1, "="),
                          field + 1);
        is_aggregate = field;
        put_value(out, directive, values);
    }
    buffer_add_text(out, is_aggregate ? "}}\n" : "}\n");
}
