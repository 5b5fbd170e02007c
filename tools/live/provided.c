#include "tools/live/provided.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/programs/lttng/event.h"
#include "trace/ctf/metadata.h"

struct provided_type {
    struct provided_event event;
    uint64_t fixed_size;           /* of a payload that has only one; otherwise UINT64_MAX */
    const struct event_type *type; /* once an event has come */
};

void provided_take_notice(struct provided_types *types, struct recording_script *script, const char *bytes,
                          size_t size)
{
    struct arena *arena = &script->source->arena;
    struct codec codec = {.arena = arena, .input = bytes, .left = size};
    struct provided_type read = {0};
    uint64_t facts;
    code_number(&codec, &facts);
    provided_event_code(&codec, &read.event);
    if (codec.damaged || !facts)
        return;
    size_t kept = 0;
    bool varies = false;
    vector_each(field, &read.event.fields) {
        if (!field->is_recorded)
            continue;
        varies |= field->place.length_size || field->place.kind == PROVIDED_STRING;
        read.fixed_size += provided_field_least_bytes(field);
        read.event.fields.items[kept++] = *field;
    }
    read.event.fields.count = kept;
    read.fixed_size = varies ? UINT64_MAX : read.fixed_size;
    *(struct provided_type *)number_map_obtain(arena, &types->by_facts, facts, sizeof read) = read;
}

/* ---- As LTTng declares it ---- */

static void declare_integer(struct buffer *text, const struct provided_field *field)
{
    const struct provided_place *place = &field->place;
    buffer_printf(text, "integer { size = %d; align = 8; signed = %d; encoding = %s; base = %" PRIu64 ";%s }",
                  8 * place->size, place->is_signed, place->kind == PROVIDED_TEXT ? "UTF8" : "none",
                  field->base, place->is_swapped ? " byte_order = be;" : "");
}

static void declare_labels(struct buffer *text, const struct provided_field *field)
{
    buffer_add_text(text, " {");
    vector_each(label, &field->labels) {
        buffer_add_text(text, " ");
        ctf_add_literal(text, label->text);
        if (field->place.is_signed)
            buffer_printf(text, " = %" PRId64 " ... %" PRId64 ",", (int64_t)label->first,
                          (int64_t)label->last);
        else
            buffer_printf(text, " = %" PRIu64 " ... %" PRIu64 ",", label->first, label->last);
    }
    buffer_add_text(text, " }");
}

static void declare_field(struct buffer *text, struct arena *arena, const struct provided_field *field)
{
    const struct provided_place *place = &field->place;
    const char *length = provided_length_name(arena, field);
    buffer_add_text(text, "\t\t");
    if (place->length_size) {
        declare_integer(text, &(struct provided_field){.place.size = place->length_size, .base = 10});
        buffer_add_text(text, " ");
        ctf_add_name(text, length);
        buffer_add_text(text, ";\n\t\t");
    }
    buffer_add_text(text, field->labels.count ? "enum : " : "");
    if (place->kind == PROVIDED_STRING || place->kind == PROVIDED_FLOAT)
        buffer_add_text(text, place->kind == PROVIDED_STRING ? "string" : CTF_DOUBLE);
    else
        declare_integer(text, field);
    if (field->labels.count)
        declare_labels(text, field);
    buffer_add_text(text, " ");
    ctf_add_name(text, field->name);
    if (place->length_size) {
        buffer_add_text(text, "[");
        ctf_add_name(text, length);
        buffer_add_text(text, "]");
    } else if (provided_has_elements(*place)) {
        buffer_printf(text, "[%" PRIu64 "]", field->length);
    }
    buffer_add_text(text, ";\n");
}

static const struct event_type *add_type(struct recording_script *script, const struct provided_event *event)
{
    struct arena *arena = &script->source->arena;
    struct event_type *type =
        script_add_type(script, arena_printf(arena, "%s:%s", event->provider, event->name), DOMAIN_USER);
    struct buffer text = {0};
    vector_each(field, &event->fields)
        declare_field(&text, arena, field);
    vector_push(
        arena, &type->fields,
        (struct field){.name = "payload", .kind = FIELD_ENCODED, .declaration = buffer_finish(&text, arena)});
    buffer_printf(&text, "\tloglevel = %" PRIu32 ";\n", (uint32_t)event->level);
    if (*event->model) {
        buffer_add_text(&text, "\tmodel.emf.uri = ");
        ctf_add_literal(&text, event->model);
        buffer_add_text(&text, ";\n");
    }
    type->attributes = buffer_finish(&text, arena);
    return type;
}

/* ---- Records ---- */

/* One wrong length would make the rest of its packet unreadable. */
static bool fits(const struct provided_event *event, const char *next, uint64_t left)
{
    vector_each(field, &event->fields) {
        uint64_t size = provided_field_least_bytes(field);
        if (size > left)
            return false;
        if (field->place.length_size) {
            uint64_t count = 0;
            memcpy(&count, next, field->place.length_size);
            size += (count < left ? count : left) * field->place.size;
        } else if (field->place.kind == PROVIDED_STRING) {
            size += strnlen(next, left);
        }
        if (size > left)
            return false;
        next += size;
        left -= size;
    }
    return !left;
}

const struct event_type *provided_type_of(struct provided_types *types, struct recording_script *script,
                                          uint64_t facts, struct field_value payload)
{
    struct provided_type *known = number_map_find(&types->by_facts, facts);
    uint64_t size = (uint64_t)payload.number;
    if (!known || (size != known->fixed_size && !fits(&known->event, payload.text, size)))
        return NULL;
    return known->type ? known->type : (known->type = add_type(script, &known->event));
}
