/* Targets that use ptrace themselves. A thread can have only one tracer.
 *
 * The agent tells us when a thread is about to call ptrace() to take or drop a tracee, and we then watch its
 * system calls until it does. A thread of ours that it asks for is *lent*: its probes are switched off, and
 * it is let go before the call is made. We take it back when its tracer drops it or ends.
 *
 * LeakSanitizer stops every thread, from a *checker* process that shares their memory, and reads their
 * registers. That is little enough to do on its behalf, so no thread is let go and no hit is lost. Its calls
 * fail, and we replace their results. */
#include <errno.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/follow/state.h"
#include "support/system/clock.h"

#define STOP_PATIENCE (10 * SECOND)
#define FIRST_PAUSE (200 * MICROSECOND)

enum {
    CALLS_TO_WATCH = 200, /* a signal's handler may come between */
};

static void answer(pid_t tid, int64_t result)
{
    struct registers registers;
    if (!registers_get(tid, &registers))
        return;
    registers_set_call_result(&registers, result);
    registers_set(tid, &registers);
}

/* ---- Loans ---- */

/* A process that has called exec, or ended, has left the memory that we have open. */
static bool is_still_there(const struct task *task)
{
    return tracee_read(task->thread.space->memory, task->thread.space->agent, &(char){0}, 1) &&
           tracee_status(task->thread.tid, "Tgid", 10) == (uint64_t)task->thread.pid;
}

static void take_back(struct supervisor *supervisor, struct task *task)
{
    if (!is_still_there(task) || task_find(supervisor, task->thread.tid)) {
        task_free(task);
        return;
    }
    pid_t tid = task->thread.tid;
    task->state = TASK_RETURNING;
    task_insert(supervisor, task);
    if (!attach_seize(supervisor, tid) || !tracee_request(PTRACE_INTERRUPT, tid, 0, 0))
        if ((task = task_find(supervisor, tid)))
            task_remove(supervisor, task);
}

/* Ends the loan of one thread, or all to one process, and those of threads that have gone. */
static void end_loans(struct supervisor *supervisor, pid_t tid, pid_t borrower)
{
    for (size_t i = 0; i < supervisor->loans.count;) {
        struct task *task = supervisor->loans.items[i];
        if (task->thread.tid != tid && task->tracing.borrower != borrower && is_still_there(task)) {
            i++;
            continue;
        }
        supervisor->loans.items[i] = supervisor->loans.items[--supervisor->loans.count];
        take_back(supervisor, task);
        i = 0;
    }
}

static void lend(struct supervisor *supervisor, struct task *task, pid_t borrower)
{
    struct space *space = task->thread.space;
    char tracer[AGENT_NAME_BYTES];
    tracee_name(borrower, tracer);
    supervisor_say(supervisor, MESSAGE_WARNING, "%s while '%s' traces them",
                   supervisor->bundle->program_runtime == RUNTIME_USER ? "threads are not probed"
                                                                       : "threads are not followed",
                   tracer);
    if (space)
        space->has_lent = true;
    borrowers_switch_off(&task->thread);
    interruption_hand_over(&task->thread);
    tracee_request(PTRACE_DETACH, task->thread.tid, 0, 0);
    task->thread.is_held = task->thread.stops_at_calls = false;
    task->tracing = (struct tracing){.borrower = borrower};
    /* The child of a vfork is about to call exec, which would not show in the memory that it shares. */
    if (!space || !space->agent || task->is_vforked) {
        task_remove(supervisor, task);
        return;
    }
    task_take_out(supervisor, task);
    vector_push(NULL, &supervisor->loans, task);
}

/* ---- Waiting for a thread to stop ---- */

/* Returns whether the tracer has to wait. */
static bool ask_for(struct supervisor *supervisor, struct task *tracer, pid_t tid)
{
    const struct task *wanted = task_find(supervisor, tid);
    if (!wanted || wanted->thread.pid == tracer->thread.pid)
        return false;
    events_collect_stop(tracer->thread.tid);
    tracer->state = TASK_BORROWING;
    tracer->tracing.wanted = tid;
    tracer->tracing.asked_at = tracer->tracing.next_request = clock_now();
    supervisor->has_borrowers = true;
    return true;
}

