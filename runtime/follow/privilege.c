/* Programs that are setuid or setgid, or have file capabilities.
 *
 * The kernel withholds their privilege from a thread that an ordinary user traces. We hear of the exec only
 * when it is over, but the new stack has all that it was given, and the descriptors are as it left them. So
 * the thread is let go on its way into a second exec of the same file. */
#include <elf.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "runtime/follow/state.h"
#include "support/system/file.h"

static bool lacks_capabilities(pid_t tid, const char *program)
{
    struct vfs_ns_cap_data given = {0};
    if (getxattr(program, "security.capability", &given, sizeof given) < 0)
        return false;
    uint64_t permitted = (uint64_t)given.data[1].permitted << 32 | given.data[0].permitted;
    uint64_t inheritable = (uint64_t)given.data[1].inheritable << 32 | given.data[0].inheritable;
    uint64_t due =
        (permitted & tracee_status(tid, "CapBnd", 16)) | (inheritable & tracee_status(tid, "CapInh", 16));
    return due & ~tracee_status(tid, "CapPrm", 16);
}

/* What the program has that the thread did not get, or NULL. */
static const char *find_loss(pid_t tid, const char *program, const struct stat *status)
{
    struct subject subject;
    struct statvfs mount;
    const char *loss = NULL;
    if (status->st_mode & (S_ISUID | S_ISGID) && tracee_describe(tid, &subject)) {
        if (status->st_mode & S_ISUID && status->st_uid != subject.euid)
            loss = "is setuid";
        else if (status->st_mode & S_ISGID && status->st_mode & S_IXGRP && status->st_gid != subject.egid)
            loss = "is setgid";
    }
    if (!loss && lacks_capabilities(tid, program))
        loss = "has file capabilities";
    return loss && statvfs(program, &mount) == 0 && !(mount.f_flag & ST_NOSUID) ? loss : NULL;
}

/* The new stack holds the number of arguments, and then three lists that each end with 0: the arguments, the
 * environment, and pairs from the kernel. */
struct exec_stack {
    uint64_t arguments, environment;
    uint64_t path; /* that exec was given */
};

static bool read_stack(int memory, uint64_t top, struct exec_stack *stack)
{
    uint64_t word;
    if (!tracee_read(memory, top, &word, sizeof word))
        return false;
    *stack = (struct exec_stack){top + sizeof word, top + (word + 2) * sizeof word, 0};
    uint64_t at = stack->environment;
    while (tracee_read(memory, at, &word, sizeof word) && word)
        at += sizeof word;
    Elf64_auxv_t pair;
    for (at += sizeof word; tracee_read(memory, at, &pair, sizeof pair) && pair.a_type != AT_NULL;
         at += sizeof pair)
        stack->path = pair.a_type == AT_EXECFN ? pair.a_un.a_val : stack->path;
    return true;
}

static bool leads_to_program(struct arena *arena, const struct thread *thread, const char *path)
{
    return path &&
           file_is(arena_printf(arena, "/proc/%d/%s/%s", thread->tid, *path == '/' ? "root" : "cwd", path),
                   &thread->space->program);
}

/* The path gives the process its name. The first one may have led to a script, or through a descriptor that
 * is closed now. */
static const char *choose_path(struct arena *arena, const struct thread *thread, const char *program,
                               uint64_t given)
{
    char *first = arena_array(arena, char, PATH_MAX);
    for (size_t i = 0;
         i < PATH_MAX - 1 && tracee_read(thread->space->memory, given + i, first + i, 1) && first[i];)
        i++;
    const char *real = file_read_link(arena, program);
    if (leads_to_program(arena, thread, first))
        return first;
    return leads_to_program(arena, thread, real) ? real : "/proc/self/exe";
}

static bool aim_at_exec(struct arena *arena, const struct thread *thread, const char *program, uint64_t top)
{
    int memory = thread->space->memory;
    struct exec_stack stack;
    struct injection injection;
    if (!read_stack(memory, top, &stack) || !inject_begin(&injection, thread->tid, memory, 0))
        return false;
    const char *path = choose_path(arena, thread, program, stack.path);
    uint64_t place = injection.frame - strlen(path) - 1;
    if (tracee_write(memory, place, path, strlen(path) + 1))
        return inject_last_call(&injection,
                                (const uint64_t[7]){SYS_execve, place, stack.arguments, stack.environment});
    inject_end(&injection);
    return false;
}

/* Such programs are often unreadable, and the kernel then hides even which file the process runs. It stays
 * open to us only if it is to be replaced. */
static const char *look_at_hidden(const struct thread *thread, const char *program)
{
    struct injection injection;
    struct stat status;
    if (!inject_begin_at_next_call(&injection, thread->tid))
        return NULL;
    const char *loss = NULL;
    if (INJECT(&injection, SYS_prctl, PR_SET_DUMPABLE, true) == 0 && stat(program, &status) == 0)
        loss = find_loss(thread->tid, program, &status);
    if (loss) {
        thread->space->program = status;
        thread->space->memory = tracee_open_memory(thread->tid);
    } else {
        INJECT(&injection, SYS_prctl, PR_SET_DUMPABLE, false);
    }
    inject_end(&injection);
    return loss;
}

bool privilege_give_back(struct supervisor *supervisor, struct task *task)
{
    const struct thread *thread = &task->thread;
    struct registers registers;
    if (process_has_capability(CAP_SYS_PTRACE) || tracee_status(thread->tid, "NoNewPrivs", 10) ||
        !registers_get(thread->tid, &registers))
        return false;
    struct arena arena = {0};
    const char *program = arena_printf(&arena, "/proc/%d/exe", thread->tid);
    bool is_native = registers_are_native(&registers);
    const char *loss = thread->space->memory < 0 && is_native
                           ? look_at_hidden(thread, program)
                           : find_loss(thread->tid, program, &thread->space->program);
    bool is_aimed = loss && is_native && aim_at_exec(&arena, thread, program, registers_sp(&registers));
    arena_free(&arena);
    if (!loss)
        return false;
    char name[AGENT_NAME_BYTES];
    tracee_name(thread->tid, name);
    supervisor_say(supervisor, MESSAGE_WARNING, "'%s' %s, %s; run tscript as root", name, loss,
                   is_aimed ? "so it is not probed, and neither are its children"
                            : "and runs without that privilege while it is traced");
    return is_aimed;
}
