/* The in-process runtime, as the controller sees it. The supervisor does the real work. */
#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/control/session.h"

static bool open_region(struct session *session, void *address, struct problem *problem)
{
    session->backend_state = arena_new(&session->arena, struct shared_memory);
    return shared_memory_create(session->backend_state, session->bundle->region_size, address, problem);
}

static bool prepare(struct session *session, struct problem *problem)
{
    bool has_events = bundle_has_events(session->bundle);
    if (has_events && !session->options->command)
        return problem_set(problem, "the user runtime probes only a command that it starts; add -c COMMAND");
    if (has_events && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        return problem_set(problem, "exact counts need the membarrier system call: %s", strerror(errno));
    return !session->options->command || target_start(&session->target, session->options,
                                                      has_events ? session->backend_state : NULL, problem);
}

/* The supervisor patches each file as the command maps it, and restores them all when it is told to finish.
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
    if (session->backend_state)
        shared_memory_release(session->backend_state);
}

const struct backend user_backend = {open_region, prepare, arm, barrier, disarm, NULL, close_region};
