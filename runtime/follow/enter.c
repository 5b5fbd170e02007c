/* The first look at an address space: after an exec, or once every thread of a running process is held. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/follow/state.h"

/* On the kernel runtimes, uprobes can still be attached to the files that it has now. */
static void report_obstacle(struct supervisor *supervisor, const struct task *task, const char *obstacle)
{
    char name[AGENT_NAME_BYTES];
    tracee_name(task->thread.tid, name);
    bool is_named =
        task->thread.space->is_pending && pid_list_has(&supervisor->options->processes, task->thread.pid);
    if (supervisor->bundle->program_runtime != RUNTIME_USER)
        supervisor_say(supervisor, MESSAGE_WARNING, "libraries that '%s' loads later are not probed: %s",
                       name, obstacle);
    else
        supervisor_say(supervisor, is_named ? MESSAGE_ERROR : MESSAGE_WARNING, "'%s' is not probed: %s%s",
                       name, obstacle, strstr(obstacle, "32-bit") ? "" : "; --runtime=bpf can probe it");
}

static bool has_generated_code(pid_t tid)
{
    struct arena arena = {0};
    mapping_list mappings = mappings_read(&arena, tid);
    bool found = false;
    vector_each(mapping, &mappings)
        /* [vdso] and [vsyscall] are the kernel's. */
        found |= mapping->is_executable && !mapping->inode && fnmatch("[[]v*]", mapping->path, 0) != 0;
    arena_free(&arena);
    return found;
}

/* Go sets its signal handlers without the C library, and a static program may have lost its symbols. */
static bool hides_actions(pid_t tid)
{
    char *path = arena_printf(NULL, "/proc/%d/exe", tid);
    struct elf_file *file = elf_file_open(path, &(struct problem){0});
    bool hides = file && (elf_file_is_go(file) ||
                          (!elf_file_segment(file, PT_INTERP) && !elf_file_symbol(file, "sigaction")));
    elf_file_close(file);
    free(path);
    return hides;
}

/* A static program has the hook too, but calls it only when it opens a library. */
static bool starts_in_glibc_loader(const struct space *space)
{
    vector_each(module, &space->modules)
        if ((*module)->trampolines.address && (*module)->inode != space->program.st_ino &&
            (*module)->plan->is_glibc_loader)
            return true;
    return false;
}

void enter_space(struct supervisor *supervisor, struct task *task)
{
    struct space *space = task->thread.space;
    if (!supervisor->bundle->agent.code.size)
        return;
    space->had_generated_code = space->is_pending && has_generated_code(task->thread.tid);
    space->hides_actions = supervisor->bundle->needs & NEEDS_USER_MEMORY && hides_actions(task->thread.tid);
    const char *obstacle = agent_install(&task->thread);
    /* A process that was killed meanwhile has missed nothing. */
    if (obstacle && tracee_exists(task->thread.tid))
        report_obstacle(supervisor, task, obstacle);
    vector_each(thread, &space->threads)
        thread_set_up(*thread);
    if (space->agent || supervisor->bundle->program_runtime != RUNTIME_USER)
        modules_refresh(supervisor, task);
    if (space->takes_shortcuts && task->thread.worker && !space->lacks_plans && starts_in_glibc_loader(space))
        PROCESS_WRITE(space, loader_stage, LOADER_STARTING);
}
