/* A global as a run of words: a signature of its shape, then its value, or an array's size and its keys and
 * values, oldest first. An aggregate is its fields, and then each page of its sketch after a word that says
 * whether it has that page. */
#include "abi/control/exchange.h"
#include "runtime/core/core.h"
#include "runtime/core/floats/float.h"

/* One global, during one step. */
struct transfer {
    struct context *context;
    struct exchange *exchange;
    const struct shape *shape;
    offset_t home;
    bool is_counter;
    offset_t spare; /* room for an aggregate and one page */
};

/* `is_counter`: its longs are added up. `probe` is blamed if the sum does not fit. */
void exchange_global(struct context *context, struct exchange *exchange, offset_t home,
                     const struct shape *shape, uint64_t is_counter, uint64_t probe);

static uint64_t signature(const struct shape *shape)
{
    uint64_t hash = core_settings.string_limit;
    const uint64_t parts[] = {shape->value_kind,
                              shape->value_size,
                              shape->extractors,
                              shape->sketch_offset,
                              (uint64_t)shape->buckets.low,
                              (uint64_t)shape->buckets.step,
                              shape->key_count,
                              shape->string_keys,
                              shape->float_keys};
    for (uint64_t i = 0; i < sizeof parts / sizeof *parts; i++)
        hash = (hash ^ parts[i]) * 0x100000001b3;
    for (uint64_t i = 0; i < sizeof shape->name; i++)
        hash = (hash ^ (uint8_t)shape->name[i]) * 0x100000001b3;
    return hash;
}

static uint64_t field_words(const struct shape *shape)
{
    return (shape->sketch_offset ? shape->sketch_offset : shape->value_size) / sizeof(word_t);
}

static uint32_t *sketch_page(const struct shape *shape, offset_t place, uint64_t number)
{
    return region_at(place + shape->sketch_offset + number * sizeof(uint32_t));
}

/* ---- Export ---- */

static void put_word(struct exchange *exchange, uint64_t word)
{
    exchange->put(exchange, &word, 1);
}

/* What lies behind its last byte in the region need not be zeros. */
static void put_string(struct exchange *exchange, offset_t place)
{
    uint64_t length = smaller((uint64_t)long_load(place), core_settings.string_limit);
    const word_t *words = region_at(place + sizeof(struct string));
    put_word(exchange, length);
    exchange->put(exchange, words, length / 8);
    put_word(exchange, words[length / 8] & ((UINT64_C(1) << length % 8 * 8) - 1));
}

static void put_value(struct exchange *exchange, const struct shape *shape, offset_t place)
{
    if (shape->value_kind == VALUE_STRING) {
        put_string(exchange, shape->key_count ? (offset_t)long_load(place) : place);
        return;
    }
    exchange->put(exchange, region_at(place), field_words(shape));
    for (uint64_t i = 0; shape->sketch_offset && i < SKETCH_PAGES; i++) {
        offset_t page = *sketch_page(shape, place, i);
        put_word(exchange, page != 0);
        if (page)
            exchange->put(exchange, region_at(page), SKETCH_BUCKETS);
    }
}

static void put_array(const struct transfer *transfer)
{
    const struct shape *shape = transfer->shape;
    struct walk walk;
    hit_of(transfer->context)->walks = 0;
    walk_order(&walk, shape, SORT_NONE, false);
    walk_start(transfer->context, &walk, transfer->home, EXTRACT_COUNT, NULL, 0);
    put_word(transfer->exchange, walk.count);
    for (offset_t element; (element = walk_next(&walk));) {
        for (uint64_t column = 0; column < shape->key_count; column++) {
            offset_t key = element_key(shape, element, column);
            if (shape->string_keys >> column & 1)
                put_string(transfer->exchange, key);
            else
                put_word(transfer->exchange, (uint64_t)long_load(key));
        }
        put_value(transfer->exchange, shape, element);
    }
}

/* ---- Import. Whatever takes words gives NULL or 0 once they have turned out to be malformed. ---- */

static const uint64_t *take_words(struct exchange *exchange, uint64_t count)
{
    exchange->is_malformed |= count > (uint64_t)(exchange->end - exchange->next);
    if (exchange->is_malformed)
        return NULL;
    exchange->next += count;
    return exchange->next - count;
}

static uint64_t take_word(struct exchange *exchange)
{
    const uint64_t *word = take_words(exchange, 1);
    return word ? *word : 0;
}

static const struct string *take_string(struct exchange *exchange)
{
    const struct string *string = (const struct string *)exchange->next;
    uint64_t length = take_word(exchange);
    exchange->is_malformed |= length > core_settings.string_limit;
    const uint64_t *words = take_words(exchange, string_words(length));
    exchange->is_malformed |= words && words[length / 8] >> length % 8 * 8;
    return exchange->is_malformed ? NULL : string;
}

/* In each of these, place 0 only checks. */

