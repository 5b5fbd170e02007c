/* Samples a program's allocations by their bytes.
 *
 * The bytes that a thread asks for lie along a line, with points on it at random. An allocation that covers a
 * point is a sample, and stands for the distance to the next. One that is large beside that distance is
 * always a sample, and stands for itself. The distance grows while samples take more than a small share of
 * the time.
 */
#include "abi/inprocess/heap_gate.h"
#include "arch/core.h"
#include "runtime/programs/heap/interface.h"
#include "runtime/programs/image/adapter.h"

enum {
    SHORTEST_INTERVAL = 1 << 14,
    LONGEST_INTERVAL = 1 << 24,
    SHARE_OF_TIME = 200, /* one part in so many */
    BLOCKS_AT_MARK = 8,
    BLOCKS_FOR_DOUBLING = 256,
};

struct heap_imports {
    HEAP_IMPORTS(IMPORT_FIELD)
};

struct heap_imports heap __asm__("adapter_imports");

/* Threads that share one may lose each other's changes, which only moves the next point. */
struct budget {
    _Alignas(1 << HEAP_BUDGET_SHIFT) uint64_t left;
    uint64_t interval;    /* the mean distance, or 0 before the first call */
    uint64_t last_sample; /* in ticks */
    uint64_t last_block;
};

struct budget heap_budgets[1 << HEAP_BUDGET_BITS];
/* The samples that have yet to be freed, and how many of them have each mark. */
static uint64_t blocks[1 << HEAP_MARK_BITS][BLOCKS_AT_MARK];
uint8_t heap_marks[1 << HEAP_MARK_BITS];
static uint64_t block_count;

/* ---- Blocks ---- */

static bool exchange(uint64_t block, uint64_t from, uint64_t to)
{
    uint32_t mark = heap_mark_number(block);
    for (uint64_t *slot = blocks[mark]; slot < blocks[mark] + BLOCKS_AT_MARK; slot++) {
        if (LOAD_ACQUIRE(*slot) == from && COMPARE_AND_SWAP(*slot, from, to) == from) {
            FETCH_AND_ADD(heap_marks[mark], to ? 1 : UINT8_MAX);
            FETCH_AND_ADD(block_count, to ? 1 : UINT64_MAX);
            return true;
        }
    }
    return false;
}

/* This comes first, since another thread can get the address as soon as it is free. */
static void release(uint64_t block)
{
    if (block && exchange(block, block, 0) && adapter_services() & SERVICE(HEAP_RELEASED))
        STAP_PROBE1(heap, __released, block);
}

/* ---- Samples ---- */

typedef uint64_t allocator(uint64_t first, uint64_t second, uint64_t third);

static uint64_t random_below(uint64_t limit)
{
    uint64_t mixed = cpu_ticks() * 0x9fb21c651e98df25;
    return ((mixed ^ mixed >> 29) * 0x9fb21c651e98df25 >> 32) * limit >> 32;
}

/* The bytes that a call stands for, or 0 if it is no sample. The gate has subtracted its size. */
static uint64_t weigh(struct budget *budget, uint64_t size)
{
    uint64_t left = LOAD_UNORDERED(budget->left) + size;
    uint64_t interval = LOAD_UNORDERED(budget->interval);
    if (!interval || left > 2 * (uint64_t)LONGEST_INTERVAL) {
        interval = interval ? interval : SHORTEST_INTERVAL;
        left = 1 + random_below(interval);
        STORE_UNORDERED(budget->interval, interval);
    }
    uint64_t weight = size;
    if (size < 2 * interval) {
        for (weight = 0; left + weight <= size;)
            weight += interval / 2 + random_below(interval);
        left += weight - size;
    }
    STORE_UNORDERED(budget->left, left);
    return weight;
}

static void adapt_interval(struct budget *budget, uint64_t start, uint64_t end)
{
    uint64_t pause = start - LOAD_UNORDERED(budget->last_sample);
    uint64_t interval = LOAD_UNORDERED(budget->interval);
    uint64_t enough = (end - start + 1) * SHARE_OF_TIME;
    if (pause < enough)
        interval += interval / 2;
    for (; pause > 2 * enough; pause /= 2)
        interval /= 2;
    uint64_t doublings = LOAD_UNORDERED(block_count) / BLOCKS_FOR_DOUBLING;
    uint64_t shortest = (uint64_t)SHORTEST_INTERVAL << (doublings < 16 ? doublings : 16);
    interval = interval < shortest ? shortest : interval;
    STORE_UNORDERED(budget->interval, interval < LONGEST_INTERVAL ? interval : LONGEST_INTERVAL);
    STORE_UNORDERED(budget->last_sample, end);
}

enum result_kind {
    GIVES_BLOCK,
    STORES_BLOCK, /* at its first argument, and gives an error */
};

/* A function may leave its work to another, as realloc() can to malloc(). Its bytes are then on the line
 * twice, and only those of the inner call count. */
static bool sample(struct hooked_call *call, allocator *allocate, uint64_t size, enum result_kind kind)
{
    struct budget *budget = &heap_budgets[heap_budget_number((uint64_t)&call->return_address)];
    uint64_t weight = weigh(budget, size);
    if (!weight || !(adapter_services() & SERVICE(HEAP_ALLOCATED)))
        return false;
    uint64_t left = LOAD_UNORDERED(budget->left);
    STORE_UNORDERED(budget->last_block, 0);
    uint64_t result = allocate(call->arguments[0], call->arguments[1], call->arguments[2]);
    uint64_t block = kind == GIVES_BLOCK ? result
                     : (uint32_t)result  ? 0
                                         : *(const uint64_t *)call->arguments[0];
    call->arguments[0] = result;
    if (!block || LOAD_UNORDERED(budget->left) == left - size || LOAD_UNORDERED(budget->last_block) == block)
        return true;
    uint64_t start = cpu_ticks();
    uint64_t followed = exchange(block, 0, block) ? block : 0;
    STAP_PROBE2(heap, __allocated, followed, weight);
    STORE_UNORDERED(budget->last_block, block);
    adapt_interval(budget, start, cpu_ticks());
    return true;
}

/* ---- The hooks ---- */

typedef bool heap_hook(struct hooked_call *call, allocator *allocate);
heap_hook on_malloc, on_calloc, on_realloc, on_memalign, on_posix_memalign, on_free;

bool on_malloc(struct hooked_call *call, allocator *allocate)
{
    return sample(call, allocate, call->arguments[0], GIVES_BLOCK);
}

bool on_calloc(struct hooked_call *call, allocator *allocate)
{
    return sample(call, allocate, call->arguments[0] * call->arguments[1], GIVES_BLOCK);
}

bool on_realloc(struct hooked_call *call, allocator *allocate)
{
    release(call->arguments[0]);
    return sample(call, allocate, call->arguments[1], GIVES_BLOCK);
}

bool on_memalign(struct hooked_call *call, allocator *allocate)
{
    return sample(call, allocate, call->arguments[1], GIVES_BLOCK);
}

bool on_posix_memalign(struct hooked_call *call, allocator *allocate)
{
    return sample(call, allocate, call->arguments[2], STORES_BLOCK);
}

bool on_free(struct hooked_call *call, allocator *allocate)
{
    (void)allocate;
    release(call->arguments[0]);
    return false;
}

void adapter_wake(void)
{
}
