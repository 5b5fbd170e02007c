/* The table of traced threads. */
#include <stdlib.h>
#include <string.h>

#include "runtime/follow/state.h"
#include "runtime/tracee.h"

static size_t position_of(const struct supervisor *supervisor, pid_t tid)
{
    size_t low = 0;
    for (size_t high = supervisor->tasks.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (supervisor->tasks.items[middle]->tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct task *task_find(const struct supervisor *supervisor, pid_t tid)
{
    size_t at = position_of(supervisor, tid);
    return at < supervisor->tasks.count && supervisor->tasks.items[at]->tid == tid
               ? supervisor->tasks.items[at]
               : NULL;
}

struct task *task_add(struct supervisor *supervisor, pid_t tid, enum task_state state)
{
    struct task *task = arena_new(NULL, struct task);
    *task = (struct task){.tid = tid, .pid = tid, .state = state};
    size_t at = position_of(supervisor, tid);
    vector_push(NULL, &supervisor->tasks, task);
    struct task **items = supervisor->tasks.items;
    memmove((void *)(items + at + 1), (void *)(items + at),
            (supervisor->tasks.count - 1 - at) * sizeof(struct task *));
    return items[at] = task;
}

/* A thread that ended inside a handler has left the worker busy, and perhaps locks taken. The next thread to
 * get the worker carries on with its shards and its ring. */
static void recycle_worker(struct supervisor *supervisor, offset_t offset)
{
    const struct region *region = &supervisor->memory->region;
    struct worker *worker = region_place(region, offset);
    if (SHARED_LOAD(worker->busy) != EPOCH_IDLE) {
        SHARED_ADD(worker->losses[LOSS_KILLED], 1);
        for (uint64_t i = 0; i < supervisor->bundle->lock_count; i++) {
            uint64_t *lock = region_place(region, LOCKS_OFFSET + i * LOCK_BYTES);
            if (SHARED_LOAD(*lock) == offset)
                SHARED_STORE(*lock, 0);
        }
        SHARED_STORE(worker->busy, EPOCH_IDLE);
    }
    worker->wants_supervisor = false;
    vector_push(NULL, &supervisor->free_workers, offset);
}

void task_leave_space(struct supervisor *supervisor, struct task *task)
{
    if (task->worker)
        recycle_worker(supervisor, task->worker);
    if (task->block)
        vector_push(NULL, &task->space->free_blocks, task->block);
    if (task->space)
        space_release(task->space);
    *task =
        (struct task){.tid = task->tid, .pid = task->pid, .state = task->state, .deadline = task->deadline};
}

void task_remove(struct supervisor *supervisor, struct task *task)
{
    task_leave_space(supervisor, task);
    size_t at = position_of(supervisor, task->tid);
    struct task **items = supervisor->tasks.items;
    memmove((void *)(items + at), (void *)(items + at + 1),
            (--supervisor->tasks.count - at) * sizeof(struct task *));
    free(task);
}

bool task_is_in_agent(const struct task *task)
{
    struct agent_thread thread;
    return task->worker && tracee_read(task->space->memory, task->block, &thread, sizeof thread) &&
           (thread.active || thread.deferred);
}
