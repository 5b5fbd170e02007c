/* The pool and the heaps of the core. The model is a map of which bytes are in use. */
#include <string.h>

#include "testsuite/unit/core/region.h"
#include "testsuite/unit/unit.h"

struct block {
    offset_t offset;
    uint64_t size;
};

static bool is_in_use[TEST_REGION_BYTES];

static bool is_all(const void *bytes, uint64_t size, uint8_t value)
{
    for (uint64_t i = 0; i < size; i++)
        if (((const uint8_t *)bytes)[i] != value)
            return false;
    return true;
}

static struct block use(offset_t offset, uint64_t size)
{
    CHECK(offset >= sizeof(struct region_header) && offset + size <= TEST_REGION_BYTES);
    CHECK_EQUAL(offset % sizeof(uint64_t), 0);
    CHECK(is_all(is_in_use + offset, size, false));
    memset(is_in_use + offset, true, size);
    memset(region_at(offset), (uint8_t)size, size);
    return (struct block){offset, size};
}

static void give(struct heap *heap, struct block block)
{
    CHECK(is_all(region_at(block.offset), block.size, (uint8_t)block.size));
    memset(is_in_use + block.offset, false, block.size);
    heap_give(heap, block.offset, block.size);
}

struct traffic {
    uint64_t largest;
    uint32_t workers; /* with many, none gets pages of its own */
};

/* Two heaps take turns, as two arrays of a script do. */
static void churn(const void *data)
{
    const struct traffic *traffic = data;
    struct context *context = test_region_start();
    struct heap heaps[2] = {0};
    struct block blocks[200] = {0};
    region_header()->worker_count = traffic->workers;
    for (int turn = 0; turn < 10000; turn++) {
        uint64_t number = unit_random(sizeof blocks / sizeof *blocks);
        uint64_t size = 1 + unit_random(traffic->largest);
        if (blocks[number].offset)
            give(&heaps[number % 2], blocks[number]);
        blocks[number] = use(heap_take(context, &heaps[number % 2], size), size);
    }
}

UNIT_CASE(small_blocks_never_overlap, churn, struct traffic, 300, 1)
UNIT_CASE(large_blocks_never_overlap, churn, struct traffic, 10000, 1)
UNIT_CASE(blocks_never_overlap_among_many_workers, churn, struct traffic, 2000, MAX_WORKERS)

UNIT_TEST(a_block_of_any_size_is_used_again)
{
    struct context *context = test_region_start();
    struct heap heap = {0};
    for (uint64_t size = 1; size < 5000; size++) {
        struct block block = use(heap_take(context, &heap, size), size);
        give(&heap, block);
        CHECK_EQUAL(heap_take(context, &heap, size), block.offset);
        heap_give(&heap, block.offset, size);
    }
}

UNIT_TEST(the_pool_gives_zeroed_memory_until_it_ends)
{
    test_region_start();
    uint64_t size = 4096;
    uint64_t expected = (TEST_REGION_BYTES - test_region_used()) / size;
    uint64_t count = 0;
    for (offset_t block; (block = pool_take(size)); count++) {
        CHECK(is_all(region_at(block), size, 0));
        use(block, size - 1);
    }
    CHECK_EQUAL(count, expected);
}

UNIT_TEST(a_request_that_is_too_large_takes_nothing)
{
    struct context *context = test_region_start();
    struct heap heap = {0};
    uint64_t used = test_region_used();
    CHECK_EQUAL(pool_take(TEST_REGION_BYTES), 0);
    CHECK_EQUAL(heap_take(context, &heap, UINT64_C(1) << 40), 0);
    CHECK_EQUAL(test_region_used(), used);
}

UNIT_TEST(a_full_heap_still_recycles)
{
    struct context *context = test_region_start();
    struct heap heap = {0};
    struct block last = {0};
    uint64_t total = 0;
    for (offset_t block; (block = heap_take(context, &heap, 240)); total += 240)
        last = use(block, 240);
    CHECK(total > TEST_REGION_BYTES / 100 * 95);
    give(&heap, last);
    CHECK_EQUAL(heap_take(context, &heap, 240), last.offset);
    CHECK_EQUAL(heap_take(context, &heap, 240), 0);
}
