#include "runtime/control/metrics/exposition.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/printable.h"

enum {
    NUMBER_BYTES = 32
};

void exposition_add_heading(struct buffer *out, const char *name, enum metric_kind kind, const char *help)
{
    static const char *const TYPES[METRIC_KINDS] = {[METRIC_COUNTER] = "counter",
                                                    [METRIC_GAUGE] = "gauge",
                                                    [METRIC_HISTOGRAM] = "histogram",
                                                    [METRIC_INFO] = "gauge"};
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, TYPES[kind]);
}

static bool is_hex_digit(char byte)
{
    return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'f');
}

static bool looks_spelled(const char *text, size_t length)
{
    return length >= 4 && text[0] == '\\' && text[1] == 'x' && is_hex_digit(text[2]) && is_hex_digit(text[3]);
}

/* A label must be UTF-8, so other bytes are spelled like \xff. Where the text itself has those four
 * characters, its backslash is spelled too. */
void exposition_add_label(struct buffer *out, const char *text, size_t length)
{
    size_t done = 0;
    for (size_t at = 0; at < length;) {
        char byte = text[at];
        size_t size = byte == '\t' ? 1 : printable_length(text + at, length - at);
        if (size && byte != '\\' && byte != '"') {
            at += size;
            continue;
        }
        buffer_append(out, text + done, at - done);
        if (byte == '\n')
            buffer_add_text(out, "\\n");
        else if (size && !looks_spelled(text + at, length - at))
            buffer_append(out, (char[]){'\\', byte}, 2);
        else
            buffer_printf(out, "\\\\x%02x", (uint8_t)byte);
        done = ++at;
    }
    buffer_append(out, text + done, length - done);
}

/* A scrape is mostly these, and printf() would take several times as long. */
static void add_long(struct buffer *out, int64_t value)
{
    char digits[NUMBER_BYTES];
    size_t start = sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        digits[--start] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        digits[--start] = '-';
    buffer_append(out, digits + start, sizeof digits - start);
}

static double float_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* With as few digits as give the same number back. */
static void add_float(struct buffer *out, uint64_t bits)
{
    double value = float_of(bits);
    if (!isfinite(value)) {
        buffer_add_text(out, isnan(value) ? "NaN" : value < 0 ? "-Inf" : "+Inf");
        return;
    }
    char text[NUMBER_BYTES];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    buffer_add_text(out, text);
}

/* Without the braces. */
static void add_labels(struct buffer *out, const struct bundle_metric *metric, struct values *values)
{
    for (size_t i = 0; i < metric->labels.count; i++) {
        buffer_add_text(out, i ? "," : "");
        buffer_add_text(out, metric->labels.items[i]);
        buffer_add_text(out, "=\"");
        if (metric->string_labels >> i & 1) {
            const struct string *string = take_string(values);
            exposition_add_label(out, string->bytes, string->length);
        } else if (metric->float_labels >> i & 1) {
            uint64_t bits = (uint64_t)take_long(values);
            add_float(out, bits);
            /* Keys can be different NaNs. */
            if (isnan(float_of(bits)))
                buffer_printf(out, "(%" PRIx64 ")", bits);
        } else {
            add_long(out, take_long(values));
        }
        buffer_add_text(out, "\"");
    }
}

static void add_total(struct buffer *out, const char *name, const char *suffix, const struct buffer *labels,
                      int64_t value)
{
    buffer_printf(out, labels->length ? "%s%s{%s} " : "%s%s%s ", name, suffix, labels->bytes);
    add_long(out, value);
    buffer_add_text(out, "\n");
}

/* Values are whole numbers, so the bucket from 512 to 1023 has le="1023". */
static void add_histogram(struct buffer *out, const struct bundle_metric *metric, struct values *values)
{
    struct buffer labels = {0};
    buffer_add_text(&labels, "");
    add_labels(&labels, metric, values);
    int64_t sum = take_long(values);
    uint64_t count = 0;
    for (int bucket = 0; bucket < METRIC_BUCKETS; bucket++) {
        count += (uint64_t)take_long(values);
        buffer_add_text(out, metric->name);
        buffer_add_text(out, "_bucket{");
        buffer_append(out, labels.bytes, labels.length);
        buffer_add_text(out, labels.length ? ",le=\"" : "le=\"");
        if (bucket == METRIC_BUCKETS - 1)
            buffer_add_text(out, "+Inf");
        else
            add_long(out, (INT64_C(1) << bucket >> 1) - 1);
        buffer_add_text(out, "\"} ");
        add_long(out, (int64_t)count);
        buffer_add_text(out, "\n");
    }
    add_total(out, metric->name, "_sum", &labels, sum);
    add_total(out, metric->name, "_count", &labels, (int64_t)count);
    buffer_free(&labels);
}

void exposition_add_element(struct buffer *out, const struct bundle_metric *metric, struct values *values)
{
    if (metric->kind == METRIC_HISTOGRAM) {
        add_histogram(out, metric, values);
        return;
    }
    buffer_add_text(out, metric->name);
    buffer_add_text(out, metric->labels.count ? "{" : "");
    add_labels(out, metric, values);
    buffer_add_text(out, metric->labels.count ? "} " : " ");
    if (metric->is_float)
        add_float(out, (uint64_t)take_long(values));
    else
        add_long(out, metric->kind == METRIC_INFO ? 1 : take_long(values));
    buffer_add_text(out, "\n");
}

uint64_t exposition_series_per_element(const struct bundle_metric *metric)
{
    return metric->kind == METRIC_HISTOGRAM ? METRIC_BUCKETS + 2 : 1;
}
