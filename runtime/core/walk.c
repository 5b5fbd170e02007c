/* foreach and slices.
 *
 * A loop gathers the matching elements into a binary heap and takes one per turn. So `limit` needs no help:
 * the top K of N cost N + K log N. */
#include "runtime/core/entry.h"
#include "runtime/core/floats/float.h"

struct item {
    int64_t rank; /* decides most comparisons without a visit to the entry */
    offset_t element;
};

static uint64_t column_words(const struct shape *shape, uint64_t column, const word_t *key)
{
    bool is_string = shape->string_keys >> column & 1;
    return is_string ? 1 + string_words(smaller(*key, core_settings.string_limit)) : 1;
}

offset_t element_key(const struct shape *shape, offset_t element, uint64_t column)
{
    offset_t key = key_offset(shape, element);
    for (uint64_t i = 0; i < column; i++)
        key += column_words(shape, i, region_at(key)) * sizeof(word_t);
    return key;
}

static bool in_slice(const struct shape *shape, offset_t element, const word_t *slice, uint64_t given)
{
    for (uint64_t column = 0; given >> column; column++) {
        if (!(given >> column & 1))
            continue;
        const word_t *key = region_at(element_key(shape, element, column));
        uint64_t words = column_words(shape, column, slice);
        for (uint64_t i = 0; i < words; i++)
            if (key[i] != slice[i])
                return false;
        slice += words;
    }
    return true;
}

static offset_t matching_element(uint64_t index, uint64_t slot, const struct shape *shape,
                                 const word_t *slice, uint64_t given)
{
    offset_t element = *slot_at(index, slot);
    return element > SLOT_DELETED && in_slice(shape, element, slice, given) ? element : 0;
}

uint64_t slice_exists(offset_t table, const struct shape *shape, const word_t *slice, uint64_t given)
{
    uint64_t index = index_of(table);
    for (uint64_t i = 0; i < slot_count(index); i++)
        if (matching_element(index, i, shape, slice, given))
            return true;
    return false;
}

void slice_remove(offset_t table, const struct shape *shape, const word_t *slice, uint64_t given)
{
    uint64_t index = index_of(table);
    for (uint64_t i = 0; i < slot_count(index); i++)
        table_remove(table, shape, matching_element(index, i, shape, slice, given));
}

static bool sorts_strings(const struct walk *walk)
{
    if (walk->column == SORT_VALUE)
        return walk->shape->value_kind == VALUE_STRING;
    return walk->column >= 0 && (walk->shape->string_keys >> walk->column & 1);
}

static const struct string *sort_string(const struct walk *walk, offset_t element)
{
    return region_at(walk->column == SORT_VALUE ? (offset_t)long_load(element)
                                                : element_key(walk->shape, element, (uint64_t)walk->column));
}

static inline int64_t key_rank(const struct shape *shape, offset_t key, uint64_t column)
{
    return shape->float_keys >> column & 1 ? float_rank((uint64_t)long_load(key)) : long_load(key);
}

static int64_t rank_of(const struct walk *walk, offset_t element, uint64_t extractor)
{
    int64_t rank;
    if (walk->column == SORT_NONE)
        rank = (int64_t)entry_of(element)->stamp;
    else if (sorts_strings(walk))
        rank = (int64_t)(__builtin_bswap64(*(const word_t *)sort_string(walk, element)->bytes) >> 1);
    else if (walk->column != SORT_VALUE)
        rank = key_rank(walk->shape, element_key(walk->shape, element, (uint64_t)walk->column),
                        (uint64_t)walk->column);
    else if (walk->shape->value_kind == VALUE_STAT)
        rank = statistic_value(element, extractor);
    else if (walk->shape->value_kind == VALUE_FLOAT)
        rank = float_rank((uint64_t)long_load(element));
    else
        rank = long_load(element);
    return walk->descending ? ~rank : rank;
}

