#include "runtime/kernel/fitness.h"

#include <unistd.h>

#include "runtime/follow/obstacle.h"
#include "runtime/kernel/obstacles.h"
#include "runtime/tracee.h"
#include "support/system/clock.h"

const char *fitness_obstacle(const struct run_options *run, struct arena *arena, enum runtime_kind runtime)
{
    if (run->host)
        return host_ask_one(run->host, arena, ASK_OBSTACLE, runtime_name(runtime));
    return runtime == RUNTIME_BPF ? bpf_obstacle(arena) : kmod_obstacle(arena);
}

const char *fitness_obstacle_inside(const struct run_options *run, struct arena *arena)
{
    if (run->host)
        return host_ask_one(run->host, arena, ASK_UPROBE_REASON, "");
    const char *reason = user_obstacle(arena);
    const struct account *user = run->command ? run->command->user : NULL;
    if (!reason && user && user->id != geteuid())
        reason = foreign_user_obstacle();
    vector_each(pid, &run->processes) {
        const char *obstacle = reason ? NULL : trace_obstacle(arena, *pid);
        if (obstacle)
            reason = arena_printf(arena, "process %d cannot be probed from inside: %s", *pid, obstacle);
    }
    if (!reason)
        reason = inside_obstacle(arena, run);
    pid_list family = reason ? (pid_list){0} : run_family(arena, run, getpid());
    vector_each(pid, &family)
        if (!reason && process_is_written_in_go(*pid))
            reason = arena_printf(
                arena, "process %d is written in Go, which can be patched only as it starts", *pid);
    return reason;
}

const char *fitness_reason_for_uprobes(const struct run_options *run, struct arena *arena)
{
    const char *reason = fitness_obstacle_inside(run, arena);
    return reason && !fitness_obstacle(run, arena, RUNTIME_BPF) ? reason : NULL;
}

bool fitness_has_foreign_target(const struct run_options *run, struct arena *arena)
{
    return run->host ? host_ask_one(run->host, arena, ASK_FOREIGN, "") != NULL
                     : trace_has_foreign_target(run);
}

bool fitness_has_slow_clock(const struct run_options *run, struct arena *arena)
{
    return run->host ? host_ask_one(run->host, arena, ASK_SLOW_CLOCK, "") != NULL : clock_takes_system_call();
}
