/* The answers to a thread's requests that need nothing but its process. abi/inprocess/agent.h lists them. */
#include <linux/rseq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/inprocess/space.h"
#include "runtime/select/placement.h"
#include "support/system/clock.h"

enum {
    /* A thread that asks for its ids less often than this always gets them afresh. */
    ASKS_BEFORE_KEEPING = 64
};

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

/* ---- Ids. One that is kept is dropped at once by the hooks on setuid() and its kin. Whatever else changes
 * it is noticed by request_refresh_ids(). ---- */

static uint32_t find_namespace(pid_t tid, size_t kind)
{
    static const char *const NAMES[NAMESPACE_KINDS] = {"cgroup", "ipc",  "mnt",  "net",
                                                       "pid",    "time", "user", "uts"};
    char path[sizeof "/proc/-2147483648/ns/cgroup"];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/ns/%s", tid, NAMES[kind]);
    return stat(path, &status) == 0 ? (uint32_t)status.st_ino : 0;
}

static void add_placement(const struct thread *thread, struct agent_ids *ids)
{
    struct thread_placement placement;
    placement_read(thread->tid, &placement);
    ids->own_pid = placement.own_pid;
    ids->own_tid = placement.own_tid;
    struct agent_cgroup cgroup = {.id = placement.cgroup_id};
    memcpy(cgroup.path, placement.cgroup, sizeof cgroup.path);
    struct agent_cgroup known[AGENT_CGROUPS] = {0};
    PROCESS_READ(thread->space, cgroups, &known);
    for (ids->cgroup = 0; ids->cgroup < AGENT_CGROUPS; ids->cgroup++)
        if (memcmp(&known[ids->cgroup], &cgroup, sizeof cgroup) == 0)
            return;
    PROCESS_READ(thread->space, next_cgroup, &ids->cgroup);
    ids->cgroup %= AGENT_CGROUPS;
    space_write(thread->space, PROCESS_FIELD(thread->space, cgroups) + ids->cgroup * sizeof cgroup, &cgroup,
                sizeof cgroup);
    PROCESS_WRITE(thread->space, next_cgroup, ids->cgroup + 1);
}

static void write_ids(const struct thread *thread, uint32_t generation)
{
    struct subject subject = {0};
    if (!tracee_describe_ids(thread->tid, &subject))
        return;
    struct agent_ids ids = {(uint32_t)subject.ppid,
                            (uint32_t)subject.uid,
                            (uint32_t)subject.gid,
                            (uint32_t)subject.euid,
                            (uint32_t)subject.egid,
                            generation,
                            thread->more_ids,
                            {0},
                            0,
                            0,
                            0};
    for (size_t kind = 0; ids.more & IDS_NAMESPACES && kind < NAMESPACE_KINDS; kind++)
        ids.namespaces[kind] = find_namespace(thread->tid, kind);
    if (ids.more & IDS_PLACEMENT)
        add_placement(thread, &ids);
    THREAD_WRITE(thread, ids, ids);
}

void request_give_ids(struct thread *thread)
{
    uint32_t generation = 0;
    PROCESS_READ(thread->space, ids_generation, &generation);
    thread->asks_for_ids = generation == thread->ids_generation ? thread->asks_for_ids + 1 : 1;
    thread->ids_generation = generation;
    write_ids(thread, thread->asks_for_ids > ASKS_BEFORE_KEEPING ? generation : 0);
}

void request_refresh_ids(struct thread *thread)
{
    if (!thread->asks_for_ids)
        return;
    struct worker *worker = region_place(&thread->space->agents->memory->region, thread->worker);
    bool has_used = COMPARE_AND_SWAP(worker->has_used_ids, true, false);
    if (thread->asks_for_ids > ASKS_BEFORE_KEEPING)
        write_ids(thread, has_used ? thread->ids_generation : 0);
    if (!has_used)
        thread->asks_for_ids = 0;
}

/* ---- The clock. A process can come into another time namespace by fork, exec or setns(). ---- */

void request_give_clock(const struct thread *thread)
{
    if (!(thread->space->agents->bundle->needs & NEEDS_STEADY_CLOCK))
        return;
    PROCESS_WRITE(thread->space, clock_lead, clock_lead_of(thread->tid));
    PROCESS_WRITE(thread->space, clock_lead_is_stale, false);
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
