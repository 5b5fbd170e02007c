/* The fields of an event of LTTng's, which abi/provided.h explains. */
#include "abi/provided.h"
#include "runtime/core/builtins.h"

/* At any other marker, these operands are missing. Offset 0 then has the facts of an event without fields. */
static inline offset_t facts_offset(const struct context *context)
{
    return context->bad_operands >> PROVIDED_FACTS_OPERAND & 1 ? 0
                                                               : context->operands[PROVIDED_FACTS_OPERAND];
}

static inline const struct provided_facts *facts_of(const struct context *context)
{
    return region_aligned_at(facts_offset(context));
}

static inline struct provided_place place_at(const struct context *context, uint64_t number)
{
    offset_t facts = facts_offset(context);
    return *(const struct provided_place *)region_aligned_at(
        facts ? facts + sizeof(struct provided_facts) + number * sizeof(struct provided_place) : 0);
}

static inline HOT uint64_t value_at(struct context *context, uint64_t word)
{
    return (uint64_t)builtin_user_integer(
        context, (int64_t)(context->operands[PROVIDED_VALUES_OPERAND] + word * sizeof(word_t)),
        sizeof(word_t));
}

static COLD int64_t refuse(struct context *context, uint64_t kind)
{
    error_raise(context, FAILURE_ERROR,
                kind == PROVIDED_ABSENT ? "this event has no such field"
                                        : "this event's field has another type");
    return 0;
}

HOT int64_t builtin_field_kind(struct context *context, int64_t number)
{
    return place_at(context, (uint64_t)number).kind;
}

/* Of an array, its address. */
HOT int64_t builtin_field_word(struct context *context, int64_t number, int64_t kind)
{
    struct provided_place place = place_at(context, (uint64_t)number);
    if (UNLIKELY(place.kind != kind))
        return refuse(context, place.kind);
    return (int64_t)value_at(context, place.word + (kind == PROVIDED_ARRAY));
}

HOT int64_t builtin_field_length(struct context *context, int64_t number)
{
    struct provided_place place = place_at(context, (uint64_t)number);
    return provided_has_elements(place) ? (int64_t)value_at(context, place.word)
                                        : refuse(context, place.kind);
}

void builtin_field_string(struct context *context, struct string *result, int64_t number)
{
    struct provided_place place = place_at(context, (uint64_t)number);
    if (place.kind != PROVIDED_STRING && place.kind != PROVIDED_TEXT) {
        refuse(context, place.kind);
        return;
    }
    bool is_text = place.kind == PROVIDED_TEXT;
    uint64_t limit = is_text ? value_at(context, place.word) : UINT64_MAX;
    uint64_t address = value_at(context, place.word + is_text);
    if (limit && !hit_of(context)->failure)
        builtin_user_string(context, result, (int64_t)address, (int64_t)limit);
    else
        string_set_bytes(result, result->bytes, 0);
}

int64_t builtin_field_element(struct context *context, int64_t number, int64_t index)
{
    struct provided_place place = place_at(context, (uint64_t)number);
    if (!provided_has_elements(place))
        return refuse(context, place.kind);
    if ((uint64_t)index >= value_at(context, place.word)) {
        error_raise_number(context, "this field has no element ", 'd', index);
        return 0;
    }
    uint64_t address = value_at(context, place.word + 1U) + (uint64_t)index * place.size;
    uint64_t bits =
        hit_of(context)->failure ? 0 : (uint64_t)builtin_user_integer(context, (int64_t)address, place.size);
    uint64_t unused = (64 - 8U * place.size) % 64;
    uint64_t top = place.is_swapped ? __builtin_bswap64(bits) : bits << unused;
    return place.is_signed ? (int64_t)top >> unused : (int64_t)(top >> unused);
}

HOT int64_t builtin_provided_rules(struct context *context)
{
    return (int64_t)facts_of(context)->rules;
}

/* Takes room for up to `wanted` elements, and returns for how many. */
static uint64_t take_spare(uint64_t *spare, uint64_t wanted, uint64_t size)
{
    uint64_t count = size ? smaller(wanted, *spare / size) : 0;
    if (count < wanted)
        STORE_UNORDERED(region_header()->truncated, true);
    *spare -= count * size;
    return count;
}

/* These add to the payload at `into`, and return how much, or -1 if memory cannot be read. */
static int64_t put_string(struct context *context, char *into, uint64_t address, uint64_t *spare)
{
    int64_t length = platform_read_text(context, SPACE_USER, into, address, *spare + 1);
    if (length < 0)
        return -1;
    uint64_t kept = take_spare(spare, (uint64_t)length, 1);
    into[kept] = '\0';
    return (int64_t)kept + 1;
}

static int64_t put_elements(struct context *context, char *into, struct provided_place place, uint64_t room,
                            uint64_t *spare)
{
    uint64_t count = value_at(context, place.word);
    uint64_t address = value_at(context, place.word + 1U);
    uint64_t head = smaller(place.length_size, sizeof(word_t));
    if (head) {
        count = take_spare(spare, count & UINT64_MAX >> (64 - 8 * head), place.size);
        *(word_t *)into = count;
    }
    uint64_t size = smaller(count, room) * place.size;
    if (head + size > room)
        return -1;
    if (place.kind == PROVIDED_ARRAY)
        return !size || platform_read(context, SPACE_USER, into + head, address, size)
                   ? (int64_t)(head + size)
                   : -1;
    int64_t length = size ? platform_read_text(context, SPACE_USER, into + head, address, size) : 0;
    for (uint64_t i = (uint64_t)length; i < size; i++)
        into[head + i] = '\0';
    return length < 0 ? -1 : (int64_t)(head + size);
}

/* The recorded fields, as a CTF trace has them. Strings and sequences are cut to fit in one string of the
 * script's. The facts may have been written over, so each step looks at the room that is left. */
void builtin_provided_payload(struct context *context, struct string *result)
{
    const struct provided_facts *facts = facts_of(context);
    uint64_t limit = core_settings.string_limit - sizeof(word_t);
    uint64_t least = LOAD_UNORDERED(facts->least_bytes);
    uint64_t first = facts->named_count;
    uint64_t end = first + smaller(facts->recorded_count, PROVIDED_MOST_FIELDS);
    uint64_t spare = limit - least;
    uint64_t length = 0;
    bool ok = least <= limit;
    for (uint64_t number = first; ok && number < end; number++) {
        struct provided_place place = place_at(context, number);
        char *into = result->bytes + length;
        int64_t size = (int64_t)smaller(place.size, sizeof(word_t));
        spare = smaller(spare, limit - length);
        if (provided_has_elements(place))
            size = put_elements(context, into, place, limit - length, &spare);
        else if (place.kind == PROVIDED_STRING)
            size = put_string(context, into, value_at(context, place.word), &spare);
        else
            *(word_t *)into = value_at(context, place.word);
        length += (uint64_t)size;
        ok = size >= 0 && length <= limit && !hit_of(context)->failure;
    }
    result->length = ok ? length : 0;
    string_finish(result);
    if (!ok && !hit_of(context)->failure)
        error_raise(context, FAILURE_ERROR, "this event is too large, or points to what cannot be read");
}
