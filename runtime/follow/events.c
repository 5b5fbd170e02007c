/* What each ptrace stop means.
 *
 * Stops are only peeked at (WNOWAIT). Collecting one clears the signal that it carries, so a supervisor that
 * died just then would swallow the signal. Resuming the thread is what ends the stop. */
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"

enum {
    CALL_STOP_SIGNAL = SIGTRAP | 0x80
};

static void collect_stop(pid_t tid)
{
    siginfo_t ignored;
    waitid(P_PID, (id_t)tid, &ignored, WSTOPPED | WNOHANG | __WALL);
}

void events_collect_stop(pid_t tid)
{
    collect_stop(tid);
}

static bool is_wanted(const struct supervisor *supervisor, const struct task *task)
{
    return task->tracing.is_wanted || (supervisor->is_holding && task->thread.space == supervisor->held &&
                                       !task->is_vforked && !task->tracing.is_checker);
}

static void let_go(struct supervisor *supervisor, struct task *task)
{
    if (task->thread.tid != supervisor->launch.pid)
        region_note_target(&supervisor->memory->region, task->thread.pid, false);
    if (tracee_request(PTRACE_DETACH, task->thread.tid, 0, 0))
        task_remove(supervisor, task);
}

static void resume(struct supervisor *supervisor, struct task *task, int event, int signal)
{
    if (task->state == TASK_LEAVING) {
        let_go(supervisor, task);
        return;
    }
    bool is_in_hit =
        (is_wanted(supervisor, task) || task->is_group_stopped) && thread_is_in_hit(&task->thread);
    if (is_in_hit)
        deferral_hold_back_stop(&task->thread);
    if (task->thread.deferred)
        requests_expect(supervisor);
    if (is_wanted(supervisor, task) && event == PTRACE_EVENT_STOP && !is_in_hit) {
        collect_stop(task->thread.tid);
        task->thread.is_held = true;
        return;
    }
    if (wait_begin(supervisor, task)) {
        collect_stop(task->thread.tid);
        return;
    }
    /* Any stop satisfies a request to stop, so a thread that is still wanted must be asked again. */
    if (is_wanted(supervisor, task) && event != PTRACE_EVENT_STOP && !is_in_hit)
        tracee_request(PTRACE_INTERRUPT, task->thread.tid, 0, 0);
    if (event == PTRACE_EVENT_STOP || (!event && tracee_call_stop(task->thread.tid) == CALL_STOP_NONE))
        interruption_guard_siblings(&task->thread);
    if (task->is_group_stopped && !is_wanted(supervisor, task) && !is_in_hit)
        tracee_request(PTRACE_LISTEN, task->thread.tid, 0, 0);
    else
        thread_resume(&task->thread, signal);
}

/* Parent and child both still have the arguments of the system call that made the child. */
static uint64_t clone_flags(pid_t tid, const struct space *space)
{
    struct registers registers;
    uint64_t flags = 0;
    registers_get(tid, &registers);
    if (registers_call(&registers) == SYS_clone)
        return registers_call_argument(&registers, 0);
    if (registers_call(&registers) == SYS_clone3 && space)
        tracee_read(space->memory, registers_call_argument(&registers, 0), &flags, sizeof flags);
    return registers_call_is_vfork(&registers) ? CLONE_VM | CLONE_VFORK : flags;
}

void events_report_trouble(struct supervisor *supervisor, const struct task *task)
{
    struct space *space = task->thread.space;
    if (!space || !*space->trouble)
        return;
    char name[AGENT_NAME_BYTES];
    tracee_name(task->thread.tid, name);
    supervisor_say(supervisor, MESSAGE_WARNING, "in '%s', %s", name, space->trouble);
    space->trouble[0] = '\0';
}

static void start_child(struct supervisor *supervisor, struct task *child)
{
    child->state = TASK_RUNNING;
    thread_set_up(&child->thread);
    events_report_trouble(supervisor, child);
    process_probes_begin(supervisor, child);
    if (wait_begin(supervisor, child))
        collect_stop(child->thread.tid);
    else
        hold_release(child);
}

static void adopt(struct supervisor *supervisor, struct task *parent, struct task *child, uint64_t flags)
{
    child->thread.pid = flags & CLONE_THREAD ? parent->thread.pid : child->thread.tid;
    child->is_vforked = flags & CLONE_VFORK;
    child->thread.stands_in = flags & CLONE_VFORK;
    tracers_note_child(parent, child);
    if (parent->thread.space && flags & CLONE_VM) {
        thread_join(&child->thread, parent->thread.space);
        if (!(flags & CLONE_THREAD) && !supervisor->is_finishing)
            modules_lend(supervisor, parent, child);
    } else if (parent->thread.space) {
        task_take_space(child, space_copy(parent->thread.space, child->thread.tid));
        child->thread.block = parent->thread.block;
        if (!supervisor->is_finishing)
            modules_inherit(supervisor, parent, child);
    }
    following_cover_child(supervisor, parent, child);
    if (child->thread.pid == child->thread.tid)
        region_note_target(&supervisor->memory->region, child->thread.pid, true);
    if (child->state == TASK_ORPHAN)
        start_child(supervisor, child);
}

