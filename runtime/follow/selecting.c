/* Taking on the processes that come to meet the run's selection. The finder names them, and each is then
 * treated as one of -x is, except that nothing about it ends the run. */
#include <unistd.h>

#include "runtime/follow/obstacle.h"
#include "runtime/follow/state.h"
#include "runtime/select/finder.h"

bool selecting_start(struct supervisor *supervisor, struct problem *problem)
{
    const struct run_options *options = supervisor->options;
    if (!run_selects(options))
        return true;
    struct arena arena = {0};
    if (!options->processes.count)
        supervisor_say(supervisor, MESSAGE_WARNING, "no process matches %s yet; waiting for one",
                       selection_describe(&arena, &options->selection));
    arena_free(&arena);
    if (!supervisor->memory && !(supervisor->bundle->needs & NEEDS_TARGET_SET))
        return true;
    supervisor->finder = finder_start(&options->selection, supervisor->controller);
    return supervisor->finder || problem_set(problem, "cannot start the supervisor's threads");
}

static bool is_known(const struct supervisor *supervisor, pid_t pid)
{
    if (!supervisor->memory)
        return region_has_target(supervisor->region, pid);
    vector_each(task, &supervisor->loans)
        if ((*task)->thread.pid == pid)
            return true;
    /* The child of a target is traced before its birth is reported. */
    return task_find(supervisor, pid) ||
           tracee_status(process_live_thread(pid), "TracerPid", 10) == (uint64_t)getpid() ||
           (supervisor->watcher && watcher_has_process(supervisor->watcher, pid));
}

/* One that is refused comes up again, and is taken once its debugger has left, say. */
static bool is_refused(struct supervisor *supervisor, struct arena *arena, pid_t pid)
{
    const char *obstacle =
        supervisor->bundle->program_runtime == RUNTIME_USER ? trace_obstacle(arena, pid) : NULL;
    char name[AGENT_NAME_BYTES];
    tracee_name(pid, name);
    if (obstacle && !tracee_is_ending(process_live_thread(pid)))
        supervisor_say(supervisor, MESSAGE_WARNING, "'%s' is not probed: %s", name, obstacle);
    return obstacle;
}

static void note_target(const struct supervisor *supervisor, pid_t pid)
{
    region_note_target(supervisor->region, pid, true);
    if (bundle_is_split(supervisor->bundle))
        region_note_target(&supervisor->memory->region, pid, true);
}

void selecting_take_news(struct supervisor *supervisor)
{
    struct arena arena = {0};
    pid_list found = finder_take(supervisor->finder, &arena);
    pid_list fresh = {0};
    vector_each(pid, &found) {
        /* It may have moved out, and been let go, since it was found. */
        if (is_known(supervisor, *pid) || !selection_allows(&supervisor->options->selection, *pid) ||
            is_refused(supervisor, &arena, *pid))
            continue;
        vector_push(&arena, &fresh, *pid);
        note_target(supervisor, *pid);
        following_cover_process(supervisor, *pid, COVER_ONCE);
        if (supervisor->is_tracing)
            attach_newcomer(supervisor, *pid);
        else if (supervisor->watcher)
            watcher_add(supervisor->watcher, *pid);
        supervisor_say(supervisor, MESSAGE_NOTE, "process %d is now a target", *pid);
    }
    /* That takes a look at every process, so it comes second. */
    pid_list family =
        selection_family(&arena, &supervisor->options->selection, &fresh, supervisor->controller);
    vector_each(pid, &family) {
        note_target(supervisor, *pid);
        if (supervisor->is_tracing && !is_known(supervisor, *pid) && !pid_list_has(&fresh, *pid) &&
            !is_refused(supervisor, &arena, *pid))
            attach_newcomer(supervisor, *pid);
        else if (!supervisor->is_tracing && supervisor->watcher)
            watcher_add(supervisor->watcher, *pid);
    }
    if (fresh.count)
        following_cover_all(supervisor);
    arena_free(&arena);
}

static bool is_probed(const struct space *space)
{
    vector_each(module, &space->modules)
        if ((*module)->wants_uprobes)
            return true;
    return false;
}

/* While the controller is not reading, the news waits, and so cannot pile up. */
void selecting_report(struct supervisor *supervisor)
{
    if (!supervisor->finder || supervisor->outbox.count)
        return;
    int64_t count = 0;
    vector_each(task, &supervisor->tasks) {
        const struct space *space = (*task)->thread.space;
        count += space && *space->threads.items == &(*task)->thread && is_probed(space);
    }
    if (count != supervisor->probed_count)
        supervisor_tell(supervisor, MESSAGE_PROBED, count, "");
    supervisor->probed_count = count;
}
