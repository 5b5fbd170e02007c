/* A jump back to a function's entry leaves a *mark*, by which the entry knows that this is no new call.
 *
 * A mark is a hash of the process and the stack pointer, and lasts only from the one hit to the next. So a
 * small table of rows will do, which costs far less to compile than that of the calls in progress. */
#include "runtime/core/context/loops.h"

static inline uint64_t *row_of(uint64_t mark)
{
    const struct loop_table *table = &core_settings.loops;
    return region_at(table->start + (mark >> 32 & (table->row_count - 1)) * LOOP_ROW_BYTES);
}

/* The place in the row that has this value, or LOOP_WAYS. */
static inline HOT uint64_t search(const uint64_t *row, uint64_t wanted)
{
#pragma clang loop unroll(full)
    for (uint64_t way = 0; way < LOOP_WAYS; way++)
        if (LOAD_UNORDERED(row[way]) == wanted)
            return way;
    return LOOP_WAYS;
}

/* A thread that never got to the entry has left its mark behind, so a full row gives one up. */
HOT void loop_put_mark(uint64_t mark)
{
    uint64_t *row = row_of(mark);
    if (search(row, mark) < LOOP_WAYS)
        return;
#pragma clang loop unroll(full)
    for (uint64_t way = 0; way < LOOP_WAYS; way++)
        if (!LOAD_UNORDERED(row[way]) && COMPARE_AND_SWAP(row[way], 0, mark) == 0)
            return;
    uint64_t *lost = &region_header()->losses[LOSS_ENTRY_ROOM];
    FETCH_AND_ADD(*lost, 1);
    STORE_UNORDERED(row[LOAD_UNORDERED(*lost) % LOOP_WAYS], mark);
}

HOT bool loop_take_mark(uint64_t mark)
{
    uint64_t *row = row_of(mark);
    uint64_t way = search(row, mark);
    if (way < LOOP_WAYS)
        COMPARE_AND_SWAP(row[way], mark, 0);
    return way < LOOP_WAYS;
}
