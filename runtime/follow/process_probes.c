/* process.begin, process.end and their kin for threads.
 *
 * The controller runs these handlers, since a process that is killed can run nothing. The thread waits for
 * them, so that they come before its first hit and after its last, and can read its memory. The supervisor
 * itself never waits, as the controller may be waiting for a hit that needs a repair. */
#include <poll.h>
#include <string.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"
#include "support/system/file.h"

/* A controller that is stuck on its output must not stall a process that it did not start. */
#define WAIT_PATIENCE SECOND
enum {
    OUTBOX_LIMIT = 1 << 17
};

static bool names_program(const struct attachment *attachment, const struct space *space)
{
    return !*attachment->process.program || file_is(attachment->process.program, &space->program);
}

static void report(struct supervisor *supervisor, struct task *task, enum process_event event)
{
    for (size_t i = 0; i < supervisor->bundle->probes.count && !supervisor->is_finishing; i++) {
        const struct attachment *attachment = &supervisor->bundle->probes.items[i].attachment;
        if (attachment->kind != PROBE_PROCESS || attachment->process.event != event ||
            !names_program(attachment, task->thread.space))
            continue;
        if (supervisor->outbox.count >= OUTBOX_LIMIT) {
            supervisor_say(supervisor, MESSAGE_WARNING,
                           "process probes were skipped, as output could not keep up");
            return;
        }
        vector_push(NULL, &supervisor->outbox,
                    (struct message_head){MESSAGE_PROCESS, (int64_t)i, task->subject});
        task->deadline = supervisor->options->command ? INT64_MAX : clock_now() + WAIT_PATIENCE;
    }
}

void process_probes_begin(struct supervisor *supervisor, struct task *task)
{
    if (bundle_has_probe(supervisor->bundle, PROBE_PROCESS) && task->thread.space &&
        !task->thread.space->is_pending && !task->subject.pid &&
        tracee_describe(task->thread.tid, &task->subject))
        report(supervisor, task, task->thread.tid == task->thread.pid ? PROCESS_BEGIN : THREAD_BEGIN);
}

void process_probes_end(struct supervisor *supervisor, struct task *task, bool is_replaced)
{
    if (!task->subject.pid)
        return;
    if (is_replaced)
        task->subject.arguments_start = task->subject.arguments_end = 0;
    else
        tracee_describe(task->thread.tid, &task->subject);
    report(supervisor, task, task->thread.tid == task->thread.pid ? PROCESS_END : THREAD_END);
    task->subject.pid = 0;
}

bool process_probes_wait(struct supervisor *supervisor, struct task *task)
{
    if (!task->deadline || supervisor->is_finishing)
        return false;
    task->state = TASK_WAITING;
    vector_push(NULL, &supervisor->outbox,
                (struct message_head){.kind = MESSAGE_WAITING, .number = task->thread.tid});
    return true;
}

int64_t process_probes_end_waits(struct supervisor *supervisor, bool all)
{
    int64_t now = clock_now();
    int64_t first = INT64_MAX;
    if (!bundle_has_probe(supervisor->bundle, PROBE_PROCESS))
        return first;
    vector_each(task, &supervisor->tasks) {
        if ((*task)->state != TASK_WAITING)
            continue;
        if (all || (*task)->deadline <= now)
            hold_release(*task);
        else if ((*task)->deadline < first)
            first = (*task)->deadline;
    }
    return first - now;
}

void process_probes_send(struct supervisor *supervisor, bool patiently)
{
    size_t sent = 0;
    while (supervisor->has_begun && sent < supervisor->outbox.count) {
        const struct message_head *head = &supervisor->outbox.items[sent];
        /* The answers would fill the other direction, with nobody to read them. */
        if ((patiently && head->kind == MESSAGE_WAITING) || channel_offer(supervisor->channel, head))
            sent++;
        else if (patiently)
            poll(&(struct pollfd){.fd = supervisor->channel, .events = POLLOUT}, 1, -1);
        else
            break;
    }
    if (!sent)
        return;
    supervisor->outbox.count -= sent;
    memmove(supervisor->outbox.items, supervisor->outbox.items + sent,
            supervisor->outbox.count * sizeof *supervisor->outbox.items);
}
