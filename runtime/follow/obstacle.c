#include "runtime/follow/obstacle.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/follow/supervisor.h"
#include "runtime/inprocess/injection/seccomp.h"
#include "runtime/tracee.h"
#include "support/system/file.h"

static pid_t tracer_of(pid_t pid)
{
    return (pid_t)tracee_status(process_live_thread(pid), "TracerPid", 10);
}

bool trace_is_ours(pid_t pid)
{
    struct subject tracer;
    return tracee_describe(tracer_of(pid), &tracer) && strcmp(tracer.name, SUPERVISOR_NAME) == 0;
}

static bool is_foreign(pid_t pid)
{
    struct subject subject;
    return tracee_describe(pid, &subject) && (subject.uid != geteuid() || subject.euid != geteuid());
}

const char *trace_refusal(struct arena *arena, pid_t pid, int cause)
{
    struct subject tracer;
    bool is_command = tracee_status(pid, "PPid", 10) == (uint64_t)getpid();
    const char *scope = file_read_text(arena, "/proc/sys/kernel/yama/ptrace_scope");
    if (trace_is_ours(pid))
        return "another run of tscript is probing it; end that first, or put both scripts in one";
    if (tracee_describe(tracer_of(pid), &tracer))
        return arena_printf(arena, "'%s' (%lld) already traces it; %s", tracer.name, (long long)tracer.pid,
                            is_command ? "run tscript outside that debugger or tracer" : "detach that first");
    if (geteuid() != 0 && is_foreign(pid))
        return "it belongs to another user; run tscript as that user, or as root";
    if (scope && *scope >= (is_command ? '2' : '1') && (geteuid() != 0 || *scope == '3'))
        return arena_printf(arena, "kernel.yama.ptrace_scope is %c; lower that, or run as root", *scope);
    return arena_printf(
        arena,
        "ptrace is refused (%s); the process may have changed its user, or a sandbox may forbid "
        "it; run as root, and in a container add the SYS_PTRACE capability",
        strerror(cause));
}

const char *read_obstacle(struct arena *arena, pid_t pid)
{
    pid = process_live_thread(pid);
    /* Opening this takes the same right as attaching. */
    int memory = tracee_open_memory(pid);
    int cause = memory < 0 ? errno : 0;
    file_close(&memory);
    return cause == EACCES || cause == EPERM ? trace_refusal(arena, pid, cause) : NULL;
}

const char *trace_obstacle(struct arena *arena, pid_t pid)
{
    pid = process_live_thread(pid);
    const char *obstacle = tracer_of(pid) ? trace_refusal(arena, pid, 0) : read_obstacle(arena, pid);
    return obstacle ? obstacle : seccomp_obstacle(pid);
}

/* False only if the memory can be opened, and the write fails. */
static bool can_write_code(pid_t pid, const char *page)
{
    int memory = tracee_open_memory(pid);
    bool can = memory < 0 || tracee_write(memory, (uint64_t)page, "", 1);
    file_close(&memory);
    return can;
}

/* proc_mem.force_override can forbid that to all, or to all but a process's tracer. */
static bool kernel_allows_patches(void)
{
    char *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return true;
    bool allows = can_write_code(getpid(), page);
    pid_t child = allows ? -1 : fork();
    if (child == 0) {
        if (tracee_request(PTRACE_TRACEME, 0, 0, 0))
            raise(SIGSTOP);
        _exit(0);
    }
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        allows = can_write_code(child, page);
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    munmap(page, 1);
    return allows;
}

const char *inside_obstacle(struct arena *arena, const struct run_options *options)
{
    if (!kernel_allows_patches())
        return "this kernel refuses writes to a program's code through /proc/PID/mem; see "
               "proc_mem.force_override";
    if (options->command)
        return thread_has_shadow_stack(0)
                   ? "the command would run with a shadow stack, on which a moved call faults"
                   : NULL;
    pid_list family = run_family(arena, options, getpid());
    struct subject first = {0};
    vector_each(pid, &family) {
        struct subject subject;
        if (!tracee_describe(*pid, &subject) || tracee_is_zombie(*pid))
            continue;
        if (thread_has_shadow_stack(*pid))
            return arena_printf(arena, "process %d has a shadow stack, on which a moved call faults", *pid);
        /* One that we may not trace gets nothing of the script's. */
        if (!trace_reaches_other_users() && is_foreign(*pid))
            continue;
        first = first.pid ? first : subject;
        if (subject.uid != first.uid || subject.euid != first.euid)
            return arena_printf(arena,
                                "processes %d and %d belong to different users, and each could read what the "
                                "script gathers from the other",
                                (int)first.pid, *pid);
    }
    return NULL;
}

bool trace_find_processes(struct arena *arena, struct run_options *options, struct problem *problem)
{
    if (run_selects(options)) {
        options->processes = selection_find(arena, &options->selection, getpid());
        /* The first is the one whose files the script is compiled for. */
        vector_each(pid, &options->processes) {
            if (read_obstacle(arena, *pid))
                continue;
            pid_t readable = *pid;
            *pid = *options->processes.items;
            *options->processes.items = readable;
            break;
        }
        return true;
    }
    vector_each(pid, &options->processes) {
        struct subject subject;
        if (!tracee_describe(*pid, &subject))
            return problem_set(problem, "there is no process %d", *pid);
        if (subject.pid != *pid)
            return problem_set(problem, "%d is a thread; -x takes its process, %lld", *pid,
                               (long long)subject.pid);
        if (*pid == getpid())
            return problem_set(problem, "process %d is tscript itself", *pid);
    }
    return true;
}

bool trace_has_foreign_target(const struct run_options *options)
{
    struct arena arena = {0};
    bool any = options->command && options->command->user && options->command->user->id != geteuid();
    /* Anybody can start a process that meets a selection. */
    any |= run_selects(options) && trace_reaches_other_users();
    pid_list family = run_family(&arena, options, getpid());
    vector_each(pid, &family)
        any |= is_foreign(*pid);
    arena_free(&arena);
    return any;
}

const char *user_obstacle(struct arena *arena)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        return "the membarrier system call is not available";
    /* Every run asks this, and fork() would take a millisecond over the page tables. */
    /* NOLINTBEGIN(*.vfork,*.Vfork,bugprone-unsafe-functions): the child changes only errno */
    pid_t child = vfork();
    if (child == 0)
        _exit(tracee_request(PTRACE_TRACEME, 0, 0, 0) ? 0 : errno);
    /* NOLINTEND(*.vfork,*.Vfork,bugprone-unsafe-functions) */
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status == 0)
        return NULL;
    return arena_printf(
        arena, "ptrace is refused (%s); check kernel.yama.ptrace_scope, or give a container SYS_PTRACE",
        strerror(WEXITSTATUS(status)));
}

const char *foreign_user_obstacle(void)
{
    if (process_has_capability(CAP_SYS_PTRACE))
        return NULL;
    return "probing a command of another user needs CAP_SYS_PTRACE, even for root; run tscript as that user, "
           "or start the container with --cap-add SYS_PTRACE";
}
