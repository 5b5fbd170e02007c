/* libFuzzer's entry to what turns a target's text, and words that it may have written over, into series. */
#include <string.h>

#include "runtime/control/metrics/exposition.h"
#include "support/utf8.h"
#include "testsuite/fuzz/fuzz.h"

/* As Prometheus reads a label. */
static void unquote(const struct buffer *label, struct buffer *value)
{
    for (size_t at = 0; at < label->length;) {
        const char *next = label->bytes + at;
        size_t size = utf8_length((const uint8_t *)next, label->length - at);
        REQUIRE(size && *next != '"' && ((uint8_t)*next >= ' ' || *next == '\t'));
        if (*next == '\\') {
            REQUIRE(next[1] && strchr("\\\"n", next[1]));
            buffer_append(value, next[1] == 'n' ? "\n" : next + 1, 1);
            size = 2;
        } else {
            buffer_append(value, next, size);
        }
        at += size;
    }
}

/* The text can be had back, so no two texts make one series. */
static void check_label(const uint8_t *data, size_t size)
{
    struct buffer label = {0};
    struct buffer value = {0};
    exposition_add_label(&label, (const char *)data, size);
    unquote(&label, &value);
    size_t count = 0;
    for (size_t at = 0; at < value.length; count++) {
        const char *next = value.bytes + at;
        bool is_spelled = strncmp(next, "\\x", 2) == 0 && strspn(next + 2, "0123456789abcdef") >= 2;
        long byte = is_spelled ? strtol((char[]){next[2], next[3], '\0'}, NULL, 16) : (uint8_t)*next;
        REQUIRE(count < size && data[count] == byte);
        at += is_spelled ? 4 : 1;
    }
    REQUIRE(count == size);
    buffer_free(&label);
    buffer_free(&value);
}

static void check_element(const uint8_t *data, size_t size)
{
    const char *labels[] = {"a", "b", "c"};
    struct bundle_metric metric = {.name = "name",
                                   .kind = data[0] % METRIC_KINDS,
                                   .is_float = data[1] & 1,
                                   .labels = {labels, data[2] % (COUNT_OF(labels) + 1), 0},
                                   .string_labels = data[3],
                                   .float_labels = data[4]};
    uint64_t *words = arena_copy(NULL, data, size);
    struct buffer out = {0};
    exposition_add_element(&out, &metric, &(struct values){words + 1, words + size / sizeof *words});
    uint64_t lines = 0;
    for (const char *line = out.bytes; *line; line = strchr(line, '\n') + 1, lines++)
        REQUIRE(strncmp(line, "name", strlen("name")) == 0);
    REQUIRE(lines == exposition_series_per_element(&metric));
    buffer_free(&out);
    free(words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_label(data, size);
    if (size >= sizeof(uint64_t))
        check_element(data, size);
    return 0;
}
