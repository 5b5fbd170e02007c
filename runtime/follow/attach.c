/* Starting to follow the targets: a command that has yet to exec, or processes that are running. */
#include <errno.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "debuginfo/libraries.h"
#include "runtime/follow/obstacle.h"
#include "runtime/follow/state.h"
#include "support/system/file.h"

static struct supervisor *seizing;

/* Seizing a process that is in exec waits for that to end, which waits for us to collect its other threads.
 * So this runs every so often, and only inside that one system call. */
static void on_alarm(int signal)
{
    (void)signal;
    events_handle(seizing);
}

bool attach_seize(struct supervisor *supervisor, pid_t tid)
{
    static const struct itimerval OFTEN = {{0, 20000}, {0, 20000}};
    uint64_t options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                       PTRACE_O_TRACESYSGOOD;
    options |= bundle_has_probe(supervisor->bundle, PROBE_PROCESS) || carriers_matter(supervisor) ||
                       supervisor->bundle->needs & NEEDS_IDS
                   ? PTRACE_O_TRACEEXIT
                   : 0;
    /* The child of a vfork takes its parent's place in the list of threads, until then. */
    options |= THREAD_HAS_BLOCK_REGISTER ? 0 : PTRACE_O_TRACEVFORKDONE;
    seizing = supervisor;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &OFTEN, NULL);
    bool ok = tracee_request(PTRACE_SEIZE, tid, 0, options);
    int cause = errno;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    errno = cause;
    return ok;
}

/* Returns whether any was new. `refusal` receives errno for a thread that is there and cannot be seized. */
static bool seize_threads(struct supervisor *supervisor, pid_t pid, struct space *space, int *refusal)
{
    struct arena arena = {0};
    pid_list threads = tracee_threads(&arena, pid);
    bool any = false;
    vector_each(tid, &threads) {
        if (task_find(supervisor, *tid) || thread_is_kernel_worker(*tid))
            continue;
        /* It is known before it is seized, since its first event may come at once. */
        struct task *task = task_add(supervisor, *tid, TASK_RUNNING);
        task->thread.pid = pid;
        thread_join(&task->thread, space);
        if (succession_reclaim(supervisor, *tid) || attach_seize(supervisor, *tid)) {
            any = true;
            continue;
        }
        int cause = errno;
        /* The child of a seized thread is ours already, and its parent's event will say so. */
        if (!tracee_is_zombie(*tid) && tracee_status(*tid, "TracerPid", 10) != (uint64_t)getpid())
            *refusal = cause;
        if ((task = task_find(supervisor, *tid)))
            task_remove(supervisor, task);
    }
    arena_free(&arena);
    return any;
}

static void enter(struct supervisor *supervisor, struct space *space)
{
    space->references++;
    bool all_held = hold_space(supervisor, space);
    const struct thread *held = space_choose_held(space);
    /* A newcomer is held first and analysed then, as it may be about to have its first hits. */
    if (held && all_held && supervisor->is_released && supervisor->bundle->agent.code.size) {
        modules_prepare_briefly(supervisor, held->pid);
        held = space_choose_held(space);
    }
    struct task *task = held ? task_find(supervisor, held->tid) : NULL;
    if (task && all_held)
        enter_space(supervisor, task);
    else if (task)
        supervisor_say(supervisor, MESSAGE_ERROR,
                       "a thread of process %d did not stop; it may be waiting for a disk or a network",
                       task->thread.pid);
    space->is_pending = false;
    for (int threads = 0; threads <= 1; threads++)
        vector_each(other, &supervisor->tasks)
            if ((*other)->thread.space == space && ((*other)->thread.tid != (*other)->thread.pid) == threads)
                process_probes_begin(supervisor, *other);
    hold_end(supervisor);
    space_release(space);
}

/* A process that forks between being seized and being entered leaves another to enter. */
static void enter_pending(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->tasks.count;) {
        struct space *space = supervisor->tasks.items[i++]->thread.space;
        if (space && space->is_pending) {
            enter(supervisor, space);
            i = 0;
        }
    }
}

/* Returns 0 or errno. */
static int attach_process(struct supervisor *supervisor, pid_t pid)
{
    struct space *space = space_new(&supervisor->agents, process_live_thread(pid));
    int refusal = 0;
    space->is_pending = true;
    while (seize_threads(supervisor, pid, space, &refusal) && !refusal)
        continue;
    /* It may have called exec before it was seized. */
    struct space *current = space_new(&supervisor->agents, process_live_thread(pid));
    int memory = space->memory;
    int mappings = space->mappings;
    space->mappings = current->mappings;
    current->mappings = mappings;
    space->memory = current->memory;
    space->program = current->program;
    current->memory = memory;
    space_release(current);
    space->is_pending = !refusal;
    space_release(space);
    enter_pending(supervisor);
    return refusal;
}

static const char *name_of(struct arena *arena, const struct supervisor *supervisor, pid_t pid)
{
    char name[AGENT_NAME_BYTES];
    tracee_name(pid, name);
    /* Any number of processes may meet a selection, and a warning is given once for each text. */
    if (run_selects(supervisor->options))
        return arena_printf(arena, "'%s'", name);
    return supervisor->options->command ? "the command" : arena_printf(arena, "process %d", pid);
}

