/* Lines are put together by hand, as printf() would take most of the time. */
#include "trace/direct/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "support/printable.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "trace/direct/merge.h"

enum {
    OUTPUT_BYTES = 64 << 10,
    NUMBER_BYTES = 32, /* more than any number takes */
    CLOCK_BYTES = sizeof "00:00:00",
    FRACTION_DIGITS = 9,
};

struct piece {
    const char *text;
    size_t length;
};

/* The text of a line around its values. */
struct line_form {
    struct piece before_cpu;
    struct piece *before; /* each member, and then the line's end */
};

struct printer {
    struct arena arena;
    struct line_form **forms; /* by trace, and then by the event's number */
    int64_t previous;         /* the time of the last event, or 0 */
    uint64_t events;
    int64_t second; /* that `clock` shows */
    char clock[CLOCK_BYTES];
    size_t used;
    char output[OUTPUT_BYTES];
};

/* ---- Output ---- */

static void flush(struct printer *printer)
{
    fwrite(printer->output, 1, printer->used, stdout);
    printer->used = 0;
}

static inline char *extend(struct printer *printer, size_t size)
{
    if (size > OUTPUT_BYTES - printer->used)
        flush(printer);
    printer->used += size;
    return printer->output + printer->used - size;
}

static inline void put(struct printer *printer, const char *bytes, size_t size)
{
    for (; size > OUTPUT_BYTES; bytes += OUTPUT_BYTES, size -= OUTPUT_BYTES)
        memcpy(extend(printer, OUTPUT_BYTES), bytes, OUTPUT_BYTES);
    memcpy(extend(printer, size), bytes, size);
}

static inline void put_text(struct printer *printer, const char *text)
{
    put(printer, text, strlen(text));
}

static inline void put_digits(struct printer *printer, uint64_t number, unsigned base, size_t fewest)
{
    char digits[NUMBER_BYTES];
    char *first = digits + sizeof digits;
    for (size_t count = 0; number || count < fewest; count++, number /= base)
        *--first = "0123456789ABCDEF"[number % base];
    put(printer, first, (size_t)(digits + sizeof digits - first));
}

/* ---- Values ---- */

static void put_number(struct printer *printer, const struct field *field, int64_t number)
{
    if (field->kind == FIELD_FLOAT) {
        char text[NUMBER_BYTES];
        snprintf(text, sizeof text, "%g", field_float((struct field_value){.number = number}));
        put_text(printer, text);
    } else if (field->is_hex) {
        put_text(printer, "0x");
        put_digits(printer, (uint64_t)number & UINT64_MAX >> (64 - 8 * field->size), 16, 1);
    } else if (field->kind == FIELD_SIGNED && number < 0) {
        put_text(printer, "-");
        put_digits(printer, -(uint64_t)number, 10, 1);
    } else {
        put_digits(printer, (uint64_t)number, 10, 1);
    }
}

