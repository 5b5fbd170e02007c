/* Targets that are described and not numbered: those of --name, --cgroup and --container.
 *
 * A process is selected if it meets one condition of each kind that is given. Its descendants are targets
 * too, whatever their names, as long as they meet the other two kinds. */
#pragma once

#include "support/problem.h"
#include "support/system/process.h"

struct selection {
    text_list names;      /* globs */
    text_list cgroups;    /* globs for whole paths, without a slash at the end. Those below one count too. */
    text_list containers; /* the starts of ids */
};

static inline bool selection_is_given(const struct selection *selection)
{
    return selection->names.count || selection->cgroups.count || selection->containers.count;
}

/* These take what the user typed. */
bool selection_add_cgroup(struct arena *arena, struct selection *selection, const char *text,
                          struct problem *problem);
bool selection_add_container(struct arena *arena, struct selection *selection, const char *text,
                             struct problem *problem);
/* As options. */
const char *selection_describe(struct arena *arena, const struct selection *selection);

enum selection_verdict {
    SELECTION_NEVER, /* it is gone, or is no process */
    SELECTION_NOT_NOW,
    SELECTION_SOON, /* it is about to call exec, for a container's runtime or after a vfork */
    SELECTION_MET,
};

/* The process `own` and its descendants are never selected. Names come from the process's memory, so this can
 * wait for one that is stuck. */
enum selection_verdict selection_judge(const struct selection *selection, pid_t pid, pid_t own);
/* Those that are selected now, in the order of their ids. */
pid_list selection_find(struct arena *arena, const struct selection *selection, pid_t own);
/* Whether it meets the conditions on its cgroup and its container. */
bool selection_allows(const struct selection *selection, pid_t pid);
/* The processes, and those of their descendants that are allowed, parents first. */
pid_list selection_family(struct arena *arena, const struct selection *selection, const pid_list *roots,
                          pid_t own);