/* Returns whether the tracer can go on. */
static bool serve(struct supervisor *supervisor, struct task *tracer, int64_t now)
{
    struct tracing *request = &tracer->tracing;
    struct task *wanted = task_find(supervisor, request->wanted);
    if (!wanted)
        return true;
    bool is_ready =
        wanted->thread.is_held && (request->is_checker || !thread_is_in_trampoline(&wanted->thread));
    bool gives_up =
        !is_ready && (now > request->asked_at + STOP_PATIENCE || tracee_is_zombie(request->wanted));
    wanted->tracing.is_wanted = !is_ready && !gives_up;
    if (is_ready && request->is_checker) {
        wanted->state = TASK_CHECKED;
        wanted->thread.is_held = false;
        wanted->tracing.borrower = tracer->thread.pid;
        answer(tracer->thread.tid, 0);
    } else if (is_ready) {
        lend(supervisor, wanted, tracer->thread.pid);
    } else if (wanted->thread.is_held) {
        hold_release(wanted);
    } else if (!gives_up && now >= request->next_request) {
        /* One that must first leave the agent gets nowhere if it is asked again before it has a CPU. */
        request->next_request = now + FIRST_PAUSE + (now - request->asked_at) / 2;
        tracee_request(PTRACE_INTERRUPT, request->wanted, 0, 0);
    }
    return is_ready || gives_up;
}

int64_t tracers_review(struct supervisor *supervisor)
{
    if (!supervisor->has_borrowers)
        return INT64_MAX;
    supervisor->has_borrowers = false;
    for (size_t i = 0; i < supervisor->tasks.count;) {
        struct task *task = supervisor->tasks.items[i++];
        if (task->state != TASK_BORROWING)
            continue;
        if (serve(supervisor, task, clock_now())) {
            hold_release(task);
            i = 0;
        } else {
            supervisor->has_borrowers = true;
        }
    }
    return supervisor->has_borrowers ? FIRST_PAUSE : INT64_MAX;
}

/* ---- LeakSanitizer's checker ---- */

static int64_t copy_registers(int memory, pid_t tid, uint64_t kind, uint64_t vector_address)
{
    static struct vector_registers buffer;
    struct iovec theirs;
    if (!tracee_read(memory, vector_address, &theirs, sizeof theirs))
        return -EFAULT;
    struct iovec ours = {buffer.bytes,
                         theirs.iov_len < sizeof buffer.bytes ? theirs.iov_len : sizeof buffer.bytes};
    if (!tracee_request(PTRACE_GETREGSET, tid, kind, (uint64_t)&ours))
        return -errno;
    theirs.iov_len = ours.iov_len;
    return tracee_write(memory, (uint64_t)theirs.iov_base, buffer.bytes, ours.iov_len) &&
                   tracee_write(memory, vector_address, &theirs, sizeof theirs)
               ? 0
               : -EFAULT;
}

static int64_t do_request(struct task *checked, int memory, uint64_t request, uint64_t address, uint64_t data)
{
    switch (request) {
    case PTRACE_GETREGSET:
        return copy_registers(memory, checked->thread.tid, address, data);
#ifdef PT_GETREGS
    case PTRACE_GETREGS: {
        struct registers registers;
        return registers_get(checked->thread.tid, &registers) &&
                       tracee_write(memory, data, &registers, REGISTERS_BYTES)
                   ? 0
                   : -ESRCH;
    }
#endif
    case PTRACE_DETACH:
        hold_release(checked);
        return 0;
    default:
        return -EIO;
    }
}

static bool after_checkers_call(struct supervisor *supervisor, struct task *checker,
                                const struct registers *registers)
{
    int memory = checker->thread.space->memory;
    int64_t call = registers_call(registers);
    uint64_t first = registers_call_argument(registers, 0);
    uint64_t second = registers_call_argument(registers, 1);
    if (call == SYS_ptrace && first == PTRACE_ATTACH)
        return registers_call_result(registers) == -EPERM && ask_for(supervisor, checker, (pid_t)second);
    struct task *checked = task_find(supervisor, (pid_t)(call == SYS_wait4 ? first : second));
    if (!checked || checked->state != TASK_CHECKED || checked->tracing.borrower != checker->thread.pid)
        return false;
    if (call == SYS_wait4 && tracee_write(memory, second, &(int){W_STOPCODE(SIGSTOP)}, sizeof(int)))
        answer(checker->thread.tid, checked->thread.tid);
    else if (call == SYS_ptrace)
        answer(checker->thread.tid, do_request(checked, memory, first, registers_call_argument(registers, 2),
                                               registers_call_argument(registers, 3)));
    return false;
}

