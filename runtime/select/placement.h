/* Where a thread runs, as handlers outside the kernel are told. */
#pragma once

#include <sys/types.h>

#include "abi/cgroups.h"
#include "support/proc/cgroups.h"

/* The one that counts, as abi/cgroups.h says. */
const struct cgroup *placement_choose(const cgroup_list *cgroups);
void placement_read(pid_t tid, struct thread_placement *placement);
