/* Stopping one thread of an untraced target for a moment, so that the controller can read its stack. ptrace
 * is held only for that moment, and the thread goes on in time even if the controller is stopped. */
#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"
#include "support/system/file.h"
#include "support/system/thread.h"

#define READER_PATIENCE (50 * MILLISECOND)

struct pause {
    struct thread thread;
    struct space space;
    bool is_stopped;
    int signal; /* that it was about to take */
    int64_t deadline;
};

static struct pause **find(const struct supervisor *supervisor, pid_t tid)
{
    vector_each(pause, &supervisor->pauses)
        if ((*pause)->thread.tid == tid)
            return pause;
    return NULL;
}

static void answer(struct supervisor *supervisor, pid_t tid, struct pause_report report)
{
    vector_push(NULL, &supervisor->outbox,
                (struct letter){{.kind = MESSAGE_PAUSED, .number = tid, .pause = report}, NULL});
    outbox_send(supervisor);
}

static void forget(struct supervisor *supervisor, struct pause **pause)
{
    file_close(&(*pause)->space.memory);
    free(*pause);
    *pause = supervisor->pauses.items[--supervisor->pauses.count];
}

/* One that is being killed cannot be let go, and its end is then reported to us. */
static void resume(struct supervisor *supervisor, struct pause **pause)
{
    interruption_hand_over(&(*pause)->thread);
    tracee_request(PTRACE_DETACH, (*pause)->thread.tid, 0, (uint64_t)(*pause)->signal);
    forget(supervisor, pause);
}

void pauses_begin(struct supervisor *supervisor, pid_t tid)
{
    thread_ask_short_turns();
    struct pause *pause = arena_new(NULL, struct pause);
    *pause = (struct pause){
        .thread = {.tid = tid, .pid = (pid_t)tracee_status(tid, "Tgid", 10), .space = &pause->space},
        .space.memory = tracee_open_memory(tid),
        .deadline = INT64_MAX};
    vector_push(NULL, &supervisor->pauses, pause);
    interruption_prepare(&pause->thread);
    if (tracee_request(PTRACE_SEIZE, tid, 0, 0)) {
        tracee_request(PTRACE_INTERRUPT, tid, 0, 0);
        return;
    }
    answer(supervisor, tid, (struct pause_report){.refusal = errno});
    forget(supervisor, &vector_last(&supervisor->pauses));
}

/* A thread can be let go only once it has stopped. */
void pauses_end(struct supervisor *supervisor, pid_t tid)
{
    struct pause **pause = find(supervisor, tid);
    if (pause && (*pause)->is_stopped)
        resume(supervisor, pause);
    else if (pause)
        (*pause)->deadline = 0;
}

bool pauses_take_stop(struct supervisor *supervisor, pid_t tid)
{
    struct pause **found = find(supervisor, tid);
    /* A thread that runs another program takes its process's id. */
    vector_each(pause, &supervisor->pauses)
        found = !found && (*pause)->thread.pid == tid && !task_find(supervisor, tid) ? pause : found;
    int status;
    if (!found || waitpid(tid, &status, __WALL | WNOHANG) != tid)
        return found;
    struct pause *pause = *found;
    struct thread *thread = &pause->thread;
    thread->tid = tid;
    pause->is_stopped = true;
    struct registers registers;
    bool was_waiting = interruption_describe(thread, &registers);
    if (pause->deadline)
        answer(supervisor, tid,
               (struct pause_report){registers_are_native(&registers) ? 0 : ENOEXEC, was_waiting,
                                     registers_call(&registers), registers_pc(&registers),
                                     registers_sp(&registers), registers_frame_pointer(&registers),
                                     registers_link(&registers), registers_thread_pointer(&registers)});
    bool is_event = status >> 16 == PTRACE_EVENT_STOP;
    if (is_event && WSTOPSIG(status) != SIGTRAP)
        interruption_show(thread);
    else
        pause->signal = interruption_hide(thread, is_event ? 0 : WSTOPSIG(status));
    if (pause->deadline)
        pause->deadline = clock_now() + READER_PATIENCE;
    else
        resume(supervisor, found);
    return true;
}

void pauses_note_end(struct supervisor *supervisor, pid_t tid)
{
    struct pause **pause = find(supervisor, tid);
    if (pause && !(*pause)->is_stopped && (*pause)->deadline)
        answer(supervisor, tid, (struct pause_report){.refusal = ESRCH});
    if (pause)
        forget(supervisor, pause);
}

int64_t pauses_review(struct supervisor *supervisor)
{
    int64_t now = clock_now();
    int64_t patience = INT64_MAX;
    for (size_t i = supervisor->pauses.count; i-- > 0;) {
        struct pause **pause = &supervisor->pauses.items[i];
        if (supervisor->is_finishing || (*pause)->deadline <= now)
            pauses_end(supervisor, (*pause)->thread.tid);
        else if ((*pause)->deadline - now < patience)
            patience = (*pause)->deadline - now;
    }
    return patience;
}
