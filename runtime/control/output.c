#include "runtime/control/output.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/control/json.h"
#include "runtime/core/floats/float.h"
#include "runtime/core/format.h"
#include "support/printable.h"
#include "support/progress.h"
#include "support/report.h"
#include "support/system/interrupt.h"

enum {
    FLUSH_BYTES = 1 << 16,
    REMEMBERED_WARNINGS = 256
};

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
    } else if (directive_takes_float(directive)) {
        format_float(output->text, output->capacity, directive->style, width, precision,
                     (uint64_t)take_long(values));
    } else if (letter != LETTER_NONE) {
        format_long(output->text, output->capacity, directive->style, width, precision, take_long(values));
    }
}

static void reserve(struct output *output, uint64_t capacity)
{
    output->capacity = capacity;
    output->text = memory_resize(output->text, sizeof(struct string) + capacity);
}

static void add_text(struct output *output, const struct directive *directive, struct values *values)
{
    uint64_t start = output->text->length;
    struct values before = *values;
    apply(output, directive, values);
    if (output->text->length <= output->capacity)
        return;
    reserve(output, output->text->length * 2);
    output->text->length = start;
    apply(output, directive, &before);
}

/* Only a script's own printf passes a target's text on as it is. */
static void add_global(struct output *output, const struct bundle_format *format, struct values *values)
{
    vector_each(directive, &format->directives) {
        uint64_t start = output->text->length + strlen(directive->prefix);
        add_text(output, directive, values);
        if ((directive->style & STYLE_LETTER) != 's')
            continue;
        struct buffer shown = {0};
        printable_add(&shown, output->text->bytes + start, output->text->length - start);
        output->text->length = start;
        add_text(output, &(struct directive){.prefix = shown.bytes}, values);
        buffer_free(&shown);
    }
}

/* Turns the whole lines of the text into objects, and with `all`, what follows the last newline too. */
static void wrap_lines(struct output *output, bool all)
{
    struct string *text = output->text;
    size_t done = 0;
    for (const char *end; (end = memchr(text->bytes + done, '\n', text->length - done));
         done = (size_t)(end + 1 - text->bytes))
        json_line(&output->json, text->bytes + done, (size_t)(end - text->bytes) - done);
    if (all && done < text->length)
        json_line(&output->json, text->bytes + done, text->length - done);
    text->length = all ? 0 : text->length - done;
    memmove(text->bytes, text->bytes + done, text->length);
}

static void add_json(struct output *output, const struct bundle_format *format, struct values *values)
{
    if (*format->global) {
        wrap_lines(output, true);
        json_global(&output->json, format, values);
        return;
    }
    uint64_t start = output->text->length;
    vector_each(directive, &format->directives) {
        bool is_histogram = (directive->style & STYLE_LETTER) == LETTER_HISTOGRAM;
        add_text(output, is_histogram ? &(struct directive){.prefix = directive->prefix} : directive, values);
        const uint64_t *counts = is_histogram ? take_words(values, (uint64_t)directive->buckets.count) : NULL;
        if (counts) {
            wrap_lines(output, true);
            json_histogram(&output->json, &directive->buckets, (const int64_t *)counts);
            start = 0;
        }
    }
    if (memchr(output->text->bytes + start, '\n', output->text->length - start))
        wrap_lines(output, false);
}

/* What is ready to be written. With JSON, the text holds only a line that has not ended yet. */
static struct bundle_bytes ready(const struct output *output)
{
    if (output->options->writes_json)
        return (struct bundle_bytes){output->json.bytes ? output->json.bytes : "", output->json.length};
    return (struct bundle_bytes){output->text->bytes, output->text->length};
}

void output_open(struct output *output, const struct bundle *bundle, const struct run_options *options)
{
    *output = (struct output){.bundle = bundle, .options = options};
    reserve(output, UINT64_C(2) * FLUSH_BYTES);
    output->text->length = 0;
    rotation_start(&output->file, options->output, options->output_path,
                   (struct rotation_limits){options->file_bytes, options->file_count});
}

/* Not inlined, so that a record for a tap need not wait for this function's frame. */
__attribute__((noinline)) static bool add_record(struct output *output, const uint64_t *words, uint64_t count)
{
    const struct record *record = (const struct record *)words;
    if (record->format < FORMAT_FIRST_OWN) {
        /* With it goes the amount of text that must be written first. */
        uint64_t head[] = {ready(output).size, count};
        buffer_append(&output->messages, head, sizeof head);
        buffer_append(&output->messages, words, count * sizeof *words);
    } else if (record->format - FORMAT_FIRST_OWN < output->bundle->formats.count) {
        const struct bundle_format *format =
            &output->bundle->formats.items[record->format - FORMAT_FIRST_OWN];
        struct values values = {words + RECORD_HEAD_WORDS, words + count};
        if (output->options->writes_json)
            add_json(output, format, &values);
        else if (*format->global)
            add_global(output, format, &values);
        else
            vector_each(directive, &format->directives)
                add_text(output, directive, &values);
    }
    return ready(output).size + output->messages.length >= FLUSH_BYTES;
}

bool output_record(struct output *output, const uint64_t *words, uint64_t count)
{
    uint32_t format = ((const struct record *)words)->format;
    struct tap *tap = output->options->tap;
    if (tap && format >= FORMAT_FIRST_OWN && format - FORMAT_FIRST_OWN < output->bundle->formats.count &&
        tap->record(tap, format - FORMAT_FIRST_OWN, words + RECORD_HEAD_WORDS, count - RECORD_HEAD_WORDS))
        return false;
    return add_record(output, words, count);
}

