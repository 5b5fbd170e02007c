/* The core's associative arrays. The model is a plain array that is indexed by the key's number. */
#include <stdio.h>
#include <string.h>

#include "testsuite/unit/core/region.h"
#include "testsuite/unit/unit.h"

enum {
    MOST_KEYS = 50000,
    KEY_WORDS = 64,
};

enum key_style {
    KEY_DENSE,     /* 0, 1, 2 */
    KEY_HIGH_BITS, /* multiples of 2^40, which a weak hash puts in one slot */
    KEY_PAIR,
    KEY_STRING, /* of any length, with a long common start */
};

struct key {
    word_t words[KEY_WORDS];
    uint64_t count;
};

struct array {
    struct context *context;
    enum key_style style;
    struct shape shape;
    offset_t table;
    struct modelled {
        offset_t element; /* 0 if the key is absent */
        int64_t value;
        uint64_t added; /* the time */
    } model[MOST_KEYS];
    uint64_t key_count, count, time;
};

static struct array array;

static void start(enum key_style style, uint64_t key_count, uint64_t limit, bool wraps)
{
    array.context = test_region_start();
    array.table = pool_take(sizeof(struct table));
    array.style = style;
    array.key_count = key_count;
    array.shape = (struct shape){.value_kind = VALUE_LONG,
                                 .value_size = sizeof(int64_t),
                                 .key_count = style == KEY_PAIR ? 2 : 1,
                                 .string_keys = style == KEY_STRING,
                                 .limit = limit,
                                 .wraps = wraps,
                                 .name = "sample"};
}

/* Lasts until the next call. */
static const struct string *string_for(uint64_t number)
{
    static uint64_t buffer[KEY_WORDS];
    char text[TEST_STRING_LIMIT];
    int length = snprintf(text, sizeof text, "%*d", (int)(number % 280), (int)number);
    string_set_bytes((struct string *)buffer, text, (uint64_t)length);
    return (struct string *)buffer;
}

static struct key key_for(uint64_t number)
{
    struct key key = {0};
    if (array.style == KEY_PAIR)
        key.count = pack_long(key.words, pack_long(key.words, 0, (int64_t)number / 7), (int64_t)number % 7);
    else if (array.style == KEY_STRING)
        key.count = pack_string(key.words, 0, string_for(number));
    else
        key.count = pack_long(key.words, 0, (int64_t)number << (array.style == KEY_DENSE ? 0 : 40));
    return key;
}

static offset_t obtain(offset_t table, uint64_t number)
{
    struct key key = key_for(number);
    return table_obtain(array.context, table, &array.shape, key.words, key.count);
}

static offset_t find(offset_t table, uint64_t number)
{
    struct key key = key_for(number);
    offset_t element = table_find(table, &array.shape, key.words, key.count);
    CHECK_EQUAL(table_search(table, &array.shape, key.words, key.count), element);
    return element;
}

static void forget(struct modelled *entry)
{
    array.count -= entry->element != 0;
    *entry = (struct modelled){0};
}

static void forget_oldest(void)
{
    struct modelled *oldest = NULL;
    for (struct modelled *entry = array.model; entry < array.model + array.key_count; entry++)
        if (entry->element && (!oldest || entry->added < oldest->added))
            oldest = entry;
    CHECK(oldest);
    forget(oldest);
}

/* An element starts as zero, and stays in its place. */
static void put(uint64_t number)
{
    struct modelled *entry = &array.model[number];
    offset_t element = obtain(array.table, number);
    CHECK(element);
    if (!entry->element) {
        if (array.shape.wraps && array.count == array.shape.limit)
            forget_oldest();
        *entry = (struct modelled){element, 0, array.time++};
        array.count++;
    }
    CHECK_EQUAL(element, entry->element);
    CHECK_EQUAL(long_load(element), entry->value);
    entry->value = 1 + (int64_t)unit_random(1 << 30);
    long_store(element, entry->value);
}

static void delete_key(uint64_t number)
{
    table_remove(array.table, &array.shape, find(array.table, number));
    forget(&array.model[number]);
}

static void delete_all(void)
{
    table_clear(array.table, &array.shape);
    for (uint64_t number = 0; number < array.key_count; number++)
        forget(&array.model[number]);
}

static void compare(void)
{
    for (uint64_t number = 0; number < array.key_count; number++) {
        offset_t element = find(array.table, number);
        CHECK_EQUAL(element, array.model[number].element);
        CHECK_EQUAL(long_load(element), array.model[number].value);
    }
    CHECK_EQUAL(((const struct table *)region_at(array.table))->count, array.count);
}

static void check_error(enum failure failure, const char *start_of_message)
{
    const struct string *message = scratch_string(array.context, SCRATCH_MESSAGE);
    CHECK_EQUAL(hit_of(array.context)->failure, failure);
    CHECK(message->length >= strlen(start_of_message));
    CHECK(memcmp(message->bytes, start_of_message, strlen(start_of_message)) == 0);
    hit_of(array.context)->failure = FAILURE_NONE;
}

struct scenario {
    enum key_style style;
    uint64_t key_count;
    uint64_t wraps_at; /* or 0 */
};

static void grow_and_shrink(const void *data)
{
    const struct scenario *scenario = data;
    start(scenario->style, scenario->key_count, 0, false);
    for (uint64_t number = 0; number < array.key_count; number++) {
        if (!(number & (number - 1)))
            compare();
        put(number);
    }
    compare();
    for (uint64_t first = 0; first < 3; first++) {
        for (uint64_t number = first; number < array.key_count; number += 3)
            delete_key(number);
        compare();
    }
}

