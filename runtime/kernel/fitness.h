/* What the choice of a runtime depends on, for whichever machine a run is to be on. */
#pragma once

#include "runtime/runtime.h"

/* Why `bpf` or `kmod` cannot be used, or NULL. */
const char *fitness_obstacle(const struct run_options *run, struct arena *arena, enum runtime_kind runtime);
/* Why the targets cannot be probed from inside, or NULL. */
const char *fitness_obstacle_inside(const struct run_options *run, struct arena *arena);
/* Why uprobes must take the place of the user runtime, if they can. Otherwise NULL. */
const char *fitness_reason_for_uprobes(const struct run_options *run, struct arena *arena);
bool fitness_has_foreign_target(const struct run_options *run, struct arena *arena);
/* Whether reading the time takes a system call. */
bool fitness_has_slow_clock(const struct run_options *run, struct arena *arena);