bool output_is_empty(const struct output *output)
{
    return !ready(output).size && !output->messages.length && !rotation_is_due(&output->file);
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

/* Commands run in the background, and those that have ended are collected meanwhile. */
static void start_command(struct output *output, char *text)
{
    for (size_t i = output->commands.count; i-- > 0;)
        if (waitpid(output->commands.items[i], NULL, WNOHANG) != 0)
            output->commands.items[i] = output->commands.items[--output->commands.count];
    sigset_t ignored_here;
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    sigaddset(&ignored_here, SIGXFSZ);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored_here);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t child;
    int error =
        posix_spawn(&child, "/bin/sh", NULL, &attributes, (char *[]){"sh", "-c", text, NULL}, environ);
    if (error)
        report_warning("cannot run '%s': %s", text, strerror(error));
    else
        vector_push(NULL, &output->commands, child);
    posix_spawnattr_destroy(&attributes);
    free(text);
}

/* `values` are those of an error. */
static bool shows_error(struct output *output, struct values values)
{
    const struct bundle *bundle = output->bundle;
    const char *file = output->options->added_file;
    uint64_t probe = (uint64_t)take_long(&values);
    if (!file || output->has_shown_error || probe >= bundle->probes.count)
        return !output->options->hides_errors;
    const char *place = bundle->locations.items[bundle->probes.items[probe].location];
    return output->has_shown_error = strncmp(place, file, strlen(file)) == 0;
}

static void show_message(struct output *output, const uint64_t *words, uint64_t count)
{
    struct values values = {words + RECORD_HEAD_WORDS, words + count};
    uint32_t format = ((const struct record *)words)->format;
    if (format == FORMAT_WARNING) {
        show_warning(output, take_text(&values));
    } else if (format == FORMAT_COMMAND && output->bundle->needs & NEEDS_SHELL) {
        start_command(output, take_text(&values));
    } else if (format == FORMAT_SWITCH && output->bundle->needs & NEEDS_NEW_FILES) {
        rotation_switch(&output->file);
    } else if (format == FORMAT_ERROR && shows_error(output, values)) {
        uint64_t probe = (uint64_t)take_long(&values);
        uint64_t location = (uint64_t)take_long(&values);
        char *text = take_text(&values);
        output_script_error(output->bundle, probe, location, text);
        free(text);
    }
}

enum {
    READER_PATIENCE_MILLISECONDS = 700
};

/* After Ctrl-C, a reader that takes nothing for a while is given up. So is a standard error that may lead to
 * the same one. */
static bool write_all(int descriptor, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t most = interrupt_has_come() && size - done > PIPE_BUF ? PIPE_BUF : size - done;
        struct pollfd room = {.fd = descriptor, .events = POLLOUT};
        if (interrupt_has_come() && poll(&room, 1, READER_PATIENCE_MILLISECONDS) == 0) {
            if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 0)
                freopen("/dev/null", "w", stderr);
            errno = ETIMEDOUT;
            return false;
        }
        ssize_t count = write(descriptor, (const char *)bytes + done, most);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN && !interrupt_has_come())
            poll(&room, 1, -1);
        else if (errno != EINTR && errno != EAGAIN)
            return false;
    }
    return true;
}

void output_pass_on(struct output *output, const char *bytes, size_t size)
{
    if (size)
        progress_yield_to(output->options->output);
    if (!output->error && !rotation_write(&output->file, bytes, size, write_all))
        output->error = errno;
}

static void write_text(struct output *output, uint64_t *written, uint64_t end)
{
    output_pass_on(output, ready(output).bytes + *written, end - *written);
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
    write_text(output, &written, ready(output).size);
    if (rotation_is_due(&output->file))
        rotation_serve(&output->file);
    output->json.length = output->messages.length = 0;
    if (!output->options->writes_json)
        output->text->length = 0;
}

void output_finish(struct output *output)
{
    if (output->options->writes_json)
        wrap_lines(output, true);
    output_flush(output);
    vector_each(command, &output->commands)
        TEMP_FAILURE_RETRY(waitpid(*command, NULL, 0));
}

void output_close(struct output *output)
{
    vector_each(warning, &output->warnings)
        free((void *)*warning);
    free((void *)output->warnings.items);
    buffer_free(&output->messages);
    buffer_free(&output->json);
    free(output->commands.items);
    rotation_end(&output->file);
    free(output->text);
}

void output_script_error(const struct bundle *bundle, uint64_t probe, uint64_t location, const char *message)
{
    static const struct {
        const char *start, *hint;
    } HINTS[] = {
        {"MAXACTION", "a loop ran too long for one handler; -DMAXACTION=N allows N turns"},
        {"MAXNESTING", "a function recursed too deeply; -DMAXNESTING=N allows N levels"},
        {"empty aggregate", "test @count() first"},
        {"user string copy fault",
         "wrap the read in try { } catch { }, or give a default: user_string(address, \"?\")"},
    };
    report_line("%s: error: %s, in probe %s [runtime]",
                location < bundle->locations.count ? bundle->locations.items[location] : "tscript", message,
                probe < bundle->probes.count ? bundle->probes.items[probe].point : "?");
    for (size_t i = 0; i < COUNT_OF(HINTS); i++)
        if (strncmp(message, HINTS[i].start, strlen(HINTS[i].start)) == 0)
            report_line("hint: %s", HINTS[i].hint);
}
