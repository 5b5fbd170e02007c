/* Reads a global for --listen. It takes no memory and raises no error, so a scrape cannot end a run. */
#include "abi/control/metrics.h"
#include "runtime/core/entry.h"

/* `lock_count` is 0, 1, or STRIPES for an array in stripes. */
void scrape_global(struct context *context, struct scrape *scrape, offset_t home, const struct shape *shape,
                   uint64_t lock, uint64_t lock_count);

/* Returns the place after it. */
static offset_t put_string(struct scrape *scrape, offset_t place)
{
    uint64_t length = smaller((uint64_t)long_load(place), core_settings.string_limit);
    scrape->put(scrape, &length, 1);
    scrape->put(scrape, region_at(place + sizeof(struct string)), string_words(length));
    return place + sizeof(struct string) + string_words(length) * sizeof(word_t);
}

static offset_t put_word(struct scrape *scrape, offset_t place)
{
    scrape->put(scrape, region_at(place), 1);
    return place + sizeof(word_t);
}

static void put_value(struct scrape *scrape, const struct shape *shape, offset_t place)
{
    if (shape->value_kind == VALUE_STRING) {
        put_string(scrape, shape->key_count ? (offset_t)long_load(place) : place);
    } else if (shape->value_kind == VALUE_STAT) {
        put_word(scrape, place + offsetof(struct statistic, sum));
        scrape->put(scrape, region_at(place + shape->buckets_offset), METRIC_BUCKETS);
    } else {
        put_word(scrape, place);
    }
}

static void put_table(struct scrape *scrape, const struct shape *shape, offset_t table)
{
    uint64_t index = index_of(table);
    for (uint64_t i = 0; i < slot_count(index); i++) {
        offset_t element = *slot_at(index, i);
        if (element <= SLOT_DELETED || !scrape->wants(scrape, entry_of(element)->stamp))
            continue;
        offset_t key = key_offset(shape, element);
        for (uint64_t column = 0; column < shape->key_count; column++)
            key = shape->string_keys >> column & 1 ? put_string(scrape, key) : put_word(scrape, key);
        put_value(scrape, shape, element);
    }
}

static void put_all(struct scrape *scrape, const struct shape *shape, offset_t place)
{
    if (shape->key_count)
        put_table(scrape, shape, place);
    else if (scrape->wants(scrape, 0))
        put_value(scrape, shape, place);
}

/* Stripes have no key in common, so each is read by itself, and hits go on in the others. */
void scrape_global(struct context *context, struct scrape *scrape, offset_t home, const struct shape *shape,
                   uint64_t lock, uint64_t lock_count)
{
    if (!lock_count)
        put_all(scrape, shape, home);
    for (uint64_t i = 0; i < lock_count; i++) {
        offset_t place = lock_count == STRIPES ? home + (1 + i) * STRIPE_BYTES : home;
        if (hit_lock(context, lock + i)) {
            put_all(scrape, shape, place);
            hit_unlock(lock + i);
            continue;
        }
        /* That was counted as a skipped hit, which it is not. */
        FETCH_AND_ADD(region_header()->losses[LOSS_LOCK], UINT64_MAX);
        scrape->unreachable += shape->key_count ? ((const struct table *)region_at(place))->count : 1;
    }
}
