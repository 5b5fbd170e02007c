/* The in-process runtime, as the controller sees it. The supervisor does the real work. */
#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/control/session.h"
#include "runtime/follow/obstacle.h"

static bool open_region(struct session *session, void *address, struct problem *problem)
{
    bool ok = shared_memory_create(&session->programs, session->bundle->region_size, address, problem);
    session->region = session->programs.region;
    return ok;
}

static bool prepare(struct session *session, struct problem *problem)
{
    bool has_events = bundle_has_events(session->bundle);
    const struct run_options *options = session->options;
    bool follows = bundle_follows_processes(session->bundle) || session->bundle->needs & NEEDS_TARGET_SET;
    if (has_events && !run_has_target(options))
        return problem_set(problem, "the user runtime needs a target; add -c COMMAND or -x PID");
    if (has_events && session->bundle->needs & NEEDS_SHELL && trace_has_foreign_target(options))
        return problem_set(problem,
                           "the script runs commands, which a target of another user could forge; use "
                           "--runtime=bpf");
    /* Of a selection, the supervisor leaves out whichever process it must, and says so. */
    struct run_options required = *options;
    required.processes.count *= !run_selects(options);
    const char *obstacle = has_events ? inside_obstacle(&session->arena, &required) : NULL;
    if (obstacle)
        return problem_set(problem, "cannot probe from inside: %s; --runtime=bpf can, as root", obstacle);
    vector_each(pid, &required.processes) {
        obstacle =
            bundle_has_probe(session->bundle, PROBE_VISIT) ? read_obstacle(&session->arena, *pid) : NULL;
        if (obstacle)
            return problem_set(problem, "cannot read process %d: %s", *pid, obstacle);
    }
    if (has_events && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        return problem_set(problem, "exact counts need the membarrier system call: %s", strerror(errno));
    /* A successor's targets go on as soon as their probes are in, and no hit may be turned away. */
    if (run_is_successor(options)) {
        session->region.header->wait_when_full = options->on_full == ON_FULL_WAIT;
        shards_start(session);
    }
    struct following following = {&session->programs, NULL};
    return !run_has_target(options) ||
           target_start(&session->target, options, follows ? &following : NULL, problem);
}

/* The supervisor patches each file as a target maps it, and restores them all when it is told to finish.
 */
static bool arm(struct session *session, struct problem *problem)
{
    (void)session, (void)problem;
    return true;
}

static void disarm(struct session *session)
{
    (void)session;
}

static void barrier(struct session *session)
{
    (void)session;
    syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
}

static void close_region(struct session *session)
{
    shared_memory_release(&session->programs);
}

const struct backend user_backend = {.open = open_region,
                                     .prepare = prepare,
                                     .arm = arm,
                                     .barrier = barrier,
                                     .disarm = disarm,
                                     .close = close_region};
