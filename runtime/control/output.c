#include "runtime/control/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/control/report.h"
#include "runtime/core/format.h"
#include "support/file.h"

enum {
    FLUSH_BYTES = 1 << 16,
    REMEMBERED_WARNINGS = 256
};

/* Reading past the end gives zeros and empty strings. */
struct values {
    const uint64_t *next, *end;
};

static const uint64_t *take_words(struct values *values, uint64_t count)
{
    if (count > (uint64_t)(values->end - values->next))
        return NULL;
    values->next += count;
    return values->next - count;
}

static int64_t take_long(struct values *values)
{
    const uint64_t *word = take_words(values, 1);
    return word ? (int64_t)*word : 0;
}

static const struct string *take_string(struct values *values)
{
    static const uint64_t EMPTY[2];
    const uint64_t *length = take_words(values, 1);
    return (const struct string *)(length && take_words(values, string_words(*length)) ? length : EMPTY);
}

static void apply(struct output *output, const struct directive *directive, struct values *values)
{
    uint64_t letter = directive->style & STYLE_LETTER;
    format_text(output->text, output->capacity, directive->prefix);
    int64_t width = directive->style & STYLE_WIDTH_ARGUMENT ? take_long(values) : directive->width;
    int64_t precision =
        directive->style & STYLE_PRECISION_ARGUMENT ? take_long(values) : directive->precision;
    if (letter == LETTER_HISTOGRAM) {
        const uint64_t *counts = take_words(values, (uint64_t)directive->buckets.count);
        if (counts && directive->buckets.count)
            format_histogram(output->text, output->capacity, &directive->buckets, (const int64_t *)counts);
    } else if (letter == 's') {
        format_string(output->text, output->capacity, directive->style, width, precision,
                      take_string(values));
    } else if (letter != LETTER_NONE) {
        format_long(output->text, output->capacity, directive->style, width, precision, take_long(values));
    }
}

static void reserve(struct output *output, uint64_t capacity)
{
    output->capacity = capacity;
    output->text = memory_resize(output->text, sizeof(struct string) + capacity);
}

void output_open(struct output *output, const struct bundle *bundle, const struct run_options *options)
{
    *output = (struct output){.bundle = bundle, .options = options};
    reserve(output, UINT64_C(2) * FLUSH_BYTES);
    output->text->length = 0;
}

void output_record(struct output *output, const uint64_t *words, uint64_t count)
{
    const struct record *record = (const struct record *)words;
    if (record->format < FORMAT_FIRST_OWN) {
        /* With it goes the amount of text that must be written first. */
        uint64_t head[] = {output->text->length, count};
        buffer_append(&output->messages, head, sizeof head);
        buffer_append(&output->messages, words, count * sizeof *words);
        return;
    }
    if (record->format - FORMAT_FIRST_OWN >= output->bundle->formats.count)
        return;
    for (uint64_t start = output->text->length;; output->text->length = start) {
        struct values values = {words + RECORD_HEAD_WORDS, words + count};
        vector_each(directive, &output->bundle->formats.items[record->format - FORMAT_FIRST_OWN].directives)
            apply(output, directive, &values);
        if (output->text->length <= output->capacity)
            return;
        reserve(output, output->text->length * 2);
    }
}

bool output_is_large(const struct output *output)
{
    return output->text->length + output->messages.length >= FLUSH_BYTES;
}

static char *take_text(struct values *values)
{
    const struct string *string = take_string(values);
    return arena_text(NULL, string->bytes, string->length);
}

/* As in SystemTap, a warning is shown once. */
static void show_warning(struct output *output, char *text)
{
    bool is_new = !text_list_has(&output->warnings, text);
    if (is_new && !output->options->quiet)
        report_warning("%s", text);
    if (is_new && output->warnings.count < REMEMBERED_WARNINGS)
        vector_push(NULL, &output->warnings, text);
    else
        free(text);
}

static void show_message(struct output *output, const uint64_t *words, uint64_t count)
{
    struct values values = {words + RECORD_HEAD_WORDS, words + count};
    uint32_t format = ((const struct record *)words)->format;
    if (format == FORMAT_WARNING) {
        show_warning(output, take_text(&values));
    } else if (format == FORMAT_ERROR && !output->options->hides_errors) {
        uint64_t probe = (uint64_t)take_long(&values);
        uint64_t location = (uint64_t)take_long(&values);
        char *text = take_text(&values);
        report_script_error(output->bundle, probe, location, text);
        free(text);
    }
}

static void write_text(struct output *output, uint64_t *written, uint64_t end)
{
    if (!output->error &&
        !file_write_descriptor(output->options->output, output->text->bytes + *written, end - *written))
        output->error = errno;
    *written = end;
}

void output_flush(struct output *output)
{
    uint64_t written = 0;
    for (size_t at = 0; at < output->messages.length;) {
        const uint64_t *head = (const uint64_t *)(output->messages.bytes + at);
        write_text(output, &written, head[0]);
        show_message(output, head + 2, head[1]);
        at += (2 + head[1]) * sizeof *head;
    }
    write_text(output, &written, output->text->length);
    output->text->length = output->messages.length = 0;
}

void output_close(struct output *output)
{
    vector_each(warning, &output->warnings)
        free((void *)*warning);
    free((void *)output->warnings.items);
    buffer_free(&output->messages);
    free(output->text);
}
