/* Memory inside the region.
 *
 * A thread can be killed at any instruction, so there is no shared free list to guard. The pool only hands
 * memory out, with one atomic addition, and each table recycles what it has taken. */
#include "runtime/core/core.h"

enum {
    LINE = 64,
    SMALL_STEP = 16,
    SMALL_LIMIT = 256,
    SMALL_CLASSES = SMALL_LIMIT / SMALL_STEP,
    FIRST_CHUNK = 512,
    LARGEST_CHUNK = 64 * 1024,
};

COLD offset_t pool_take(uint64_t size)
{
    uint64_t end = core_settings.region_mask + 1;
    size = (size + LINE - 1) & -(uint64_t)LINE;
    /* Looking first keeps one huge request from using up what smaller ones could have. */
    if (size > end || LOAD_UNORDERED(region_header()->pool_next) > end - size)
        return 0;
    offset_t block = FETCH_AND_ADD(region_header()->pool_next, size);
    return block <= end - size && platform_catch_up() ? block : 0;
}

/* `own_memory` is the start of what is left of the worker's span. */
static offset_t take_for_worker(struct context *context, uint64_t size)
{
    const struct region_header *header = region_header();
    struct worker *worker = worker_of(context);
    if (size >= PREFETCH_SPAN || !workers_get_own_spans(header->worker_count, core_settings.region_mask + 1))
        return pool_take(size);
    offset_t block = worker->own_memory;
    if (-block % PREFETCH_SPAN < size) {
        /* If another worker takes memory in between, the span is not aligned, and serves this once. */
        uint64_t padding = -LOAD_UNORDERED(header->pool_next) % PREFETCH_SPAN;
        offset_t span = pool_take(padding + PREFETCH_SPAN);
        if (!span || (span + padding) % PREFETCH_SPAN)
            return span ? span : pool_take(size);
        block = span + padding;
    }
    worker->own_memory = block + size;
    return block;
}

/* Small sizes go up in steps, and larger ones double. */
static uint64_t size_class(uint64_t size)
{
    if (size <= SMALL_LIMIT)
        return size ? (size - 1) / SMALL_STEP : 0;
    uint64_t class = SMALL_CLASSES;
    for (uint64_t room = UINT64_C(2) * SMALL_LIMIT; room < size && class < HEAP_CLASSES - 1; room *= 2)
        class += 1;
    return class;
}

static uint64_t class_size(uint64_t class)
{
    return class < SMALL_CLASSES ? (class + 1) * SMALL_STEP
                                 : (uint64_t)SMALL_LIMIT << (class - SMALL_CLASSES + 1);
}

offset_t heap_take(struct context *context, struct heap *heap, uint64_t size)
{
    uint64_t class = size_class(size);
    offset_t block = heap->free[class];
    if (block) {
        heap->free[class] = *(uint32_t *)region_at(block);
        return block;
    }
    size = class_size(class);
    if (size >= FIRST_CHUNK)
        return take_for_worker(context, size);
    if (heap->next + size > heap->end) {
        uint64_t chunk_size = smaller(heap->chunk_size * UINT64_C(2) + FIRST_CHUNK, LARGEST_CHUNK);
        offset_t chunk = take_for_worker(context, chunk_size);
        if (!chunk)
            return 0;
        /* In this order, the heap is sound wherever a kill lands. */
        heap->end = 0;
        COMPILER_BARRIER();
        heap->next = (uint32_t)chunk;
        COMPILER_BARRIER();
        heap->end = (uint32_t)(chunk + chunk_size - 1);
        heap->chunk_size = (uint32_t)chunk_size;
    }
    block = heap->next;
    heap->next = (uint32_t)(block + size);
    return block;
}

void heap_give(struct heap *heap, offset_t block, uint64_t size)
{
    uint64_t class = size_class(size);
    *(uint32_t *)region_at(block) = heap->free[class];
    COMPILER_BARRIER();
    heap->free[class] = (uint32_t)block;
}