static void on_child_made(struct supervisor *supervisor, struct task *parent)
{
    uint64_t tid = 0;
    if (!tracee_request(PTRACE_GETEVENTMSG, parent->thread.tid, 0, (uint64_t)&tid))
        return;
    struct task *child = task_find(supervisor, (pid_t)tid);
    /* A child that was killed at birth may already have come and gone. */
    if (!child && tracee_request(PTRACE_INTERRUPT, (pid_t)tid, 0, 0))
        child = task_add(supervisor, (pid_t)tid, TASK_NEWBORN);
    if (child && !child->thread.space)
        adopt(supervisor, parent, child, clone_flags(parent->thread.tid, parent->thread.space));
}

/* A parent that is killed as it forks never reports its child. The child still points to the parent's block.
 */
static void adopt_orphans(struct supervisor *supervisor, struct task *parent)
{
    vector_each(item, &supervisor->tasks) {
        struct task *child = *item;
        struct registers registers;
        if (child->state != TASK_ORPHAN || child == parent || !registers_get(child->thread.tid, &registers) ||
            !borrowers_may_be_heir(&parent->thread, &registers))
            continue;
        int64_t owner = parent->thread.tid;
        if (parent->thread.block)
            tracee_request(PTRACE_PEEKDATA, child->thread.tid,
                           parent->thread.block + offsetof(struct agent_thread, tid), (uint64_t)&owner);
        if (owner == parent->thread.tid &&
            (parent->thread.block ||
             tracee_status(child->thread.tid, "PPid", 10) != (uint64_t)parent->thread.pid))
            adopt(supervisor, parent, child, clone_flags(child->thread.tid, parent->thread.space));
    }
}

/* Uprobes have to be attached anew for the next holder of this id. BPF's belong to one thread, and a module's
 * to the id itself, which an exec hands on. */
static void announce_end(const struct supervisor *supervisor, pid_t pid)
{
    if (supervisor->uprobes)
        supervisor->uprobes->forget_process(supervisor->uprobes->owner, pid);
}

static void on_exec(struct supervisor *supervisor, struct task *task)
{
    /* Whichever thread called exec now has the id of the first. The kernel refuses requests under that id
     * until the stop has been collected. */
    collect_stop(task->thread.tid);
    uint64_t former_tid = 0;
    tracee_request(PTRACE_GETEVENTMSG, task->thread.tid, 0, (uint64_t)&former_tid);
    struct task *former = task_find(supervisor, (pid_t)former_tid);
    process_probes_end(supervisor, task, true);
    if (former && former != task) {
        process_probes_end(supervisor, former, true);
        task_remove(supervisor, former);
        if (supervisor->bundle->program_runtime == RUNTIME_BPF)
            announce_end(supervisor, task->thread.pid);
    }
    task_leave_space(task);
    if (supervisor->is_finishing || !inject_finish_system_call(task->thread.tid))
        return;
    task_take_space(task, space_new(&supervisor->agents, task->thread.tid));
    bool has_moved_out = !selection_allows(&supervisor->options->selection, task->thread.pid);
    if (has_moved_out && supervisor->uprobes) {
        supervisor->uprobes->release_process(supervisor->uprobes->owner, task->thread.pid);
        following_cover_process(supervisor, task->thread.pid, COVER_NO_MORE);
    }
    if (has_moved_out || privilege_give_back(supervisor, task)) {
        task->state = TASK_LEAVING;
        return;
    }
    following_cover_exec(supervisor, task);
    seccomp_remember(task->thread.tid);
    enter_space(supervisor, task);
    seccomp_remember(0);
    requests_expect(supervisor);
    process_probes_begin(supervisor, task);
}