static bool key_comes_first(const struct shape *shape, offset_t left, offset_t right)
{
    for (uint64_t column = 0; column < shape->key_count; column++) {
        offset_t a = element_key(shape, left, column);
        offset_t b = element_key(shape, right, column);
        int64_t order = shape->string_keys >> column & 1
                            ? string_compare(region_at(a), region_at(b))
                            : (key_rank(shape, a, column) > key_rank(shape, b, column)) -
                                  (key_rank(shape, a, column) < key_rank(shape, b, column));
        if (order)
            return order < 0;
    }
    return false;
}

/* Aggregates that tie go by key, and other elements by age. */
static COLD bool wins_tie(const struct walk *walk, offset_t left, offset_t right)
{
    if (sorts_strings(walk)) {
        int64_t order = string_compare(sort_string(walk, left), sort_string(walk, right));
        if (order)
            return walk->descending ? order > 0 : order < 0;
    }
    if (walk->shape->value_kind == VALUE_STAT)
        return key_comes_first(walk->shape, left, right);
    return entry_of(left)->stamp < entry_of(right)->stamp;
}

static struct item *item_at(const struct walk *walk, uint64_t number)
{
    return region_at(walk->items + number * sizeof(struct item));
}

static bool comes_first(const struct walk *walk, const struct item *left, const struct item *right)
{
    return left->rank != right->rank ? left->rank < right->rank
                                     : wins_tie(walk, left->element, right->element);
}

static void swap_items(struct item *a, struct item *b)
{
    int64_t rank = a->rank;
    offset_t element = a->element;
    a->rank = b->rank;
    a->element = b->element;
    b->rank = rank;
    b->element = element;
}

static void sift_down(const struct walk *walk, uint64_t parent)
{
    for (uint64_t child = parent * 2 + 1; child < walk->count; parent = child, child = parent * 2 + 1) {
        if (child + 1 < walk->count && comes_first(walk, item_at(walk, child + 1), item_at(walk, child)))
            child++;
        if (!comes_first(walk, item_at(walk, child), item_at(walk, parent)))
            return;
        swap_items(item_at(walk, child), item_at(walk, parent));
    }
}

/* A worker keeps one buffer per level of nested loops, as an offset with its capacity in the upper half. It
 * replaces a buffer that is too small. */
static offset_t buffer_for(struct context *context, uint64_t items)
{
    struct hit *hit = hit_of(context);
    struct worker *worker = worker_of(context);
    if (hit->walks >= sizeof worker->core / sizeof *worker->core) {
        error_raise(context, FAILURE_ERROR, "foreach loops are nested too deeply");
        return 0;
    }
    uint64_t *buffer = &worker->core[hit->walks++];
    if (!*buffer || *buffer >> 32 < items) {
        uint64_t capacity = items + items / 2 + 4;
        offset_t block = pool_take(capacity * sizeof(struct item));
        if (!block) {
            error_out_of_memory(context);
            return 0;
        }
        *buffer = block | capacity << 32;
    }
    return (uint32_t)*buffer;
}

HOT void walk_order(struct walk *walk, const struct shape *shape, int64_t column, uint64_t descending)
{
    walk->shape = shape;
    walk->column = column;
    walk->descending = descending;
}

void walk_start(struct context *context, struct walk *walk, offset_t table, uint64_t extractor,
                const word_t *slice, uint64_t given)
{
    uint64_t room = ((const struct table *)region_at(table))->count;
    walk->count = 0;
    walk->items = buffer_for(context, room);
    if (!walk->items)
        return;
    uint64_t index = index_of(table);
    for (uint64_t i = 0; i < slot_count(index) && walk->count < room; i++) {
        offset_t element = matching_element(index, i, walk->shape, slice, given);
        if (!element)
            continue;
        struct item *item = item_at(walk, walk->count++);
        item->rank = rank_of(walk, element, extractor);
        item->element = element;
    }
    for (uint64_t parent = walk->count / 2; parent > 0; parent--)
        sift_down(walk, parent - 1);
}

offset_t walk_next(struct walk *walk)
{
    if (!walk->count)
        return 0;
    offset_t element = item_at(walk, 0)->element;
    swap_items(item_at(walk, 0), item_at(walk, --walk->count));
    sift_down(walk, 0);
    return element;
}
