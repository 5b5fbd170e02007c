/* The command of -c or the processes of -x, as the controller sees them: through the supervisor. */
#pragma once

#include <sys/types.h>

#include "runtime/follow/reporting/messages.h"
#include "runtime/follow/supervisor.h"

/* What the supervisor says of a probe that has matched nothing. Either may be NULL. */
struct unmatched {
    const char *reason, *remedy;
};

struct target {
    struct arena *arena;
    const struct bundle *bundle;
    const struct region *region;
    bool verbose;
    pid_t supervisor, pid;
    int channel; /* negative when there is no supervisor */

    void (*on_process)(void *owner, size_t probe, const struct subject *subject);
    void *owner;

    bool is_traced, has_answered;
    bool has_ended, has_failed, is_undone;
    int status;
    bool *matched;               /* per probe */
    struct unmatched *unmatched; /* likewise */
    text_list files;
    uint64_t probed_count; /* of processes, with a selection */
    pid_t pausing;         /* the thread whose report is awaited, or 0 */
    struct pause_report pause;
};

void target_init(struct target *target, struct arena *arena, const struct bundle *bundle,
                 const struct region *region);
/* Starts the command and holds it, or attaches to the processes. Without `following`, they will run untraced.
 * A failure that leaves `problem` empty has been reported. */
bool target_start(struct target *target, const struct run_options *options, const struct following *following,
                  struct problem *problem);
/* Runs the process probes of the processes that were attached to. */
void target_catch_up(struct target *target);
void target_release(struct target *target, bool traced);
/* Handles one message. Call it when the channel is readable. */
void target_receive(struct target *target);
/* Stops a thread for a moment. The second must follow, even after a refusal. */
struct pause_report target_pause(struct target *target, pid_t tid);
void target_resume(const struct target *target, pid_t tid);
bool target_is_over(const struct target *target);
/* Has the supervisor undo its work, and waits for that, but not for long after Ctrl-C. A command that was
 * never released is never run. */
void target_finish(struct target *target);
