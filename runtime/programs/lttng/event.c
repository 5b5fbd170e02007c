#include "runtime/programs/lttng/event.h"

#include <string.h>

static void code_label(struct codec *codec, struct provided_label *label)
{
    code_text(codec, &label->text);
    code_number(codec, &label->first);
    code_number(codec, &label->last);
}

static uint64_t code_small(struct codec *codec, uint64_t number)
{
    code_number(codec, &number);
    return number;
}

static void code_field(struct codec *codec, struct provided_field *field)
{
    struct provided_place *place = &field->place;
    code_text(codec, &field->name);
    place->kind = (uint8_t)code_small(codec, place->kind);
    place->size = (uint8_t)code_small(codec, place->size);
    place->length_size = (uint8_t)code_small(codec, place->length_size);
    place->is_signed = code_small(codec, place->is_signed);
    place->is_swapped = code_small(codec, place->is_swapped);
    code_number(codec, &field->length);
    code_number(codec, &field->base);
    code_number(codec, &field->is_recorded);
    code_list(codec, &field->labels, code_label);
    codec->damaged |= !provided_field_is_sound(field);
}

void provided_event_code(struct codec *codec, struct provided_event *event)
{
    code_text(codec, &event->provider);
    code_text(codec, &event->name);
    code_number(codec, &event->level);
    code_text(codec, &event->model);
    code_list(codec, &event->fields, code_field);
    codec->damaged |= event->fields.count > PROVIDED_MOST_FIELDS;
}

const char *provided_length_name(struct arena *arena, const struct provided_field *field)
{
    return field->place.length_size ? arena_printf(arena, "_%s_length", field->name) : NULL;
}

struct provided_place provided_event_place(struct arena *arena, const struct provided_event *event,
                                           const char *name)
{
    vector_each(field, &event->fields) {
        const char *length = provided_length_name(arena, field);
        if (strcmp(field->name, name) == 0)
            return field->place;
        if (length && strcmp(length, name) == 0)
            return (struct provided_place){
                .kind = PROVIDED_INTEGER, .size = field->place.length_size, .word = field->place.word};
    }
    return (struct provided_place){.kind = PROVIDED_ABSENT};
}

uint64_t provided_field_least_bytes(const struct provided_field *field)
{
    const struct provided_place *place = &field->place;
    if (provided_has_elements(*place))
        return place->length_size + field->length * place->size;
    return place->size;
}

static bool is_integer_size(unsigned size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

bool provided_field_is_sound(const struct provided_field *field)
{
    const struct provided_place *place = &field->place;
    bool is_bytes = place->kind == PROVIDED_STRING || place->kind == PROVIDED_TEXT;
    return place->kind > PROVIDED_ABSENT && place->kind < PROVIDED_KINDS && is_integer_size(place->size) &&
           (!is_bytes || place->size == 1) &&
           (place->kind != PROVIDED_FLOAT || place->size == sizeof(double)) &&
           (!place->length_size || (is_integer_size(place->length_size) && !field->length)) &&
           field->length <= UINT32_MAX &&
           (field->base == 10 || field->base == 16 || field->base == 8 || field->base == 2);
}
