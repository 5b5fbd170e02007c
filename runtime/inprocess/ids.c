/* Telling a thread its ids, namespaces and cgroup.
 *
 * An answer takes a round trip to the supervisor, so a busy thread keeps its last one. It stops keeping it
 * before anything that the targets do could change it:
 *
 *   setuid(), setns() and their kin   a hook starts a new generation of the process's ids
 *   a move to another cgroup          a hook names the process a mover, until it has closed the cgroup's file
 *   the end of its parent             the parent stops as it exits
 *
 * What other processes do, and system calls that go past the C library, are seen by ids_refresh(). */
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "runtime/inprocess/space.h"
#include "runtime/select/placement.h"
#include "support/system/clock.h"
#include "support/system/file.h"

enum {
    /* A thread that asks for its ids less often than this always gets them afresh. */
    ASKS_BEFORE_KEEPING = 64
};

/* A hook runs before the file is opened, and the thread may then have to wait for a CPU. */
#define TIME_TO_OPEN (50 * MILLISECOND)
/* A first thread that exits alone leaves its process the parent. */
#define TIME_TO_EXIT (2 * SECOND)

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

static bool may_keep(const struct thread *thread)
{
    const struct asked_ids *asked = &thread->ids;
    return asked->count > ASKS_BEFORE_KEEPING &&
           !(asked->more & IDS_PLACEMENT && thread->space->agents->movers.count) &&
           !(asked->parent == asked->leaving_parent && clock_now() - asked->parent_left < TIME_TO_EXIT);
}

static void write_ids(struct thread *thread)
{
    struct subject subject = {0};
    if (!tracee_describe_ids(thread->tid, &subject))
        return;
    thread->ids.parent = (pid_t)subject.ppid;
    struct agent_ids ids = {.ppid = (uint32_t)subject.ppid,
                            .uid = (uint32_t)subject.uid,
                            .gid = (uint32_t)subject.gid,
                            .euid = (uint32_t)subject.euid,
                            .egid = (uint32_t)subject.egid,
                            .generation = may_keep(thread) ? thread->ids.generation : 0,
                            .more = thread->ids.more};
    for (size_t kind = 0; ids.more & IDS_NAMESPACES && kind < NAMESPACE_KINDS; kind++)
        ids.namespaces[kind] = find_namespace(thread->tid, kind);
    if (ids.more & IDS_PLACEMENT)
        add_placement(thread, &ids);
    THREAD_WRITE(thread, ids, ids);
}

void ids_give(struct thread *thread, uint32_t more)
{
    uint32_t generation = 0;
    PROCESS_READ(thread->space, ids_generation, &generation);
    thread->ids.count = generation == thread->ids.generation ? thread->ids.count + 1 : 1;
    thread->ids.generation = generation;
    thread->ids.more |= more;
    write_ids(thread);
}

void ids_drop_if_unsure(const struct thread *thread)
{
    if (thread->ids.count > ASKS_BEFORE_KEEPING && !may_keep(thread))
        THREAD_WRITE(thread, ids.generation, 0);
}

void ids_refresh(struct thread *thread)
{
    if (!thread->ids.count)
        return;
    struct worker *worker = region_place(&thread->space->agents->memory->region, thread->worker);
    bool was_keeping = thread->ids.count > ASKS_BEFORE_KEEPING;
    if (!COMPARE_AND_SWAP(worker->has_used_ids, true, false))
        thread->ids.count = 0;
    if (was_keeping)
        write_ids(thread);
}

void ids_note_exit(struct thread *thread, pid_t process)
{
    if (thread->ids.parent != process)
        return;
    thread->ids.leaving_parent = process;
    thread->ids.parent_left = clock_now();
    ids_drop_if_unsure(thread);
}

void ids_note_mover(const struct thread *thread)
{
    struct agents *agents = thread->space->agents;
    vector_each(mover, &agents->movers) {
        if (mover->pid == thread->pid) {
            mover->since = clock_now();
            return;
        }
    }
    vector_push(&agents->arena, &agents->movers, (struct mover){thread->pid, clock_now()});
}

static bool has_cgroup_open(pid_t pid)
{
    struct arena arena = {0};
    pid = process_live_thread(pid);
    pid_list descriptors = pid_list_of_folder(&arena, arena_printf(&arena, "/proc/%d/fd", pid));
    bool has = false;
    vector_each(descriptor, &descriptors) {
        const char *link = arena_printf(&arena, "/proc/%d/fd/%d", pid, *descriptor);
        const char *path = file_read_link(&arena, link);
        struct statfs system;
        has |= path && cgroup_file_moves_tasks(path, strlen(path)) && statfs(link, &system) == 0 &&
               (system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC);
    }
    arena_free(&arena);
    return has;
}

void ids_review_movers(struct agents *agents)
{
    for (size_t i = agents->movers.count; i-- > 0;) {
        struct mover *mover = &agents->movers.items[i];
        if (clock_now() - mover->since >= TIME_TO_OPEN && !has_cgroup_open(mover->pid))
            *mover = agents->movers.items[--agents->movers.count];
    }
}
