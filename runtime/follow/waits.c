/* Keeping one thread stopped until something is ready for it, while the supervisor goes on with the others.
 *
 * In a process that was attached to, the thread goes on after LONGEST_PAUSE all the same. No thread at all
 * waits for a controller that is stopped or stuck: its process probes then run later. */
#include <string.h>

#include "runtime/follow/state.h"
#include "support/system/file.h"

#define STUCK_TIME (50 * MILLISECOND)
#define CONTROLLER_POLL (10 * MILLISECOND)
#define WORK_POLL (MILLISECOND / 2)

/* One that has messages to read, and stays asleep, is waiting for its reader, its terminal or a command. */
static bool is_controller_stuck(struct supervisor *supervisor, int64_t now)
{
    if (now >= supervisor->controller_seen + CONTROLLER_POLL && now >= supervisor->next_look) {
        struct arena arena = {0};
        const char *status =
            file_read_text(&arena, arena_printf(&arena, "/proc/%d/status", supervisor->controller));
        if (status &&
            (strstr(status, "\nState:\tR") ||
             (strstr(status, "\nState:\tD") && !LOAD_ACQUIRE(supervisor->region->header->output_stalled))))
            supervisor->controller_seen = now;
        supervisor->next_look = now + CONTROLLER_POLL / 2;
        arena_free(&arena);
    }
    return now >= supervisor->controller_seen + STUCK_TIME;
}

void wait_add(const struct supervisor *supervisor, struct task *task, enum awaited what)
{
    if (!task->wait.awaited)
        task->wait.deadline = supervisor->options->command ? INT64_MAX : clock_now() + LONGEST_PAUSE;
    task->wait.awaited |= what;
}

static bool is_over(struct supervisor *supervisor, struct task *task, int64_t now)
{
    struct wait *wait = &task->wait;
    if (now >= wait->deadline)
        wait->awaited &= AWAITS_PLANS;
    if (wait->awaited & AWAITS_PLANS && !planner_is_worth_waiting_for(supervisor->planner, LONGEST_PAUSE))
        wait->awaited &= ~(unsigned)AWAITS_PLANS;
    if (wait->awaited & AWAITS_MAPS && user_maps_are_read(supervisor->maps, task->thread.pid))
        wait->awaited &= ~(unsigned)AWAITS_MAPS;
    if (wait->awaited & AWAITS_PROBES &&
        (wait->ticket <= supervisor->last_answered || is_controller_stuck(supervisor, now)))
        wait->awaited &= ~(unsigned)AWAITS_PROBES;
    return !wait->awaited;
}

bool wait_begin(struct supervisor *supervisor, struct task *task)
{
    if (!task->wait.awaited || supervisor->is_finishing)
        return false;
    int64_t now = clock_now();
    if (task->wait.awaited & AWAITS_PROBES) {
        if (supervisor->last_answered == supervisor->last_ticket)
            supervisor->controller_seen = now;
        task->wait.ticket = supervisor->last_ticket + 1;
    }
    if (is_over(supervisor, task, now))
        return false;
    if (task->wait.awaited & AWAITS_PROBES)
        outbox_add_after_begin(
            supervisor, (struct message_head){.kind = MESSAGE_WAITING, .number = ++supervisor->last_ticket});
    task->state = TASK_WAITING;
    supervisor->has_waiters = true;
    return true;
}

int64_t waits_review(struct supervisor *supervisor)
{
    int64_t now = clock_now();
    int64_t next = INT64_MAX;
    if (!supervisor->has_waiters)
        return next;
    supervisor->has_waiters = false;
    vector_each(item, &supervisor->tasks) {
        struct task *task = *item;
        if (task->state != TASK_WAITING)
            continue;
        if (supervisor->is_finishing || is_over(supervisor, task, now)) {
            hold_release(task);
            continue;
        }
        int64_t poll = task->wait.awaited & AWAITS_MAPS ? WORK_POLL : CONTROLLER_POLL / 2;
        next = poll < next ? poll : next;
        supervisor->has_waiters = true;
    }
    return next;
}
