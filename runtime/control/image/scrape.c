/* Reads a global for --listen. It takes no memory and raises no error, so a scrape cannot end a run. */
#include "abi/control/metrics.h"
#include "runtime/core/entry.h"

enum {
    FEW_ELEMENTS = 100, /* are read in one piece */
    PIECE_SLOTS = 256,
    PAUSE_SPINS = 50,
    MOST_RESTARTS = 3, /* after which the lock is held throughout */
};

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

static void put_slots(struct scrape *scrape, const struct shape *shape, uint64_t index, uint64_t first,
                      uint64_t end)
{
    for (uint64_t i = first; i < end; i++) {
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
    uint64_t index = shape->key_count ? index_of(place) : 0;
    if (shape->key_count)
        put_slots(scrape, shape, index, 0, slot_count(index));
    else if (scrape->wants(scrape, 0))
        put_value(scrape, shape, place);
}

static bool take_lock(struct context *context, uint64_t lock)
{
    if (hit_lock(context, lock))
        return true;
    /* That was counted as a skipped hit, which it is not. */
    FETCH_AND_ADD(region_header()->losses[LOSS_LOCK], UINT64_MAX);
    return false;
}

/* The wait for memory is then over before the lock is taken, and whoever wants that has a turn. */
static void warm_up(const struct shape *shape, uint64_t index, uint64_t first)
{
    for (uint64_t i = first; i < first + PIECE_SLOTS; i++) {
        offset_t element = LOAD_UNORDERED(*slot_at(index, i));
        if (element <= SLOT_DELETED)
            continue;
        (void)*(volatile const char *)entry_of(element);
        (void)*(volatile const char *)region_at(key_offset(shape, element));
    }
    for (int i = 0; i < PAUSE_SPINS; i++)
        cpu_pause();
}

/* The lock is held at the start. It is at the end too, unless this fails. */
static bool put_in_pieces(struct context *context, struct scrape *scrape, const struct shape *shape,
                          offset_t table, uint64_t lock)
{
    uint64_t index = index_of(table);
    uint64_t restarts = 0;
    for (uint64_t first = 0;;) {
        uint64_t count = slot_count(index);
        bool is_whole = ((const struct table *)region_at(table))->count <= FEW_ELEMENTS ||
                        restarts == MOST_RESTARTS || scrape->is_late;
        uint64_t end = is_whole ? count : smaller(first + PIECE_SLOTS, count);
        put_slots(scrape, shape, index, first, end);
        if (end == count)
            return true;
        hit_unlock(lock);
        scrape->note(scrape, SCRAPE_PAUSE);
        warm_up(shape, index, first = end);
        if (!take_lock(context, lock))
            return false;
        if (index_of(table) == index)
            continue;
        scrape->note(scrape, SCRAPE_RESTART);
        index = index_of(table);
        first = 0;
        restarts++;
    }
}

static bool put_locked(struct context *context, struct scrape *scrape, const struct shape *shape,
                       offset_t place, uint64_t lock)
{
    scrape->note(scrape, SCRAPE_TABLE);
    if (!take_lock(context, lock))
        return false;
    if (!shape->key_count)
        put_all(scrape, shape, place);
    else if (!put_in_pieces(context, scrape, shape, place, lock))
        return false;
    hit_unlock(lock);
    return true;
}

/* Stripes have no key in common, so each is read by itself, and hits go on in the others. */
void scrape_global(struct context *context, struct scrape *scrape, offset_t home, const struct shape *shape,
                   uint64_t lock, uint64_t lock_count)
{
    if (!lock_count)
        put_all(scrape, shape, home);
    for (uint64_t i = 0; i < lock_count; i++) {
        offset_t place = lock_count == STRIPES ? home + (1 + i) * STRIPE_BYTES : home;
        if (!scrape->put) {
            put_all(scrape, shape, place);
        } else if (!put_locked(context, scrape, shape, place, lock + i)) {
            scrape->note(scrape, SCRAPE_RESTART);
            scrape->unreachable += shape->key_count ? ((const struct table *)region_at(place))->count : 1;
        }
    }
}
