/* Following targets without ptrace, on the kernel runtimes: the kernel hands uprobes on to children, and the
 * watcher learns of their files.
 *
 * Uprobes that are handed on also serve processes that are traced, whose forks then need nothing done. */
#include <string.h>
#include <unistd.h>

#include "runtime/follow/obstacle.h"
#include "runtime/follow/state.h"
#include "runtime/maps/expected_files.h"
#include "support/system/file.h"

/* It is less than a hit waits for a lock. */
#define COMMAND_PATIENCE (500 * MILLISECOND)
#define CALL_SITE_PATIENCE (2 * SECOND)
#define CALL_SITE_POLL MILLISECOND

static void cover(struct supervisor *supervisor, const pid_list *threads, enum covering way)
{
    struct problem problem;
    if (supervisor->hands_uprobes_on &&
        !supervisor->uprobes->cover(supervisor->uprobes->owner, threads, way, &problem))
        supervisor_say(supervisor, MESSAGE_ERROR, "%s", problem.text);
}

static pid_list running_family(const struct supervisor *supervisor, struct arena *arena)
{
    pid_list family = {0};
    if (supervisor->options->command)
        vector_push(arena, &family, supervisor->launch.pid);
    else
        family = run_family(arena, supervisor->options, supervisor->controller);
    return family;
}

void following_cover_all(struct supervisor *supervisor)
{
    if (!supervisor->hands_uprobes_on)
        return;
    struct arena arena = {0};
    pid_list threads = {0};
    vector_each(task, &supervisor->tasks)
        vector_push(&arena, &threads, (*task)->thread.tid);
    pid_list family = {0};
    if (!supervisor->is_released)
        family = running_family(supervisor, &arena);
    else if (supervisor->watcher)
        family = watcher_processes(supervisor->watcher, &arena);
    vector_each(pid, &family) {
        pid_list own = tracee_threads(&arena, *pid);
        vector_each(thread, &own)
            vector_push(&arena, &threads, *thread);
    }
    cover(supervisor, &threads,
          supervisor->options->command && !supervisor->is_released ? COVER_FROM_EXEC : COVER_ONCE);
    vector_each(task, &supervisor->tasks)
        (*task)->may_bear_uncovered = true;
    arena_free(&arena);
}

void following_cover_process(struct supervisor *supervisor, pid_t pid, enum covering way)
{
    cover(supervisor, &(pid_list){&pid, 1, 0}, way);
}

void following_cover_child(struct supervisor *supervisor, struct task *parent, struct task *child)
{
    if (parent->may_bear_uncovered && !supervisor->is_finishing)
        cover(supervisor, &(pid_list){&child->thread.tid, 1, 0}, COVER_AFRESH);
    parent->may_bear_uncovered = false;
}

void following_cover_exec(struct supervisor *supervisor, struct task *task)
{
    struct subject subject;
    if (supervisor->hands_uprobes_on && tracee_describe(task->thread.tid, &subject) &&
        (subject.uid != subject.euid || subject.gid != subject.egid ||
         !(task->thread.space->program.st_mode & S_IROTH)))
        cover(supervisor, &(pid_list){&task->thread.tid, 1, 0}, COVER_AFRESH);
}

int64_t following_serve_call_sites(struct supervisor *supervisor)
{
    if (!supervisor->uprobes || !supervisor->bundle->call_sites)
        return INT64_MAX;
    if (supervisor->uprobes->probe_call_sites(
            supervisor->uprobes->owner, supervisor->options->command ? CALL_SITE_PATIENCE : LONGEST_PAUSE))
        following_cover_all(supervisor);
    supervisor->uprobes->answer_call_sites(supervisor->uprobes->owner);
    return CALL_SITE_POLL;
}

static void cover_stripped(struct supervisor *supervisor)
{
    struct arena arena = {0};
    pid_list stripped = watcher_take_stripped(supervisor->watcher, &arena);
    if (supervisor->hands_uprobes_on && supervisor->bundle->program_runtime == RUNTIME_BPF &&
        stripped.count) {
        cover(supervisor, &stripped, COVER_AFRESH);
        pid_list family = tracee_family(&arena, &stripped, 0);
        vector_each(pid, &family) {
            pid_list threads = tracee_threads(&arena, *pid);
            cover(supervisor, &threads, COVER_ONCE);
        }
        supervisor_say(supervisor, MESSAGE_WARNING,
                       "a target ran a setuid or setgid program, or called exec in a second thread, so the "
                       "first hits after that may be missing");
    }
    arena_free(&arena);
}

static text_list named_files(const struct supervisor *supervisor, struct arena *arena)
{
    text_list files = {0};
    vector_each(probe, &supervisor->bundle->probes) {
        const char *file = attachment_program_file(&probe->attachment);
        if (file)
            text_list_add(arena, &files, file);
    }
    return files;
}

static bool is_planned(const struct supervisor *supervisor, const struct stat *status)
{
    vector_each(plan, &supervisor->plans)
        if ((*plan)->file->status.st_dev == status->st_dev && (*plan)->file->status.st_ino == status->st_ino)
            return true;
    return false;
}

static bool is_namesake(const struct supervisor *supervisor, const char *path)
{
    vector_each(probe, &supervisor->bundle->probes) {
        const struct user_code_payload *code = &probe->attachment.code;
        if (probe->attachment.kind == PROBE_USER_CODE && *code->library &&
            file_has_library_name(path, code->library))
            return true;
    }
    return false;
}

