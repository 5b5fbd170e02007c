/* What the library needs to know of --name, --cgroup and --container. */
#pragma once

#include "lang/syntax/library.h"
#include "runtime/select/selection.h"

/* Adds the macros that target() and target_set_pid() go through. With a selection, they bring in a probe that
 * makes a process a target at its exec, so that the kernel's probes miss nothing of it. `selection` may be
 * NULL. */
void selection_add_to_library(struct library *library, struct arena *arena,
                              const struct selection *selection);