/* ---- Events ---- */

void tracers_expect(struct task *task)
{
    task->thread.stops_at_calls = true;
    task->tracing.calls_left = CALLS_TO_WATCH;
}

static bool before_call(struct supervisor *supervisor, struct task *task, struct registers *registers)
{
    uint64_t first = registers_call_argument(registers, 0);
    if (registers_call(registers) == SYS_clone && first == CHECKER_CLONE_FLAGS) {
        registers_set_call_argument(registers, 0, first & ~(uint64_t)CLONE_UNTRACED);
        task->tracing.starts_checker = registers_set(task->thread.tid, registers);
        task->tracing.calls_left = 0;
        task->thread.stops_at_calls = false;
        return false;
    }
    if (registers_call(registers) != SYS_ptrace) {
        task->thread.stops_at_calls = --task->tracing.calls_left;
        return false;
    }
    if (first == PTRACE_ATTACH || first == PTRACE_SEIZE)
        return ask_for(supervisor, task, (pid_t)registers_call_argument(registers, 1));
    pid_t parent = (pid_t)tracee_status(task->thread.tid, "PPid", 10);
    if (first != PTRACE_TRACEME || parent == getpid())
        return false;
    lend(supervisor, task, parent);
    return true;
}

static bool after_call(struct supervisor *supervisor, struct task *task, const struct registers *registers)
{
    uint64_t request = registers_call_argument(registers, 0);
    pid_t tid = task->thread.tid;
    if (registers_call(registers) != SYS_ptrace)
        return false;
    task->thread.stops_at_calls = false;
    task->tracing.calls_left = 0;
    bool has_failed = registers_call_result(registers) < 0;
    /* It has asked to be traced by us, its parent. */
    if (request == PTRACE_TRACEME)
        answer(tid, 0);
    if (request == PTRACE_TRACEME || (request == PTRACE_DETACH ? has_failed : !has_failed))
        return false;
    /* Seizing a thread may handle other events, so this one must be over. */
    events_collect_stop(tid);
    end_loans(supervisor, (pid_t)registers_call_argument(registers, 1), 0);
    if ((task = task_find(supervisor, tid)))
        hold_release(task);
    return true;
}

bool tracers_handle_call(struct supervisor *supervisor, struct task *task)
{
    struct registers registers;
    if (!task->thread.stops_at_calls || !registers_get(task->thread.tid, &registers))
        return false;
    bool is_entry = tracee_call_stop(task->thread.tid) == CALL_STOP_ENTRY;
    if (task->tracing.is_checker)
        return !is_entry && after_checkers_call(supervisor, task, &registers);
    return is_entry ? before_call(supervisor, task, &registers) : after_call(supervisor, task, &registers);
}

void tracers_note_child(struct task *parent, struct task *child)
{
    child->thread.stops_at_calls = child->tracing.is_checker = parent->tracing.starts_checker;
    parent->tracing.starts_checker = false;
}

void tracers_note_end(struct supervisor *supervisor, const struct task *task)
{
    pid_t tid = task->thread.tid;
    struct task *wanted = task->state == TASK_BORROWING ? task_find(supervisor, task->tracing.wanted) : NULL;
    if (wanted) {
        wanted->tracing.is_wanted = false;
        if (wanted->thread.is_held && !supervisor->is_holding)
            hold_release(wanted);
    }
    if (task->tracing.is_checker)
        vector_each(other, &supervisor->tasks)
            if ((*other)->state == TASK_CHECKED && (*other)->tracing.borrower == tid)
                hold_release(*other);
}

void tracers_take_back(struct supervisor *supervisor, pid_t borrower)
{
    end_loans(supervisor, 0, borrower);
}

bool tracers_are_checking(const struct supervisor *supervisor)
{
    vector_each(task, &supervisor->tasks)
        if ((*task)->tracing.is_checker || (*task)->tracing.starts_checker || (*task)->tracing.calls_left > 1)
            return true;
    return false;
}
