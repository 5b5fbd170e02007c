/* libFuzzer's entry to the reader of tscript's own traces. Whatever that reads whole, libbabeltrace2 must
 * read and print in just the same way.
 *
 * An input is the files below. */
#include <inttypes.h>
#include <sanitizer/lsan_interface.h>
#include <string.h>

#include "arch/arch.h"
#include "support/buffer.h"
#include "testsuite/fuzz/files.h"
#include "trace/ctf/reader.h"
#include "trace/ctf/view.h"
#include "trace/direct/reader.h"
#include "trace/direct/view.h"

static const char *const FILES[] = {"a/channel0_0", "a/channel0_1", "a/channel0_2",
                                    "a/metadata",   "b/channel0_0", "b/metadata"};

/* All that a source gives, written down. */
struct transcript {
    struct sink sink;
    struct buffer text;
};

static bool note_event(struct sink *sink, const struct event *event)
{
    struct buffer *text = &((struct transcript *)sink)->text;
    const struct event_type *type = event->type;
    buffer_printf(text, "\n%zu %" PRId64 " %" PRIu32, type->number, event->time, event->cpu);
    for (size_t i = 0; i < event_type_value_count(type); i++) {
        bool is_array = i >= type->fields.count;
        buffer_printf(text, " %" PRId64, event->values[i].number);
        if (is_array || field_has_bytes(&type->fields.items[i]))
            buffer_append(text, event->values[i].text, (size_t)event->values[i].number + !is_array);
    }
    return true;
}

static void note_loss(struct sink *sink, uint64_t count)
{
    buffer_printf(&((struct transcript *)sink)->text, "\nlost %" PRIu64, count);
}

static void note_field(struct buffer *text, const struct field *field)
{
    buffer_printf(text, " %s %d %d %d", field->name, field->kind, field->size, field->is_hex);
}

/* Closes the source. False if it fails. */
static bool transcribe(struct event_source *source, struct buffer *text)
{
    struct transcript transcript = {{note_event, note_loss, NULL}, {0}};
    struct problem problem = {0};
    bool is_whole = source->play(source, &transcript.sink, &problem);
    REQUIRE(is_whole || *problem.text);
    *text = transcript.text;
    buffer_printf(text, "\n%s %s %s %" PRId64 " %" PRId64 " %" PRId64 " %d", source->host, source->release,
                  source->machine ? source->machine->name : "", source->start, source->clock_offset,
                  source->target, source->is_target_only);
    vector_each(item, &source->types) {
        const struct event_type *type = *item;
        buffer_printf(text, "\n%s %" PRIu64 " %d %zu", type->name, type->id, type->domain,
                      type->context_count);
        vector_each(field, &type->fields)
            note_field(text, field);
        vector_each(array, &type->arrays) {
            note_field(text, &array->element);
            buffer_printf(text, " %zu %zu %d", array->place, array->flat_count, array->is_context);
        }
    }
    events_close(source);
    return is_whole;
}

/* Those of losses differ a little between the library's versions. */
static void leave_out_warnings(struct buffer *text)
{
    for (char *line; (line = strstr(text->bytes, "WARNING: Tracer")) && strchr(line, '\n');) {
        const char *rest = strchr(line, '\n') + 1;
        text->length -= (size_t)(rest - line);
        memmove(line, rest, strlen(rest) + 1);
    }
}

/* Both standard streams go to `text`. Without an index, the library prints. */
static bool view(const struct trace_index *index, struct buffer *text)
{
    FILE *real_output = stdout;
    FILE *real_errors = stderr;
    struct problem problem;
    FILE *stream = open_memstream(&text->bytes, &text->length);
    REQUIRE(stream);
    stdout = stderr = stream;
    bool is_whole =
        index ? direct_view(index, fuzz_folder(), NULL, &problem) : ctf_view(fuzz_folder(), 0, &problem);
    stdout = real_output;
    stderr = real_errors;
    fclose(stream);
    leave_out_warnings(text);
    return is_whole;
}

static void require_same(struct buffer *ours, struct buffer *theirs)
{
    bool is_same = ours->length == theirs->length && memcmp(ours->bytes, theirs->bytes, ours->length) == 0;
    if (!is_same)
        fprintf(stderr, "tscript:\n%s\nlibbabeltrace2:\n%s\n", ours->bytes, theirs->bytes);
    REQUIRE(is_same);
    buffer_free(ours);
    buffer_free(theirs);
}

/* The library may abort at damage, so it gets only what is whole. */
static void compare(struct arena *arena, struct event_source *source)
{
    struct trace_index index;
    struct buffer events;
    struct buffer lines = {0};
    struct buffer theirs = {0};
    bool is_whole = transcribe(source, &events);
    REQUIRE(index_build(arena, fuzz_folder(), &index) && view(&index, &lines) == is_whole);
    if (is_whole) {
        __lsan_disable(); /* the library leaks */
        struct event_source *reference = ctf_open(fuzz_folder(), &(struct problem){0});
        REQUIRE(reference && transcribe(reference, &theirs));
        require_same(&events, &theirs);
        REQUIRE(view(NULL, &theirs));
        require_same(&lines, &theirs);
        __lsan_enable();
    }
    buffer_free(&events);
    buffer_free(&lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct fuzz_input input = {data, size};
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        fuzz_take_file(&arena, &input, FILES[i]);
    struct event_source *source = direct_open(fuzz_folder(), NULL);
    if (source)
        compare(&arena, source);
    fuzz_empty_folder();
    arena_free(&arena);
    return 0;
}
