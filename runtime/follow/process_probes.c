/* process.begin, process.end and their kin for threads.
 *
 * The controller runs these handlers, since a process that is killed can run nothing. The thread waits for
 * them, so that they come before its first hit and after its last, and can read its memory, within the limits
 * of waits.c. The supervisor itself never waits, as the controller may be waiting for a hit that needs a
 * repair. */
#include "runtime/follow/state.h"
#include "support/system/file.h"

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
        if (supervisor->outbox.count + supervisor->early.count >= OUTBOX_LIMIT) {
            supervisor->skipped_probes++;
            continue;
        }
        outbox_add_after_begin(supervisor,
                               (struct message_head){MESSAGE_PROCESS, (int64_t)i, .subject = task->subject});
        wait_add(supervisor, task, AWAITS_PROBES);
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

void process_probes_report(struct supervisor *supervisor)
{
    if (supervisor->skipped_probes)
        supervisor_say(supervisor, MESSAGE_WARNING,
                       "skipped hits: %zu of process probes came while tscript could not keep up",
                       supervisor->skipped_probes);
}
