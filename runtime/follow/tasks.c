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
        if (supervisor->tasks.items[middle]->thread.tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct task *task_find(const struct supervisor *supervisor, pid_t tid)
{
    size_t at = position_of(supervisor, tid);
    return at < supervisor->tasks.count && supervisor->tasks.items[at]->thread.tid == tid
               ? supervisor->tasks.items[at]
               : NULL;
}

struct task *task_add(struct supervisor *supervisor, pid_t tid, enum task_state state)
{
    struct task *task = arena_new(NULL, struct task);
    *task = (struct task){.thread = {.tid = tid, .pid = tid}, .state = state};
    return task_insert(supervisor, task);
}

struct task *task_insert(struct supervisor *supervisor, struct task *task)
{
    size_t at = position_of(supervisor, task->thread.tid);
    vector_push(NULL, &supervisor->tasks, task);
    struct task **items = supervisor->tasks.items;
    memmove((void *)(items + at + 1), (void *)(items + at),
            (supervisor->tasks.count - 1 - at) * sizeof(struct task *));
    return items[at] = task;
}

void task_take_space(struct task *task, struct space *space)
{
    thread_join(&task->thread, space);
    space_release(space);
}

void task_leave_space(struct task *task)
{
    thread_leave(&task->thread);
    *task = (struct task){.thread = task->thread, .state = task->state, .wait = task->wait};
}

void task_take_out(struct supervisor *supervisor, const struct task *task)
{
    size_t at = position_of(supervisor, task->thread.tid);
    struct task **items = supervisor->tasks.items;
    memmove((void *)(items + at), (void *)(items + at + 1),
            (--supervisor->tasks.count - at) * sizeof(struct task *));
}

void task_free(struct task *task)
{
    task_leave_space(task);
    free(task);
}

void task_remove(struct supervisor *supervisor, struct task *task)
{
    task_take_out(supervisor, task);
    task_free(task);
}