static void take_statistic(const struct transfer *transfer, offset_t place)
{
    const struct shape *shape = transfer->shape;
    offset_t table = shape->key_count ? transfer->home : 0;
    offset_t page = transfer->spare + shape->value_size;
    const uint64_t *fields = take_words(transfer->exchange, field_words(shape));
    transfer->exchange->is_malformed |= fields && (int64_t)*fields < 0;
    if (place && fields) {
        copy_words(region_at(transfer->spare), fields, field_words(shape));
        value_merge(transfer->context, table, place, transfer->spare, shape);
    }
    for (uint64_t i = 0; shape->sketch_offset && i < SKETCH_PAGES; i++) {
        const uint64_t *counts =
            take_word(transfer->exchange) ? take_words(transfer->exchange, SKETCH_BUCKETS) : NULL;
        if (!place || !counts)
            continue;
        copy_words(region_at(page), counts, SKETCH_BUCKETS);
        *sketch_page(shape, transfer->spare, i) = (uint32_t)page;
        sketch_merge(transfer->context, table, place + shape->sketch_offset,
                     transfer->spare + shape->sketch_offset);
        *sketch_page(shape, transfer->spare, i) = 0;
    }
}

/* A value that is still the one it started with has no say. */
static void take_long(const struct transfer *transfer, offset_t place, int64_t start)
{
    int64_t value = (int64_t)take_word(transfer->exchange);
    if (!place || value == start)
        return;
    int64_t old = long_load(place);
    if (transfer->is_counter && old != start && transfer->shape->value_kind == VALUE_FLOAT)
        long_store(place,
                   (int64_t)float_add((uint64_t)old, float_subtract((uint64_t)value, (uint64_t)start)));
    else if (transfer->is_counter || old == start)
        long_store(place, old + value - start);
    else if (old != value)
        transfer->exchange->note_conflict(transfer->exchange, transfer->shape->name);
}

static void take_text(const struct transfer *transfer, offset_t place)
{
    const struct string *value = take_string(transfer->exchange);
    if (!place || !value)
        return;
    bool is_element = transfer->shape->key_count;
    const struct string *old = region_at(is_element ? (offset_t)long_load(place) : place);
    if (old->length && transfer->exchange->step != EXCHANGE_IMPORT_FIRST) {
        if (value->length && !string_equal(old, value))
            transfer->exchange->note_conflict(transfer->exchange, transfer->shape->name);
    } else if (is_element) {
        table_store_string(transfer->context, transfer->home, place, value);
    } else {
        string_store(place, value);
    }
}

static void take_value(const struct transfer *transfer, offset_t place, int64_t start)
{
    if (transfer->shape->value_kind == VALUE_STAT)
        take_statistic(transfer, place);
    else if (transfer->shape->value_kind == VALUE_STRING)
        take_text(transfer, place);
    else
        take_long(transfer, place, start);
}

static void take_array(const struct transfer *transfer)
{
    struct exchange *exchange = transfer->exchange;
    const struct shape *shape = transfer->shape;
    for (uint64_t count = take_word(exchange);
         count && !exchange->is_malformed && !hit_of(transfer->context)->failure; count--) {
        const uint64_t *key = exchange->next;
        for (uint64_t column = 0; column < shape->key_count; column++) {
            if (shape->string_keys >> column & 1)
                take_string(exchange);
            else
                take_word(exchange);
        }
        bool imports = exchange->step != EXCHANGE_CHECK && !exchange->is_malformed;
        take_value(transfer,
                   imports ? table_obtain(transfer->context, transfer->home, shape, key,
                                          (uint64_t)(exchange->next - key))
                           : 0,
                   0);
    }
}

static void take_global(struct transfer *transfer)
{
    struct exchange *exchange = transfer->exchange;
    const struct shape *shape = transfer->shape;
    bool checks = exchange->step == EXCHANGE_CHECK;
    exchange->is_malformed |= take_word(exchange) != signature(shape);
    if (shape->value_kind == VALUE_STAT && !checks &&
        !(transfer->spare = pool_take(shape->value_size + SKETCH_BUCKETS * sizeof(uint64_t)))) {
        error_out_of_memory(transfer->context);
    } else if (shape->key_count) {
        take_array(transfer);
    } else if (shape->value_kind != VALUE_LONG && shape->value_kind != VALUE_FLOAT) {
        take_value(transfer, checks ? 0 : transfer->home, 0);
    } else {
        if (checks)
            *exchange->start = long_load(transfer->home);
        take_long(transfer, checks ? 0 : transfer->home, *exchange->start++);
    }
}

void exchange_global(struct context *context, struct exchange *exchange, offset_t home,
                     const struct shape *shape, uint64_t is_counter, uint64_t probe)
{
    struct transfer transfer = {context, exchange, shape, home, is_counter, 0};
    if (exchange->step != EXCHANGE_EXPORT) {
        take_global(&transfer);
    } else {
        put_word(exchange, signature(shape));
        if (shape->key_count)
            put_array(&transfer);
        else
            put_value(exchange, shape, home);
    }
    if (hit_of(context)->failure) {
        exchange->is_malformed = true;
        error_report(context, probe);
    }
}
