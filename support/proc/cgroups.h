/* The cgroups of a thread, from /proc. Their paths start at the root of the hierarchy, also where tscript has
 * a cgroup namespace of its own, provided that the whole hierarchy is mounted somewhere. Otherwise they start
 * at the root of that namespace, as in /proc. Any thread may call these. */
#pragma once

#include <sys/types.h>

#include "support/vector.h"

struct cgroup {
    const char *controllers; /* with commas; empty for version 2 */
    const char *path;
};

typedef VECTOR(struct cgroup) cgroup_list;

/* One for each hierarchy, or none if the thread has gone. */
cgroup_list cgroups_of(struct arena *arena, pid_t tid);
bool cgroup_has_controller(const struct cgroup *cgroup, const char *name);
/* The inode of its folder, or 0 if that is not mounted. */
uint64_t cgroup_inode(const struct cgroup *cgroup);
/* The path of the cgroup that a folder under a mount is, or NULL if it is under none. */
const char *cgroup_of_folder(struct arena *arena, const char *folder);
