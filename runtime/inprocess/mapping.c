/* How much of the region a process has mapped.
 *
 * The whole would count against the program's limits, and mlockall() would fail or lock it all. So a process
 * maps a little more than the pool has handed out, far from anything else, and asks for more when it is about
 * to need it: see platform_catch_up(). */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/inprocess/space.h"
#include "support/system/process.h"

#define HEADROOM (UINT64_C(1) << 20)
/* The program's own mappings come from above, and would have to take this much before they were in the way.
 */
#define CLEARANCE (UINT64_C(256) << 30)

uint64_t mapping_whole_size(const struct space *space)
{
    return space->agents->memory->region.size + REGION_SLACK;
}

static uint64_t size_for(const struct space *space, uint64_t used)
{
    return used < space->agents->memory->region.size ? ROUND_UP(used, MAPPING_ALIGNMENT)
                                                     : mapping_whole_size(space);
}

static uint64_t pool_used(const struct space *space)
{
    const struct region *region = &space->agents->memory->region;
    uint64_t used = LOAD_ACQUIRE(region->header->pool_next);
    return used < region->size ? used : region->size;
}

uint64_t mapping_first_size(const struct space *space)
{
    return size_for(space, pool_used(space) + HEADROOM);
}

/* Sanitizers leave the top of the address space to the program, so the highest gap is the one to take. */
uint64_t mapping_find_open_address(pid_t tid)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, tid);
    uint64_t address = 0;
    for (size_t i = 1; i < mappings.count && strcmp(mappings.items[i - 1].path, "[stack]") != 0; i++)
        if (mappings.items[i].start - mappings.items[i - 1].end >= 2 * CLEARANCE)
            address = ROUND_UP(mappings.items[i].start - CLEARANCE, MAPPING_ALIGNMENT);
    arena_free(&arena);
    return address;
}

/* No offset that the pool gives out is beyond the whole. */
uint64_t mapping_reach(const struct space *space)
{
    return space->mapped == mapping_whole_size(space) ? UINT64_MAX : space->mapped;
}

static int64_t extend(struct injection *injection, struct space *space, uint64_t size)
{
    int64_t result = INJECT(injection, SYS_mremap, agent_region(space), space->mapped, size, 0);
    if (result >= 0) {
        space->mapped = size;
        PROCESS_WRITE(space, mapped, mapping_reach(space));
    }
    return result;
}

/* Tries for `wished` bytes, and settles for `needed`. */
static bool grow(const struct thread *thread, uint64_t needed, uint64_t wished)
{
    struct space *space = thread->space;
    struct injection injection;
    int64_t result = -EPERM;
    if (inject_begin(&injection, thread->tid, space->memory, agent_stub(space))) {
        /* What a locked mapping grows by would be locked too. */
        if (tracee_status(thread->tid, "VmLck", 10))
            INJECT(&injection, SYS_munlock, agent_region(space), space->mapped);
        result = extend(&injection, space, wished);
        if (result < 0 && needed > space->mapped)
            result = extend(&injection, space, needed);
        inject_end(&injection);
    }
    if (needed > space->mapped && result != -ESRCH)
        space_note_trouble(space, "cannot map more of the script's memory",
                           result == -EPERM ? "a seccomp filter forbids that" : strerror((int)-result));
    return needed <= space->mapped;
}

bool mapping_catch_up(const struct thread *thread)
{
    const struct space *space = thread->space;
    uint64_t used = pool_used(space);
    return size_for(space, used) <= space->mapped ||
           grow(thread, size_for(space, used), size_for(space, used + used / 2 + HEADROOM));
}

bool mapping_reach_address(const struct thread *thread, uint64_t address)
{
    uint64_t whole = mapping_whole_size(thread->space);
    uint64_t offset = address - agent_region(thread->space);
    return offset >= thread->space->mapped && offset < whole && grow(thread, whole, whole);
}

void mapping_complete(const struct thread *thread)
{
    uint64_t whole = mapping_whole_size(thread->space);
    if (thread->space->mapped < whole && process_is_unlimited(thread->tid, LIMIT_OF_ADDRESS_SPACE))
        grow(thread, 0, whole);
}

/* Another thread may have had it grow between the fork and our hearing of that. */
void mapping_inherit(const struct thread *child)
{
    struct space *space = child->space;
    struct injection injection;
    uint64_t own;
    if (!PROCESS_READ(space, mapped, &own) || own >= space->mapped || own % MAPPING_ALIGNMENT)
        return;
    if (inject_begin(&injection, child->tid, space->memory, agent_stub(space))) {
        INJECT(&injection, SYS_munmap, agent_region(space) + own, space->mapped - own);
        inject_end(&injection);
    }
    space->mapped = own;
}
