/* Stopping every thread of an address space, so that code that may be running can be changed.
 *
 * A thread is held only in the stop that was asked for. That stop carries no signal that could be lost, and
 * lies outside any system call. */
#include <stdlib.h>
#include <sys/uio.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"

/* A thread that takes longer is asleep in the kernel, on a disk or a child of vfork. */
#define STOP_PATIENCE (3 * SECOND)
#define FIRST_PAUSE (100 * MICROSECOND)

/* Returns whether all have stopped. With `asks`, asks the others to. */
static bool have_stopped(const struct supervisor *supervisor, bool asks)
{
    bool all = true;
    vector_each(item, &supervisor->tasks) {
        struct task *task = *item;
        task->thread.is_held |=
            task->thread.space == supervisor->held && task->state == TASK_PARKED && supervisor->holds_parked;
        if (task->thread.space != supervisor->held || task->thread.is_held || task->state == TASK_ORPHAN ||
            (task->thread.tid == task->thread.pid && tracee_is_zombie(task->thread.tid)))
            continue;
        if (task->state == TASK_WAITING)
            hold_release(task);
        if (asks && !task->is_vforked && task->state != TASK_CHECKED && !task->tracing.is_checker)
            tracee_request(PTRACE_INTERRUPT, task->thread.tid, 0, 0);
        all = false;
    }
    return all;
}

bool hold_space(struct supervisor *supervisor, const struct space *space)
{
    supervisor->is_holding = true;
    supervisor->held = space;
    vector_each(task, &supervisor->tasks)
        if ((*task)->thread.space == space && !(*task)->thread.is_held)
            interruption_prepare(&(*task)->thread);
    int64_t start = clock_now();
    for (int64_t now = start, next_request = start; now < start + STOP_PATIENCE; now = clock_now()) {
        if (have_stopped(supervisor, now >= next_request))
            return true;
        /* A thread that was let go, to leave the agent, gets nowhere if it is asked again before it has a
         * CPU. */
        if (now >= next_request)
            next_request = now + FIRST_PAUSE + (now - start) / 2;
        clock_sleep(FIRST_PAUSE / 2);
        events_handle(supervisor);
        requests_serve(supervisor);
    }
    return false;
}

void hold_pause(struct supervisor *supervisor, int64_t nanoseconds)
{
    supervisor->is_holding = false;
    for (int64_t end = clock_now() + nanoseconds; clock_now() < end;) {
        clock_sleep(FIRST_PAUSE / 2);
        events_handle(supervisor);
        requests_serve(supervisor);
    }
}

void hold_release(struct task *task)
{
    /* The thread has left its group's stop. This makes it report that stop afresh. */
    if (task->is_group_stopped)
        tracee_request(PTRACE_INTERRUPT, task->thread.tid, 0, 0);
    task->state = TASK_RUNNING;
    task->thread.is_held = false;
    task->wait = (struct wait){0};
    thread_resume(&task->thread, 0);
}

void hold_end(struct supervisor *supervisor)
{
    supervisor->is_holding = false;
    vector_each(task, &supervisor->tasks)
        if ((*task)->thread.is_held)
            hold_release(*task);
}
