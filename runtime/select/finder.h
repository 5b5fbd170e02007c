/* A thread that looks out for the processes that a selection describes. It needs no privilege, and holds no
 * process up.
 *
 * The kernel hands out ids in order, and /proc/loadavg has the latest. So the finder hears of a new process
 * within milliseconds, without listing the others. That may still call exec, take a title or join a cgroup,
 * so it is looked at again, ever less often. Every second or so, all processes are. */
#pragma once

#include "runtime/select/selection.h"

/* It lasts as long as the process. NULL on failure. `own` is as for selection_judge(). */
struct finder *finder_start(const struct selection *selection, pid_t own);
/* Readable while there is something to take. */
int finder_descriptor(const struct finder *finder);
/* Processes that are selected. Each comes up again and again. */
pid_list finder_take(struct finder *finder, struct arena *arena);
