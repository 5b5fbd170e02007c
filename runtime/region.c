#include "runtime/region.h"

#include <string.h>

offset_t region_allocate(const struct region *region, uint64_t size)
{
    size = ROUND_UP(size, LOCK_BYTES);
    if (size > region->size || LOAD_ACQUIRE(region->header->pool_next) > region->size - size)
        return 0;
    offset_t block = FETCH_AND_ADD(region->header->pool_next, size);
    /* It is aligned already, unless a target has written over the pool. */
    return block <= region->size - size ? block & -sizeof block : 0;
}

offset_t region_add_worker(const struct region *region, uint64_t size)
{
    uint32_t number = region_worker_count(region);
    uint64_t gap = workers_get_own_spans(number, region->size) ? PREFETCH_SPAN : 0;
    offset_t worker = number < MAX_WORKERS ? region_allocate(region, size + gap) : 0;
    if (worker) {
        region->header->workers[number] = (uint32_t)worker;
        STORE_RELEASE(region->header->worker_count, number + 1);
        STORE_RELEASE(*region->worker_count, number + 1);
    }
    return worker;
}

uint32_t region_worker_count(const struct region *region)
{
    uint32_t count = LOAD_ACQUIRE(*region->worker_count);
    return count < MAX_WORKERS ? count : MAX_WORKERS;
}

offset_t region_worker_offset(const struct region *region, uint32_t number)
{
    return LOAD_ACQUIRE(region->header->workers[number]);
}

struct worker *region_worker(const struct region *region, uint32_t number)
{
    return region_place(region, region_worker_offset(region, number) & -(uint64_t)CACHE_LINE_BYTES);
}

bool region_add_notice(const struct region *region, const void *bytes, size_t size)
{
    offset_t offset = region_allocate(region, sizeof(struct notice) + size);
    if (!offset)
        return false;
    struct notice *notice = region_place(region, offset);
    *notice = (struct notice){LOAD_ACQUIRE(region->header->notices), (uint32_t)size};
    memcpy(notice->bytes, bytes, size);
    STORE_RELEASE(region->header->notices, (uint32_t)offset);
    return true;
}

/* NULL if the script keeps no such set, or that is no process. */
static uint64_t *target_word(const struct region *region, int64_t pid)
{
    offset_t set = LOAD_ACQUIRE(region->header->target_set);
    return set && pid >= 0 && pid < PID_LIMIT
               ? region_place(region, set + (uint64_t)pid / 64 * sizeof(uint64_t))
               : NULL;
}

bool region_has_target(const struct region *region, int64_t pid)
{
    uint64_t *word = target_word(region, pid);
    return word && LOAD_ACQUIRE(*word) >> pid % 64 & 1;
}

void region_note_target(const struct region *region, int64_t pid, bool is_member)
{
    uint64_t *word = target_word(region, pid);
    if (!word)
        return;
    uint64_t bit = UINT64_C(1) << pid % 64;
    if (is_member)
        __atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_and(word, ~bit, __ATOMIC_SEQ_CST);
}

uint64_t region_losses(const struct region *region, enum loss loss)
{
    uint64_t total = LOAD_ACQUIRE(region->header->losses[loss]);
    for (uint32_t i = 0; i < region_worker_count(region); i++)
        total += LOAD_ACQUIRE(region_worker(region, i)->losses[loss]);
    return total;
}
