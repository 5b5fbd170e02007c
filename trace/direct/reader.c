#include "trace/direct/reader.h"

#include <string.h>

#include "support/buffer.h"
#include "trace/direct/merge.h"

struct layout {
    const struct event_type *type;
    bool is_plain; /* it has neither a text nor a sequence, so its values are those of its members */
};

struct reader {
    struct event_source source;
    const char *folder;
    trace_opener *library;
    struct trace_index index;
    struct merge merge;
    struct layout **layouts; /* by trace, and then by the event's number */
    bool has_event;
    uint64_t lost;
    struct field_value values[MAX_READ_VALUES];
    struct buffer copies; /* of an event's texts and sequences */
};

static struct layout make_layout(struct event_source *source, const struct schema *schema,
                                 const struct declared_event *event)
{
    struct event_type *type = events_add_type(source, event->name, schema->domain);
    struct layout layout = {type, true};
    type->id = event->id;
    vector_each(member, &event->members) {
        bool is_context = member < event->members.items + schema->context_count;
        layout.is_plain &= member->form == MEMBER_NUMBER || member->form == MEMBER_STRING;
        if (member->form == MEMBER_SEQUENCE) {
            vector_push(&source->arena, &type->arrays,
                        (struct field_array){
                            .element = member->field, .place = type->fields.count, .is_context = is_context});
        } else {
            vector_push(&source->arena, &type->fields, member->field);
            type->context_count += is_context;
        }
    }
    return layout;
}

static struct layout *add_trace(struct event_source *source, const struct schema *schema)
{
    source->target = schema->target ? schema->target : source->target;
    source->is_target_only |= schema->is_target_only;
    source->host = *source->host ? source->host : schema->host;
    source->release = *source->release ? source->release : schema->release;
    source->machine = source->machine ? source->machine : schema->machine;
    struct layout *layouts = arena_array(&source->arena, struct layout, schema->events.count);
    vector_each(event, &schema->events)
        layouts[(*event)->number] = make_layout(source, schema, *event);
    return layouts;
}

/* With a text's NUL, in whole words. */
static size_t copied_size(const struct member *member, struct field_value value)
{
    if (member->form == MEMBER_TEXT)
        return ROUND_UP((size_t)value.number + 1, sizeof(int64_t));
    return member->form == MEMBER_SEQUENCE ? (size_t)value.number * sizeof(int64_t) : 0;
}

/* Ends each text with a NUL, widens the elements of sequences, and puts those after the fields. */
static const struct field_value *arrange_values(struct reader *reader, const struct event_type *type)
{
    const struct merged_item *item = &reader->merge.item;
    const member_list *members = &item->event->members;
    size_t size = 0;
    for (size_t i = 0; i < members->count; i++)
        size += copied_size(&members->items[i], item->values[i]);
    reader->copies.length = 0;
    char *copy = buffer_extend(&reader->copies, size);
    struct field_value *field = reader->values;
    struct field_value *array = reader->values + type->fields.count;
    for (size_t i = 0; i < members->count; i++) {
        const struct member *member = &members->items[i];
        struct field_value value = item->values[i];
        if (member->form == MEMBER_SEQUENCE) {
            for (int64_t j = 0; j < value.number; j++)
                ((int64_t *)copy)[j] = merged_number(&member->field, value.text + j * member->field.size);
            *array++ = (struct field_value){(int64_t)copied_size(member, value), copy};
        } else if (member->form == MEMBER_TEXT) {
            *field++ = (struct field_value){value.number, memcpy(copy, value.text, (size_t)value.number)};
        } else {
            *field++ = value;
        }
        copy += copied_size(member, value);
    }
    return reader->values;
}

static void find_event(struct reader *reader)
{
    while ((reader->has_event = merge_next(&reader->merge)) && !reader->merge.item.event)
        reader->lost += merged_loss(&reader->merge.item);
}

static void pass_loss(struct reader *reader, struct sink *sink)
{
    if (reader->lost && sink->loss)
        sink->loss(sink, reader->lost);
    reader->lost = 0;
}

/* Passes on the library's events, under this source's types, from the first that has not been played. */
struct continuation {
    struct sink sink;
    struct sink *next;
    const struct event_source *source;
    uint64_t played;
};

static bool continue_event(struct sink *sink, const struct event *event)
{
    struct continuation *continuation = (struct continuation *)sink;
    if (continuation->played) {
        continuation->played--;
        return true;
    }
    struct event own = *event;
    own.type = continuation->source->types.items[event->type->number];
    return continuation->next->event(continuation->next, &own);
}

static void continue_loss(struct sink *sink, uint64_t count)
{
    const struct continuation *continuation = (struct continuation *)sink;
    if (!continuation->played && continuation->next->loss)
        continuation->next->loss(continuation->next, count);
}

/* Types are only ever added, so as many types are the same types. */
static bool hand_over(struct reader *reader, struct sink *sink, uint64_t played, struct problem *problem)
{
    struct continuation continuation = {{continue_event, continue_loss, NULL}, sink, &reader->source, played};
    struct event_source *other = reader->library(reader->folder, problem);
    if (!other)
        return false;
    bool ok = other->types.count == reader->source.types.count
                  ? other->play(other, &continuation.sink, problem)
                  : merge_was_whole(&reader->merge, reader->folder, problem);
    events_close(other);
    return ok;
}

static bool play(struct event_source *source, struct sink *sink, struct problem *problem)
{
    struct reader *reader = (struct reader *)source;
    const struct merged_item *item = &reader->merge.item;
    uint64_t played = 0;
    for (; reader->has_event; find_event(reader), played++) {
        const struct layout *layout = &reader->layouts[item->stream->trace][item->event->number];
        struct event event = {layout->type, item->time, item->packet->head.cpu_id % MAX_CPUS,
                              layout->is_plain ? item->values : arrange_values(reader, layout->type)};
        pass_loss(reader, sink);
        if (!sink->event(sink, &event))
            return true;
    }
    if (reader->merge.outcome == MERGE_DAMAGED && reader->library)
        return hand_over(reader, sink, played, problem);
    if (!merge_was_whole(&reader->merge, reader->folder, problem))
        return false;
    pass_loss(reader, sink);
    return true;
}

static void release(struct event_source *source)
{
    struct reader *reader = (struct reader *)source;
    merge_end(&reader->merge);
    buffer_free(&reader->copies);
}

static bool begin(struct reader *reader)
{
    struct event_source *source = &reader->source;
    if (!index_build(&source->arena, reader->folder, &reader->index))
        return false;
    reader->layouts = arena_array(&source->arena, struct layout *, reader->index.schemas.count);
    for (size_t i = 0; i < reader->index.schemas.count; i++)
        reader->layouts[i] = add_trace(source, reader->index.schemas.items[i]);
    merge_begin(&source->arena, &reader->index, &reader->merge);
    find_event(reader);
    if (reader->has_event) {
        source->start = reader->merge.item.time;
        source->clock_offset = reader->merge.item.stream->schema->clock_offset;
    }
    return reader->merge.outcome == MERGE_WHOLE;
}

struct event_source *direct_open(const char *folder, trace_opener *library)
{
    struct reader *reader = (struct reader *)events_create(sizeof *reader);
    reader->source.play = play;
    reader->source.release_resources = release;
    reader->folder = folder;
    reader->library = library;
    if (begin(reader))
        return &reader->source;
    events_close(&reader->source);
    return NULL;
}