static void on_stop(struct supervisor *supervisor, struct task *task, int event, int signal)
{
    moved_enter_handler(&task->thread);
    /* This is the stop in which an injection has left it. */
    if (task->thread.is_held && event != PTRACE_EVENT_EXIT && event != PTRACE_EVENT_EXEC) {
        collect_stop(task->thread.tid);
        return;
    }
    task->is_group_stopped = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
    if (task->state == TASK_NEWBORN) {
        start_child(supervisor, task);
        return;
    }
    bool is_returning = task->state == TASK_RETURNING;
    task->state = TASK_RUNNING;
    task->thread.is_held = false;
    task->wait = (struct wait){0};
    if (event == PTRACE_EVENT_STOP || (!event && signal != CALL_STOP_SIGNAL) || is_returning)
        thread_settle(&task->thread);
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE)
        on_child_made(supervisor, task);
    else if (event == PTRACE_EVENT_VFORK_DONE)
        borrowers_after_vfork(&task->thread);
    else if (event == PTRACE_EVENT_EXEC)
        on_exec(supervisor, task);
    else if (event == PTRACE_EVENT_EXIT)
        process_probes_end(supervisor, task, false);
    else if (event == PTRACE_EVENT_STOP && !task->is_group_stopped)
        interruption_hide(&task->thread, 0);
    else if (event == PTRACE_EVENT_STOP)
        interruption_show(&task->thread);
    else if (signal == CALL_STOP_SIGNAL)
        interruption_watch(&task->thread);
    if (event == PTRACE_EVENT_EXIT)
        requests_note_exit(supervisor, task);
    if (event == PTRACE_EVENT_EXIT && carriers_keep(supervisor, task)) {
        task->thread.is_held = true;
        collect_stop(task->thread.tid);
        return;
    }
    if (signal == CALL_STOP_SIGNAL)
        moved_watch_handler(&task->thread);
    if (signal == CALL_STOP_SIGNAL && tracers_handle_call(supervisor, task))
        return;
    bool is_request = !event && requests_take_signal(task, signal);
    bool is_parked = (event == PTRACE_EVENT_STOP || is_request) && requests_on_stop(supervisor, task);
    signal = event || is_request || signal == CALL_STOP_SIGNAL ? 0 : signals_handle(&task->thread, signal);
    events_report_trouble(supervisor, task);
    if (is_parked)
        collect_stop(task->thread.tid);
    else
        resume(supervisor, task, event, signal);
}

static void on_death(struct supervisor *supervisor, pid_t tid)
{
    int status;
    /* Its parent hears of its end only from this wait, and may be among what it has borrowed. */
    tracers_take_back(supervisor, tid);
    struct task *task = task_find(supervisor, tid);
    if (task)
        borrowers_note_end(&task->thread);
    if (waitpid(tid, &status, __WALL | WNOHANG) != tid)
        return;
    pauses_note_end(supervisor, tid);
    task = task_find(supervisor, tid);
    if (task) {
        adopt_orphans(supervisor, task);
        tracers_note_end(supervisor, task);
        process_probes_end(supervisor, task, true);
        if (task->thread.tid == task->thread.pid || carriers_matter(supervisor))
            announce_end(supervisor, tid);
        if (task->thread.tid == task->thread.pid)
            region_note_target(&supervisor->memory->region, tid, false);
        task_remove(supervisor, task);
    }
    if (tid == supervisor->launch.pid)
        supervisor_command_ended(supervisor, status);
}

static bool handle_next(struct supervisor *supervisor)
{
    /* Without WSTOPPED, this hears of stops only from traced threads. */
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | WNOHANG | __WALL) != 0 || !info.si_pid)
        return false;
    if (info.si_code == CLD_TRAPPED && pauses_take_stop(supervisor, info.si_pid))
        return true;
    struct task *task = task_find(supervisor, info.si_pid);
    if (info.si_code != CLD_TRAPPED) {
        on_death(supervisor, info.si_pid);
    } else if (task) {
        on_stop(supervisor, task, info.si_status >> 8, info.si_status & 0xff);
    } else if (info.si_status >> 8 == PTRACE_EVENT_EXEC) {
        /* Its first thread had ended before the process was seized. */
        on_stop(supervisor, task_add(supervisor, info.si_pid, TASK_RUNNING), PTRACE_EVENT_EXEC, SIGTRAP);
    } else {
        collect_stop(info.si_pid);
        task_add(supervisor, info.si_pid, TASK_ORPHAN)->is_group_stopped = (info.si_status & 0xff) != SIGTRAP;
    }
    return true;
}

int64_t events_expire(struct supervisor *supervisor)
{
    int64_t now = clock_now();
    int64_t first = INT64_MAX;
    vector_each(task, &supervisor->tasks) {
        int64_t deadline = interruption_expire(&(*task)->thread, now);
        first = deadline < first ? deadline : first;
    }
    int64_t next_review = tracers_review(supervisor);
    return first - now < next_review ? first - now : next_review;
}

bool events_handle(struct supervisor *supervisor)
{
    enum {
        EVENTS_PER_ROUND = 64
    };
    size_t most = EVENTS_PER_ROUND + (supervisor->is_holding ? supervisor->tasks.count : 0);
    bool has_more = true;
    for (size_t i = 0; i < most && has_more; i++)
        has_more = handle_next(supervisor);
    tracers_review(supervisor);
    return has_more;
}
