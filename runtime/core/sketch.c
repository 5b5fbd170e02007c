/* What @percentile keeps: counts of values in buckets that are 1/64 of their magnitude wide, so the middle of
 * a bucket is within 0.8% of any value in it. Buckets come in pages, one per power of two and sign, which
 * exist only once they are used. */
#include "runtime/core/core.h"

enum {
    BUCKETS_BYTES = SKETCH_BUCKETS * sizeof(uint64_t),
    ROOT_BITS = 6
};

/* Pages are in the order of their values, with the negative ones mirrored below the middle. */
static uint32_t *page_at(offset_t sketch, uint64_t page)
{
    return region_at(sketch + page * sizeof(uint32_t));
}

static uint64_t *count_at(offset_t page, uint64_t bucket)
{
    return region_at(page + bucket * sizeof(uint64_t));
}

static uint64_t position_of(int64_t value)
{
    uint64_t size = value < 0 ? ~(uint64_t)value : (uint64_t)value;
    uint64_t shift = size < 2 * SKETCH_BUCKETS ? 0 : 63 - ROOT_BITS - (uint64_t)__builtin_clzll(size);
    uint64_t distance = shift * SKETCH_BUCKETS + (size >> shift);
    uint64_t middle = SKETCH_PAGES / 2 * SKETCH_BUCKETS;
    return value < 0 ? middle - 1 - distance : middle + distance;
}

static int64_t value_at(uint64_t position)
{
    uint64_t middle = SKETCH_PAGES / 2 * SKETCH_BUCKETS;
    uint64_t distance = position < middle ? middle - 1 - position : position - middle;
    uint64_t shift = distance < 2 * SKETCH_BUCKETS ? 0 : distance / SKETCH_BUCKETS - 1;
    uint64_t size = ((distance - shift * SKETCH_BUCKETS) << shift) + (UINT64_C(1) << shift >> 1);
    return (int64_t)(position < middle ? ~size : size);
}

/* An element's pages come from its table. A single aggregate has no table, and keeps its pages for good. */
static offset_t obtain_page(struct context *context, offset_t table, offset_t sketch, uint64_t number)
{
    offset_t page = *page_at(sketch, number);
    if (page)
        return page;
    page = table ? heap_take(context, &((struct table *)region_at(table))->heap, BUCKETS_BYTES)
                 : pool_take(BUCKETS_BYTES);
    if (!page) {
        error_out_of_memory(context);
        return 0;
    }
    clear_words(region_at(page), SKETCH_BUCKETS);
    COMPILER_BARRIER();
    STORE_UNORDERED(*page_at(sketch, number), (uint32_t)page);
    return page;
}

void sketch_add(struct context *context, offset_t table, offset_t sketch, int64_t value)
{
    uint64_t position = position_of(value);
    offset_t page = obtain_page(context, table, sketch, position / SKETCH_BUCKETS);
    if (page)
        ++*count_at(page, position % SKETCH_BUCKETS);
}

void sketch_merge_page(struct context *context, offset_t table, offset_t into, uint64_t number,
                       const word_t *counts)
{
    offset_t page = obtain_page(context, table, into, number);
    for (uint64_t i = 0; page && i < SKETCH_BUCKETS; i++)
        *count_at(page, i) += counts[i];
}

void sketch_merge(struct context *context, offset_t table, offset_t into, offset_t from)
{
    for (uint64_t i = 0; i < SKETCH_PAGES; i++) {
        offset_t part = *page_at(from, i);
        if (part)
            sketch_merge_page(context, table, into, i, region_at(part));
    }
}

void sketch_clear(offset_t table, offset_t sketch)
{
    for (uint64_t i = 0; i < SKETCH_PAGES; i++) {
        offset_t page = *page_at(sketch, i);
        if (page && table) {
            *page_at(sketch, i) = 0;
            heap_give(&((struct table *)region_at(table))->heap, page, BUCKETS_BYTES);
        } else if (page) {
            clear_words(region_at(page), SKETCH_BUCKETS);
        }
    }
}

int64_t sketch_value_of_rank(offset_t sketch, uint64_t rank)
{
    uint64_t seen = 0;
    for (uint64_t i = 0; i < SKETCH_PAGES; i++) {
        offset_t page = *page_at(sketch, i);
        for (uint64_t j = 0; page && j < SKETCH_BUCKETS; j++) {
            seen += *count_at(page, j);
            if (seen >= rank)
                return value_at(i * SKETCH_BUCKETS + j);
        }
    }
    return INT64_MAX;
}