/* Returns whether it is a file of the targets that is new, and has sites. */
static bool probe_late(struct supervisor *supervisor, struct arena *arena, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !watcher_has_seen(supervisor->watcher, &status) ||
        is_planned(supervisor, &status))
        return false;
    pid_list processes = watcher_processes(supervisor->watcher, arena);
    modules_probe_named(supervisor, processes.count ? *processes.items : supervisor->launch.pid, path);
    const struct file_plan *plan = modules_plan_named(supervisor, path);
    return plan && plan->has_markers;
}

static void take_new_files(struct supervisor *supervisor)
{
    struct arena arena = {0};
    text_list seen = watcher_take_new_paths(supervisor->watcher, &arena);
    text_list files = supervisor->is_tracing ? (text_list){0} : named_files(supervisor, &arena);
    vector_each(path, &files)
        if (probe_late(supervisor, &arena, *path))
            supervisor_say(supervisor, MESSAGE_WARNING,
                           "%s was replaced during the run, so the first hits in the new file may be missing",
                           *path);
    vector_each(path, &seen)
        if (files.count && is_namesake(supervisor, *path) && probe_late(supervisor, &arena, *path))
            supervisor_say(
                supervisor, MESSAGE_WARNING,
                "a target has loaded the copy %s, whose first hits may be missing; name it by its path",
                *path);
    arena_free(&arena);
}

void following_take_news(struct supervisor *supervisor)
{
    cover_stripped(supervisor);
    take_new_files(supervisor);
}

void following_take_last_news(struct supervisor *supervisor)
{
    if (!supervisor->watcher || supervisor->is_dismissed)
        return;
    watcher_catch_up(supervisor->watcher);
    take_new_files(supervisor);
}

/* Why the script needs ptrace, or NULL. */
static const char *need_for_ptrace(struct supervisor *supervisor, const text_list *files)
{
    if (bundle_has_probe(supervisor->bundle, PROBE_PROCESS))
        return "it has process probes";
    if (text_list_has(files, ""))
        return "a point names no file";
    if (files->count && run_selects(supervisor->options))
        return "processes that come later may have files of their own";
    if (!supervisor->hands_uprobes_on && supervisor->uprobes->prefers_ptrace(supervisor->uprobes->owner))
        return "so many uprobes attach faster to each process by itself";
    if (files->count && !supervisor->hands_uprobes_on)
        return "uprobes follow children by themselves only for root, from Linux 6.12 on";
    vector_each(path, files) {
        const struct file_plan *plan = modules_plan_named(supervisor, *path);
        if (plan && (plan->adapter || plan->needs.purposes.count || plan->needs.hazard))
            return "a program needs changes to fire its markers";
    }
    return NULL;
}

static void watch_family(struct supervisor *supervisor, struct arena *arena, const text_list *files)
{
    if (supervisor->maps)
        user_maps_allow_waits(supervisor->maps,
                              supervisor->options->command ? COMMAND_PATIENCE : LONGEST_PAUSE);
    if (supervisor->options->command) {
        watcher_add_command(supervisor->watcher, supervisor->launch.pid);
        if (supervisor->maps)
            user_maps_expect_command(supervisor->maps, supervisor->options->command, files);
        return;
    }
    /* The second round finds a child that was born before its parent was added. */
    for (int round = 0; round < 2; round++) {
        pid_list family = running_family(supervisor, arena);
        vector_each(pid, &family)
            watcher_add(supervisor->watcher, *pid);
    }
}

void following_watch(struct supervisor *supervisor)
{
    struct arena arena = {0};
    text_list files = named_files(supervisor, &arena);
    bool has_sites = false;
    vector_each(probe, &supervisor->bundle->probes)
        has_sites |= probe_traits(probe->attachment.kind)->place == RUNS_IN_PROGRAM;
    if (!supervisor->watcher && (supervisor->watcher = watcher_start(supervisor->maps, has_sites)))
        watch_family(supervisor, &arena, &files);
    arena_free(&arena);
}

static bool attaches_to_each(const struct supervisor *supervisor, struct arena *arena, const pid_list *family)
{
    if (!supervisor->uprobes->prefers_ptrace(supervisor->uprobes->owner))
        return false;
    vector_each(pid, family)
        if (tracee_is_zombie(*pid) || trace_obstacle(arena, *pid))
            return false;
    return !user_obstacle(arena);
}

bool following_start(struct supervisor *supervisor)
{
    if (!supervisor->uprobes)
        return false;
    struct arena arena = {0};
    text_list files = named_files(supervisor, &arena);
    pid_list family = files.count ? running_family(supervisor, &arena) : (pid_list){0};
    supervisor->hands_uprobes_on = files.count && !attaches_to_each(supervisor, &arena, &family) &&
                                   supervisor->uprobes->start(supervisor->uprobes->owner);
    vector_each(pid, &family)
        if (trace_is_ours(*pid))
            vector_push(NULL, &supervisor->patched, *pid);
    following_cover_all(supervisor);
    const char *need = need_for_ptrace(supervisor, &files);
    if (!need)
        following_watch(supervisor);
    if (!supervisor->watcher) {
        supervisor_say(supervisor, MESSAGE_NOTE, "using ptrace, because %s",
                       need ? need : "the kernel refuses perf events");
    } else {
        const pid_list *named = &supervisor->options->processes;
        vector_each(path, &files)
            modules_probe_named(supervisor, named->count ? *named->items : supervisor->launch.pid, *path);
    }
    arena_free(&arena);
    return supervisor->watcher;
}

bool following_has_processes(const struct supervisor *supervisor)
{
    struct arena arena = {0};
    bool any = supervisor->watcher && watcher_processes(supervisor->watcher, &arena).count;
    arena_free(&arena);
    return any;
}
