/* Why a process cannot be probed from inside, in words that name the way out. */
#pragma once

#include "runtime/runtime.h"

/* Why the user runtime cannot work here at all, or NULL. */
const char *user_obstacle(struct arena *arena);
/* The same for a command of another user, with --user */
const char *foreign_user_obstacle(void);
/* Why the targets must not be probed from inside although they could be traced, or NULL. */
const char *inside_obstacle(struct arena *arena, const struct run_options *options);
/* Explains the errno that PTRACE_SEIZE gave. */
const char *trace_refusal(struct arena *arena, pid_t pid, int cause);
/* Why a running process's memory cannot be read, or NULL. */
const char *read_obstacle(struct arena *arena, pid_t pid);
/* Foresees what would stop the user runtime in a running process, without touching it. NULL if nothing. */
const char *trace_obstacle(struct arena *arena, pid_t pid);
/* Whether another run of tscript traces it. */
bool trace_is_ours(pid_t pid);
/* Fills in the processes that meet the run's selection now. Without one, false if any of -x is no process. */
bool trace_find_processes(struct arena *arena, struct run_options *options, struct problem *problem);
/* Whether a target runs as someone else, who could then write to the script's state. */
bool trace_has_foreign_target(const struct run_options *options);
