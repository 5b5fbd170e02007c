/* The answers to a thread's requests that need nothing but its process. abi/inprocess/agent.h lists them. */
#include <linux/rseq.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/inprocess/space.h"
#include "support/system/clock.h"

struct agent_request request_read(const struct thread *thread)
{
    struct agent_request request;
    uint32_t before;
    uint32_t after;
    /* The thread may be running, and have replaced one request by the next during a read. */
    if (!THREAD_READ(thread, request.serial, &before) || !THREAD_READ(thread, request, &request) ||
        !request.kind || request.answered == before || !THREAD_READ(thread, request.serial, &after) ||
        before != after)
        return (struct agent_request){0};
    return request;
}

void request_answer(const struct thread *thread, const struct agent_request *request, int64_t result)
{
    THREAD_WRITE(thread, request.result, result);
    THREAD_WRITE(thread, request.answered, request->serial);
}

/* ---- The clock. A process can come into another time namespace by fork, exec or setns(). ---- */

void request_give_clock(const struct thread *thread)
{
    if (!(thread->space->agents->bundle->needs & NEEDS_STEADY_CLOCK))
        return;
    PROCESS_WRITE(thread->space, clock_lead, clock_lead_of(thread->tid));
    PROCESS_WRITE(thread->space, clock_lead_is_stale, false);
}

int64_t request_give_time(const struct thread *thread, bool is_wall)
{
    int64_t wall = clock_wall();
    int64_t steady = clock_steady();
    PROCESS_WRITE(thread->space, told_wall_time, wall);
    PROCESS_WRITE(thread->space, told_steady_time, steady);
    return is_wall ? wall : steady;
}

void request_shun_slow_clock(const struct thread *thread)
{
    if (!clock_takes_system_call())
        return;
    request_give_time(thread, false);
    PROCESS_WRITE(thread->space, clock_gettime, 0);
}

/* ---- What is readable ---- */

typedef VECTOR(struct address_range) address_ranges;

static address_ranges readable_ranges(struct arena *arena, const mapping_list *mappings)
{
    address_ranges ranges = {0};
    vector_each(mapping, mappings) {
        if (!mapping->is_readable && !mapping->is_writable)
            continue;
        if (ranges.count && vector_last(&ranges).end == mapping->start)
            vector_last(&ranges).end = mapping->end;
        else
            vector_push(arena, &ranges, (struct address_range){mapping->start, mapping->end});
    }
    return ranges;
}

bool request_list_ranges(const struct thread *thread, uint64_t address)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, thread->tid);
    address_ranges ranges = readable_ranges(&arena, &mappings);
    /* A process that hides its mappings is left with faults. */
    if (!ranges.count)
        vector_push(&arena, &ranges, (struct address_range){0, UINT64_MAX});
    size_t next = 0;
    while (next < ranges.count && ranges.items[next].end <= address)
        next++;
    bool is_readable = next < ranges.count && ranges.items[next].start <= address;
    /* If they do not all fit, those around the address are listed. */
    size_t count = ranges.count < AGENT_RANGES ? ranges.count : AGENT_RANGES;
    size_t first = next > count / 2 ? next - count / 2 : 0;
    first = first < ranges.count - count ? first : ranges.count - count;
    space_write(thread->space, PROCESS_FIELD(thread->space, readable), ranges.items + first,
                count * sizeof *ranges.items);
    PROCESS_WRITE(thread->space, readable_count, count);
    arena_free(&arena);
    return is_readable;
}

/* ---- Writes, under -g ---- */

/* Unlike a write through /proc, this one fails where the program's own would. */
bool request_write(const struct thread *thread, uint64_t to, uint64_t from, uint64_t size)
{
    char *bytes = size <= REGION_SLACK ? memory_resize(NULL, size + 1) : NULL;
    bool ok = bytes && tracee_read(thread->space->memory, from, bytes, size) &&
              process_vm_writev(thread->tid, &(struct iovec){bytes, size}, 1,
                                &(struct iovec){(void *)to, size}, 1, 0) == (ssize_t)size;
    free(bytes);
    return ok;
}

/* ---- The CPU. The kernel tells a thread that has an area for restartable sequences, as glibc's do. ---- */

int64_t request_give_cpu(const struct thread *thread)
{
    struct __ptrace_rseq_configuration area = {0};
    syscall(SYS_ptrace, PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof area, &area);
    THREAD_WRITE(thread, cpu_place,
                 area.rseq_abi_pointer ? area.rseq_abi_pointer + offsetof(struct rseq, cpu_id) : 0);
    return (int64_t)tracee_cpu(thread->tid);
}
