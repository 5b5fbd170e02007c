/* Address spaces, and each thread's block in one: [stack][agent_thread][scratch]. Blocks are mapped in
 * batches, and reused. */
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/follow/state.h"
#include "support/system/file.h"
#include "support/system/page.h"

enum {
    FIRST_BLOCKS = 4,
    MOST_BLOCKS = 256,
};

static void add_blocks(const struct supervisor *supervisor, const struct task *task)
{
    struct space *space = task->space;
    const struct bundle_image *image = &supervisor->bundle->agent;
    /* The thread lies mid-page, so that a hit mostly touches one page of stack, state and scratch. */
    uint64_t stack = page_round_up(image->stack_size) + page_size() / 4;
    uint64_t size = page_round_up(stack + CONTEXT_BYTES + image->scratch_size);
    uint64_t count = space->blocks.count < FIRST_BLOCKS ? FIRST_BLOCKS : space->blocks.count;
    count = count < MOST_BLOCKS ? count : MOST_BLOCKS;

    struct injection injection;
    if (!inject_begin(&injection, task->tid, space->memory, agent_stub(space)))
        return;
    int64_t start = inject_map(&injection, count * size, PROT_READ | PROT_WRITE);
    inject_end(&injection);
    if (start >= 0)
        vector_push(NULL, &space->batches, (struct extent){(uint64_t)start, count * size});
    for (uint64_t i = 0; start >= 0 && i < count; i++) {
        vector_push(NULL, &space->blocks, (uint64_t)start + i * size + stack);
        vector_push(NULL, &space->free_blocks, vector_last(&space->blocks));
    }
}

static offset_t take_worker(struct supervisor *supervisor)
{
    if (supervisor->free_workers.count)
        return supervisor->free_workers.items[--supervisor->free_workers.count];
    return region_add_worker(&supervisor->memory->region, supervisor->bundle->worker_size);
}

void space_set_up_thread(struct supervisor *supervisor, struct task *task)
{
    struct space *space = task->space;
    if (!space || !space->agent)
        return;
    if (!task->block && !space->free_blocks.count)
        add_blocks(supervisor, task->state == TASK_HELD ? hold_choose(supervisor, space) : task);
    if (!task->block && space->free_blocks.count)
        task->block = space->free_blocks.items[--space->free_blocks.count];
    task->worker = task->block ? take_worker(supervisor) : 0;

    uint64_t base = space->process + SPARE_THREAD_OFFSET;
    if (task->worker) {
        base = task->block;
        struct agent_thread thread = agent_thread_for(supervisor, space, base,
                                                      task->worker + offsetof(struct worker, losses) +
                                                          LOSS_REENTRY * sizeof(uint64_t));
        thread.context.worker = task->worker;
        thread.pid = task->pid;
        thread.tid = task->tid;
        if (supervisor->bundle->needs & NEEDS_THREAD_NAME)
            tracee_name(task->tid, thread.name);
        tracee_write(space->memory, base, &thread, sizeof thread);
    }
    thread_set_block(task->tid, base);
}

static bool loses_privilege(const struct space *space)
{
    const struct stat *program = &space->program;
    return !space->is_pending && geteuid() != 0 &&
           ((program->st_mode & S_ISUID && program->st_uid != geteuid()) ||
            (program->st_mode & S_ISGID && program->st_gid != getegid()));
}

/* On the kernel runtimes, uprobes can still be attached to the files that it has now. */
static void report_obstacle(struct supervisor *supervisor, const struct task *task, const char *obstacle)
{
    char name[AGENT_NAME_BYTES];
    tracee_name(task->tid, name);
    bool is_named = task->space->is_pending && pid_list_has(&supervisor->options->processes, task->pid);
    if (supervisor->bundle->runtime != RUNTIME_USER)
        supervisor_say(supervisor, MESSAGE_WARNING, "libraries that '%s' loads later are not probed: %s",
                       name, obstacle);
    else
        supervisor_say(supervisor, is_named ? MESSAGE_ERROR : MESSAGE_WARNING,
                       "'%s' is not probed: %s; --runtime=bpf can probe it", name, obstacle);
}

struct space *space_new(pid_t tid)
{
    struct space *space = arena_new(NULL, struct space);
    *space = (struct space){.references = 1, .memory = tracee_open_memory(tid)};
    char *path = arena_printf(NULL, "/proc/%d/exe", tid);
    stat(path, &space->program);
    free(path);
    return space;
}

static bool has_generated_code(pid_t tid)
{
    struct arena arena = {0};
    mapping_list mappings = tracee_mappings(&arena, tid);
    bool found = false;
    vector_each(mapping, &mappings)
        /* [vdso] and [vsyscall] are the kernel's. */
        found |= mapping->is_executable && !mapping->inode && fnmatch("[[]v*]", mapping->path, 0) != 0;
    arena_free(&arena);
    return found;
}

void space_enter(struct supervisor *supervisor, struct task *task)
{
    struct space *space = task->space;
    if (loses_privilege(space)) {
        char name[AGENT_NAME_BYTES];
        tracee_name(task->tid, name);
        supervisor_say(supervisor, MESSAGE_WARNING,
                       "'%s' is setuid or setgid, and runs without that privilege while it is traced; "
                       "run tscript as root",
                       name);
    }
    if (!supervisor->bundle->agent.code.size)
        return;
    space->had_generated_code = space->is_pending && has_generated_code(task->tid);
    const char *obstacle = agent_install(supervisor, task);
    /* A process that was killed meanwhile has missed nothing. */
    if (obstacle && tracee_exists(task->tid))
        report_obstacle(supervisor, task, obstacle);
    vector_each(other, &supervisor->tasks)
        if ((*other)->space == space)
            space_set_up_thread(supervisor, *other);
    if (space->agent || supervisor->bundle->runtime != RUNTIME_USER)
        modules_refresh(supervisor, task);
}

struct space *space_copy(const struct space *original, pid_t pid, uint64_t kept_block)
{
    struct space *space = arena_new(NULL, struct space);
    *space = (struct space){.references = 1,
                            .memory = tracee_open_memory(pid),
                            .agent = original->agent,
                            .process = original->process,
                            .program = original->program,
                            .former_block = original->former_block,
                            .is_pending = original->is_pending};
    vector_each(batch, &original->batches)
        if (tracee_read(space->memory, batch->address, &(char){0}, 1))
            vector_push(NULL, &space->batches, *batch);
    vector_each(block, &original->blocks) {
        /* Another thread may have mapped a batch between the fork and our hearing of it. */
        if (!tracee_read(space->memory, *block, &(char){0}, 1))
            continue;
        vector_push(NULL, &space->blocks, *block);
        if (*block != kept_block)
            vector_push(NULL, &space->free_blocks, *block);
    }
    vector_each(module, &original->modules) {
        (*module)->references++;
        vector_push(NULL, &space->modules, *module);
    }
    if (space->agent) {
        tracee_write(space->memory, space->process + offsetof(struct agent_process, pid), &(int64_t){pid},
                     sizeof(int64_t));
        tracee_write(space->memory, space->process + HOOKS_RUNNING_OFFSET, &(uint64_t){0}, sizeof(uint64_t));
    }
    return space;
}

void space_release(struct space *space)
{
    if (--space->references)
        return;
    vector_each(module, &space->modules)
        module_release(*module);
    free((void *)space->modules.items);
    free(space->batches.items);
    free(space->blocks.items);
    free(space->free_blocks.items);
    file_close(&space->memory);
    free(space);
}