UNIT_CASE(growth_with_dense_keys, grow_and_shrink, struct scenario, KEY_DENSE, MOST_KEYS, 0)
UNIT_CASE(growth_with_keys_in_the_high_bits, grow_and_shrink, struct scenario, KEY_HIGH_BITS, MOST_KEYS, 0)
UNIT_CASE(growth_with_pairs, grow_and_shrink, struct scenario, KEY_PAIR, MOST_KEYS, 0)
UNIT_CASE(growth_with_strings, grow_and_shrink, struct scenario, KEY_STRING, 10000, 0)

static void change_at_random(const void *data)
{
    const struct scenario *scenario = data;
    start(scenario->style, scenario->key_count, scenario->wraps_at, scenario->wraps_at != 0);
    for (uint64_t turn = 1; turn <= 50000; turn++) {
        (unit_random(3) ? put : delete_key)(unit_random(array.key_count));
        if (turn % 20000 == 0)
            delete_all();
        if (turn % (array.key_count / 4) == 0)
            compare();
    }
}

UNIT_CASE(changes_to_a_few_keys, change_at_random, struct scenario, KEY_DENSE, 12, 0)
UNIT_CASE(changes_to_many_keys, change_at_random, struct scenario, KEY_PAIR, 6000, 0)
UNIT_CASE(changes_to_string_keys, change_at_random, struct scenario, KEY_STRING, 600, 0)
UNIT_CASE(wrapping_drops_the_oldest, change_at_random, struct scenario, KEY_DENSE, 200, 50)
UNIT_CASE(wrapping_with_one_place, change_at_random, struct scenario, KEY_DENSE, 8, 1)
UNIT_CASE(wrapping_with_string_keys, change_at_random, struct scenario, KEY_STRING, 400, 100)

UNIT_TEST(a_sliding_window_takes_no_more_memory)
{
    uint64_t used = 0;
    start(KEY_HIGH_BITS, MOST_KEYS, 0, false);
    for (uint64_t number = 0; number < array.key_count; number++) {
        put(number);
        if (number >= 100)
            delete_key(number - 100);
        used = number == array.key_count / 2 ? test_region_used() : used;
    }
    compare();
    CHECK_EQUAL(test_region_used(), used);
}

UNIT_TEST(clearing_gives_all_memory_back)
{
    uint64_t used = 0;
    start(KEY_STRING, 1000, 0, false);
    for (int turn = 0; turn < 5; turn++) {
        for (uint64_t number = 0; number < array.key_count; number++)
            put(number);
        delete_all();
        used = used ? used : test_region_used();
        CHECK_EQUAL(test_region_used(), used);
    }
}

UNIT_TEST(a_full_array_refuses_only_new_keys)
{
    start(KEY_DENSE, 6, 5, false);
    for (uint64_t number = 0; number < 5; number++)
        put(number);
    CHECK_EQUAL(obtain(array.table, 5), 0);
    check_error(FAILURE_ERROR, "Array overflow, check size limit (5) of 'sample'");
    put(4);
    delete_key(0);
    put(5);
    compare();
}

UNIT_TEST(running_out_of_memory_keeps_what_is_there)
{
    start(KEY_DENSE, MOST_KEYS, 0, false);
    CHECK(pool_take(TEST_REGION_BYTES - test_region_used() - 100000));
    for (uint64_t number = 0; obtain(array.table, number); number++)
        put(number);
    check_error(FAILURE_FATAL, "out of memory");
    CHECK(array.count > 0);
    compare();
}

UNIT_TEST(string_values_are_replaced_and_given_back)
{
    uint64_t stored[20] = {0};
    start(KEY_DENSE, 20, 0, false);
    array.shape.value_kind = VALUE_STRING;
    /* Together, the strings would fill the region twice. */
    for (int turn = 0; turn < 2 * TEST_REGION_BYTES / 140; turn++) {
        uint64_t number = unit_random(array.key_count);
        offset_t element = obtain(array.table, number);
        CHECK(element);
        if (stored[number])
            CHECK(string_equal(region_at((offset_t)long_load(element)), string_for(stored[number])));
        else
            CHECK_EQUAL(long_load(element), 0);
        stored[number] = turn % 2 ? 1 + unit_random(100000) : 0;
        if (stored[number])
            table_store_string(array.context, array.table, element, string_for(stored[number]));
        else
            table_remove(array.table, &array.shape, element);
    }
    CHECK(test_region_used() < TEST_REGION_BYTES / 16);
}

UNIT_TEST(merging_adds_a_shard_and_empties_it)
{
    start(KEY_STRING, 900, 0, false);
    offset_t shard = pool_take(sizeof(struct table));
    for (uint64_t number = 0; number < 600; number++) {
        long_store(obtain(array.table, number), 1000);
        long_store(obtain(shard, number + 300), (int64_t)number + 300);
    }
    table_merge(array.context, array.table, shard, &array.shape, 0);
    for (uint64_t number = 0; number < array.key_count; number++) {
        CHECK_EQUAL(long_load(find(array.table, number)),
                    (number < 600 ? 1000 : 0) + (number < 300 ? 0 : number));
        CHECK_EQUAL(find(shard, number), 0);
    }
}