static void put_string(struct printer *printer, const char *text, size_t length)
{
    static const char ESCAPES[UINT8_MAX + 1] = {
        ['\\'] = '\\',  ['\''] = '\'', ['"'] = '"',  ['?'] = '?',  ['\a'] = 'a', ['\b'] = 'b',
        ['\033'] = 'e', ['\f'] = 'f',  ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\v'] = 'v'};
    put_text(printer, "\"");
    size_t done = 0;
    for (size_t at = 0; at < length;) {
        uint8_t byte = (uint8_t)text[at];
        size_t size = byte >= ' ' && byte <= '~' ? 1 : printable_length(text + at, length - at);
        if (size && !ESCAPES[byte]) {
            at += size;
            continue;
        }
        char escape[sizeof "\\xff"] = {'\\', ESCAPES[byte]};
        if (!ESCAPES[byte])
            snprintf(escape, sizeof escape, "\\x%02x", byte);
        put(printer, text + done, at - done);
        put_text(printer, escape);
        done = ++at;
    }
    put(printer, text + done, length - done);
    put_text(printer, "\"");
}

static void put_sequence(struct printer *printer, const struct field *element, struct field_value value)
{
    put_text(printer, "[");
    for (int64_t i = 0; i < value.number; i++) {
        put_text(printer, i ? ", [" : " [");
        put_digits(printer, (uint64_t)i, 10, 1);
        put_text(printer, "] = ");
        put_number(printer, element, merged_number(element, value.text + i * element->size));
    }
    put_text(printer, " ]");
}

/* ---- Lines ---- */

static struct piece finish_piece(struct arena *arena, struct buffer *text)
{
    size_t length = text->length;
    return (struct piece){buffer_finish(text, arena), length};
}

static struct line_form make_form(struct arena *arena, const struct schema *schema,
                                  const struct declared_event *event)
{
    size_t count = event->members.count;
    struct line_form form = {.before = arena_array(arena, struct piece, count + 1)};
    struct buffer text = {0};
    buffer_printf(&text, ") %s %s: { cpu_id = ", printable_lines(arena, schema->host),
                  printable_lines(arena, event->name));
    form.before_cpu = finish_piece(arena, &text);
    for (size_t i = 0; i <= count; i++) {
        if (i == 0 || i == schema->context_count)
            buffer_add_text(&text, " }, {");
        else if (i < count)
            buffer_add_text(&text, ",");
        if (i < count)
            buffer_printf(&text, " %s = ", event->members.items[i].field.name);
        else
            buffer_add_text(&text, " }\n");
        form.before[i] = finish_piece(arena, &text);
    }
    return form;
}

/* The local time of day, in whole seconds. */
static const char *clock_of(struct printer *printer, int64_t time)
{
    time_t second = time / SECOND;
    if (second != printer->second) {
        struct tm parts = {0};
        localtime_r(&second, &parts);
        strftime(printer->clock, sizeof printer->clock, "%H:%M:%S", &parts);
        printer->second = second;
    }
    return printer->clock;
}

static void put_times(struct printer *printer, int64_t time)
{
    put_text(printer, "[");
    put(printer, clock_of(printer, time), CLOCK_BYTES - 1);
    put_text(printer, ".");
    put_digits(printer, (uint64_t)(time % SECOND), 10, FRACTION_DIGITS);
    put_text(printer, "] (+");
    if (printer->previous) {
        put_digits(printer, (uint64_t)((time - printer->previous) / SECOND), 10, 1);
        put_text(printer, ".");
        put_digits(printer, (uint64_t)((time - printer->previous) % SECOND), 10, FRACTION_DIGITS);
    } else {
        put_text(printer, "?.?????????");
    }
    printer->previous = time;
}

static void put_event(struct printer *printer, const struct merged_item *item)
{
    const struct line_form *form = &printer->forms[item->stream->trace][item->event->number];
    const member_list *members = &item->event->members;
    printer->events++;
    put_times(printer, item->time);
    put(printer, form->before_cpu.text, form->before_cpu.length);
    put_digits(printer, item->packet->head.cpu_id, 10, 1);
    for (size_t i = 0; i < members->count; i++) {
        const struct member *member = &members->items[i];
        put(printer, form->before[i].text, form->before[i].length);
        if (member->form == MEMBER_NUMBER)
            put_number(printer, &member->field, item->values[i].number);
        else if (member->form == MEMBER_SEQUENCE)
            put_sequence(printer, &member->field, item->values[i]);
        else
            put_string(printer, item->values[i].text, (size_t)item->values[i].number);
    }
    put(printer, form->before[members->count].text, form->before[members->count].length);
}

static void warn_of_loss(struct printer *printer, const struct merged_item *item)
{
    const struct schema *schema = item->stream->schema;
    const struct indexed_packet *first = item->stream->packets.items;
    uint64_t count = merged_loss(item);
    int64_t end = (int64_t)item->packet->head.timestamp_end + schema->clock_offset;
    struct arena arena = {0};
    struct buffer text = {0};
    const char *path = file_real_path(&arena, first->path);
    if (count)
        buffer_printf(&text, "discarded %" PRIu64 " event%s", count, count == 1 ? "" : "s");
    else
        buffer_add_text(&text, "may have discarded events");
    buffer_printf(&text, " between [%s.%09" PRId64 "]", clock_of(printer, item->time), item->time % SECOND);
    buffer_printf(&text, " and [%s.%09" PRId64 "]", clock_of(printer, end), end % SECOND);
    buffer_printf(&text, " in trace \"%s\" (UUID: %s) within stream \"%s\"", schema->host, schema->uuid_text,
                  path ? path : first->path);
    flush(printer);
    fprintf(stderr, "WARNING: Tracer %s (stream class ID: 0, stream ID: %" PRIu64 ").\n",
            printable_lines(&arena, text.bytes), first->head.stream_instance_id);
    buffer_free(&text);
    arena_free(&arena);
}

bool direct_view(const struct trace_index *index, const char *folder, trace_viewer *library,
                 struct problem *problem)
{
    struct printer printer = {.second = -1};
    struct arena *arena = &printer.arena;
    printer.forms = arena_array(arena, struct line_form *, index->schemas.count);
    for (size_t i = 0; i < index->schemas.count; i++) {
        const struct schema *schema = index->schemas.items[i];
        printer.forms[i] = arena_array(arena, struct line_form, schema->events.count);
        vector_each(event, &schema->events)
            printer.forms[i][(*event)->number] = make_form(arena, schema, *event);
    }
    struct merge merge;
    merge_begin(arena, index, &merge);
    while (!ferror_unlocked(stdout) && merge_next(&merge))
        (merge.item.event ? put_event : warn_of_loss)(&printer, &merge.item);
    flush(&printer);
    merge_end(&merge);
    arena_free(arena);
    return merge.outcome == MERGE_DAMAGED && library ? library(folder, printer.events, problem)
                                                     : merge_was_whole(&merge, folder, problem);
}