/* Uprobes need no ptrace, but then nothing tells of later libraries and children. */
static void probe_unattended(struct supervisor *supervisor, struct arena *arena, pid_t pid)
{
    const struct command *command = supervisor->options->command;
    struct task task = {.thread = {.tid = pid, .pid = pid}};
    if (!command) {
        task_take_space(&task, space_new(&supervisor->agents, process_live_thread(pid)));
        modules_refresh(supervisor, &task);
        task_leave_space(&task);
        return;
    }
    text_list files = libraries_of_program(arena, file_real_path(arena, command->program));
    vector_each(probe, &supervisor->bundle->probes) {
        const char *file = attachment_program_file(&probe->attachment);
        if (file && *file)
            text_list_add(arena, &files, file);
    }
    vector_each(path, &files)
        modules_probe_named(supervisor, pid, *path);
}

static bool do_without_ptrace(struct supervisor *supervisor, struct arena *arena, pid_t pid, int refusal,
                              struct problem *problem)
{
    const char *name = name_of(arena, supervisor, pid);
    const char *cause = trace_refusal(arena, pid, refusal);
    if (supervisor->bundle->program_runtime == RUNTIME_USER ||
        bundle_has_probe(supervisor->bundle, PROBE_PROCESS))
        return problem_set(problem, "cannot trace %s: %s", name, cause);
    supervisor_say(supervisor, MESSAGE_WARNING,
                   "the libraries%s that %s gets later are not probed, as it cannot be traced: %s",
                   supervisor->hands_uprobes_on ? "" : " and children", name, cause);
    supervisor->has_unfollowed = true;
    following_watch(supervisor);
    if (supervisor->watcher && supervisor->is_released)
        watcher_add(supervisor->watcher, pid);
    probe_unattended(supervisor, arena, pid);
    return true;
}

/* Parents come first, so a child is either listed in the next round or was followed from its birth. */
static bool attach_family(struct supervisor *supervisor, struct arena *arena, struct problem *problem)
{
    const pid_list *named = &supervisor->options->processes;
    pid_list tried = {0};
    for (bool found_more = true; found_more;) {
        found_more = false;
        pid_list family = run_family(arena, supervisor->options, supervisor->controller);
        vector_each(pid, &family) {
            if (pid_list_has(&tried, *pid) || task_find(supervisor, *pid) ||
                channel_is_closed(supervisor->channel))
                continue;
            vector_push(arena, &tried, *pid);
            if (supervisor->bundle->agent.code.size)
                modules_prepare(supervisor, *pid);
            attach_late_files(supervisor);
            if (task_find(supervisor, *pid))
                continue;
            int refusal = attach_process(supervisor, *pid);
            found_more |= !refusal;
            if (!refusal || do_without_ptrace(supervisor, arena, *pid, refusal, problem))
                continue;
            if (pid_list_has(named, *pid) && !run_selects(supervisor->options))
                return false;
            supervisor_say(supervisor, MESSAGE_WARNING, "%s", problem->text);
        }
    }
    return true;
}

bool attach_targets(struct supervisor *supervisor, struct problem *problem)
{
    struct arena arena = {0};
    pid_t command = supervisor->launch.pid;
    bool ok = true;
    if (!supervisor->options->command)
        ok = attach_family(supervisor, &arena, problem);
    else if (attach_seize(supervisor, command))
        task_add(supervisor, command, TASK_RUNNING);
    else
        ok = do_without_ptrace(supervisor, &arena, command, errno, problem);
    attach_late_files(supervisor);
    arena_free(&arena);
    return ok;
}

void attach_newcomer(struct supervisor *supervisor, pid_t pid)
{
    struct arena arena = {0};
    struct problem problem;
    int refusal = attach_process(supervisor, pid);
    if (refusal && !tracee_is_ending(process_live_thread(pid)) &&
        !do_without_ptrace(supervisor, &arena, pid, refusal, &problem))
        supervisor_say(supervisor, MESSAGE_WARNING, "%s", problem.text);
    attach_late_files(supervisor);
    requests_expect(supervisor);
    arena_free(&arena);
}

/* The files may be running by now, so the process is held as if it were attached to. */
static void arm_while_running(struct supervisor *supervisor, struct space *space)
{
    space->references++;
    bool all_held = hold_space(supervisor, space);
    const struct thread *held = space_choose_held(space);
    size_t known = space->modules.count;
    space->lacks_plans = false;
    space->is_pending = true;
    if (held && all_held)
        modules_refresh(supervisor, task_find(supervisor, held->tid));
    else if (held)
        supervisor_say(supervisor, MESSAGE_ERROR,
                       "a thread of process %d did not stop; it may be waiting for a disk or a network",
                       held->pid);
    space->is_pending = false;
    for (size_t i = known; supervisor->has_begun && i < space->modules.count; i++) {
        const struct file_plan *plan = space->modules.items[i]->plan;
        if (plan && plan->has_markers)
            supervisor_say(
                supervisor, MESSAGE_WARNING,
                "%s took too long to analyse for a process to wait, so its first hits may be missing",
                plan->name);
    }
    hold_end(supervisor);
    space_release(space);
}

void attach_late_files(struct supervisor *supervisor)
{
    vector_each(item, &supervisor->tasks) {
        struct task *task = *item;
        if (task->state == TASK_WAITING && task->wait.awaited & AWAITS_PLANS) {
            task->thread.space->lacks_plans = false;
            task->wait.awaited &= ~(unsigned)AWAITS_PLANS;
            modules_refresh(supervisor, task);
            events_collect_stop(task->thread.tid);
        }
    }
    for (size_t i = 0; i < supervisor->tasks.count && planner_is_idle(supervisor->planner);) {
        struct space *space = supervisor->tasks.items[i++]->thread.space;
        if (space && space->lacks_plans) {
            arm_while_running(supervisor, space);
            i = 0;
        }
    }
}
