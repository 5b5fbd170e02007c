/* Adds a global from one region of a split run to the other. This runs in the copy of the image that belongs
 * to the receiving region. A target may be writing over the source, so each key is made afresh from checked
 * parts: a string's forged length would otherwise expose whatever came to lie behind it. */
#include "runtime/core/entry.h"

struct carrier {
    struct context *context;
    const char *source; /* the other region */
    const struct shape *shape;
    offset_t table; /* of the receiving array, or 0 */
};

/* `key` has room for any key of the shape. What does not fit is reported as an error of `probe`. */
void carry_global(struct context *context, offset_t into, const char *source, offset_t from,
                  const struct shape *shape, word_t *key, uint64_t probe);

static const void *source_at(const struct carrier *carrier, offset_t offset)
{
    return carrier->source + (region_mask(offset) & -sizeof(uint32_t));
}

static uint64_t source_word(const struct carrier *carrier, offset_t offset)
{
    return *(const volatile word_t *)source_at(carrier, offset);
}

static uint32_t source_offset(const struct carrier *carrier, offset_t offset)
{
    return *(const volatile uint32_t *)source_at(carrier, offset);
}

static void carry_statistic(const struct carrier *carrier, offset_t into, offset_t from)
{
    const struct shape *shape = carrier->shape;
    if (!source_word(carrier, from + offsetof(struct statistic, count)))
        return;
    statistic_merge(into, source_at(carrier, from & -sizeof(uint64_t)), shape);
    for (uint64_t i = 0; shape->sketch_offset && i < SKETCH_PAGES; i++) {
        offset_t page = source_offset(carrier, from + shape->sketch_offset + i * sizeof(uint32_t));
        if (page)
            sketch_merge_page(carrier->context, carrier->table, into + shape->sketch_offset, i,
                              source_at(carrier, page));
    }
}

/* Only longs and aggregates come from shards. Any other value goes into a place that is still empty. */
static void carry_value(const struct carrier *carrier, offset_t into, offset_t from)
{
    if (carrier->shape->value_kind == VALUE_STAT)
        carry_statistic(carrier, into, from);
    else if (carrier->shape->value_kind != VALUE_STRING)
        long_store(into, (int64_t)((uint64_t)long_load(into) + source_word(carrier, from)));
    else if (carrier->table)
        table_store_string(carrier->context, carrier->table, into,
                           source_at(carrier, source_word(carrier, from)));
    else
        string_store(into, source_at(carrier, from));
}

/* Returns its number of words. */
static uint64_t copy_key(const struct carrier *carrier, word_t *key, offset_t element)
{
    const struct shape *shape = carrier->shape;
    uint64_t count = 0;
    for (uint64_t column = 0; column < shape->key_count; column++) {
        offset_t place = key_offset(shape, element) + count * sizeof(word_t);
        if (!(shape->string_keys >> column & 1)) {
            count = pack_long(key, count, (int64_t)source_word(carrier, place));
            continue;
        }
        struct string *string = (struct string *)(key + count);
        string_set_bytes(string, source_at(carrier, place + sizeof(struct string)),
                         smaller(source_word(carrier, place), core_settings.string_limit));
        count = pack_in_place(count, string);
    }
    return count;
}

static void carry_element(const struct carrier *carrier, word_t *key, offset_t from)
{
    const struct shape *shape = carrier->shape;
    offset_t element =
        table_search_or_add(carrier->context, carrier->table, shape, key, copy_key(carrier, key, from));
    if (!element)
        return;
    carry_value(carrier, element, from);
    uint64_t stamp = source_word(carrier, from - sizeof(struct entry) + offsetof(struct entry, stamp));
    struct entry *entry = entry_of(element);
    entry->stamp = shape->stamps == STAMPS_OF_CLOCK ? smaller(entry->stamp, stamp) : stamp;
}

void carry_global(struct context *context, offset_t into, const char *source, offset_t from,
                  const struct shape *shape, word_t *key, uint64_t probe)
{
    struct carrier carrier = {context, source, shape, shape->key_count ? into : 0};
    uint64_t index = shape->key_count ? source_word(&carrier, from + offsetof(struct table, index)) : 0;
    if (!shape->key_count)
        carry_value(&carrier, into, from);
    for (uint64_t i = 0; i < slot_count(index); i++) {
        offset_t element = source_offset(&carrier, (uint32_t)index + i * sizeof(uint32_t));
        if (element > SLOT_DELETED)
            carry_element(&carrier, key, element);
        if (hit_of(context)->failure)
            error_report(context, probe);
    }
    if (hit_of(context)->failure)
        error_report(context, probe);
}
