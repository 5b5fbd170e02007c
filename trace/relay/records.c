#include "trace/relay/records.h"

#include <string.h>

size_t record_begin(struct buffer *out, enum record_kind kind)
{
    size_t start = out->length;
    memcpy((char *)buffer_extend(out, sizeof(struct record_head)) + offsetof(struct record_head, kind), &kind,
           sizeof kind);
    return start;
}

void record_end(struct buffer *out, size_t start)
{
    size_t size = out->length - start - sizeof(struct record_head);
    memcpy(out->bytes + start + offsetof(struct record_head, size), &size, sizeof size);
}

void record_add_number(struct buffer *out, int64_t number)
{
    buffer_append(out, &number, sizeof number);
}

int64_t record_take_number(const char **next)
{
    int64_t number;
    memcpy(&number, *next, sizeof number);
    *next += sizeof number;
    return number;
}

void record_add_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

const char *record_take_text(const char **next)
{
    const char *text = *next;
    *next += strlen(text) + 1;
    return text;
}

static void add_field(struct buffer *out, const struct field *field)
{
    record_add_text(out, field->name);
    record_add_number(out, field->kind);
    record_add_number(out, field->size);
    record_add_number(out, field->is_hex);
}

static struct field take_field(const char **next, struct arena *arena)
{
    struct field field = {.name = arena_printf(arena, "%s", record_take_text(next))};
    field.kind = (enum field_kind)record_take_number(next);
    field.size = (uint8_t)record_take_number(next);
    field.is_hex = record_take_number(next);
    return field;
}

void record_add_type(struct buffer *out, const struct event_type *type)
{
    record_add_text(out, type->name);
    record_add_number(out, type->domain);
    record_add_number(out, (int64_t)type->context_count);
    record_add_number(out, (int64_t)type->fields.count);
    vector_each(field, &type->fields)
        add_field(out, field);
    record_add_number(out, (int64_t)type->arrays.count);
    vector_each(array, &type->arrays) {
        add_field(out, &array->element);
        record_add_number(out, (int64_t)array->place);
        record_add_number(out, (int64_t)array->flat_count);
        record_add_number(out, array->is_context);
    }
}

void record_take_type(const char **next, struct event_source *source)
{
    struct arena *arena = &source->arena;
    const char *name = record_take_text(next);
    struct event_type *type = events_add_type(source, name, (enum domain)record_take_number(next));
    type->context_count = (size_t)record_take_number(next);
    for (int64_t count = record_take_number(next); count > 0; count--)
        vector_push(arena, &type->fields, take_field(next, arena));
    for (int64_t count = record_take_number(next); count > 0; count--) {
        struct field_array array = {.element = take_field(next, arena)};
        array.place = (size_t)record_take_number(next);
        array.flat_count = (size_t)record_take_number(next);
        array.is_context = record_take_number(next);
        vector_push(arena, &type->arrays, array);
    }
}

static bool has_bytes(const struct event_type *type, size_t place)
{
    return place >= type->fields.count || field_has_bytes(&type->fields.items[place]);
}

void record_add_event(struct buffer *out, const struct event *event)
{
    record_add_number(out, event->time);
    record_add_number(out, (int64_t)event->type->number);
    record_add_number(out, event->cpu);
    for (size_t i = 0; i < event_type_value_count(event->type); i++) {
        size_t length = (size_t)event->values[i].number;
        record_add_number(out, event->values[i].number);
        if (has_bytes(event->type, i))
            memcpy(buffer_extend(out, length + 1), event->values[i].text, length);
    }
}

struct event record_take_event(const char **next, const struct event_source *source,
                               struct field_value *values)
{
    struct event event = {.time = record_take_number(next), .values = values};
    event.type = source->types.items[record_take_number(next)];
    event.cpu = (uint32_t)record_take_number(next);
    for (size_t i = 0; i < event_type_value_count(event.type); i++) {
        values[i] = (struct field_value){record_take_number(next), NULL};
        if (has_bytes(event.type, i)) {
            values[i].text = *next;
            *next += values[i].number + 1;
        }
    }
    return event;
}
