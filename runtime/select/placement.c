#include "runtime/select/placement.h"

#include <stdlib.h>
#include <string.h>

#include "support/system/file.h"

const struct cgroup *placement_choose(const cgroup_list *cgroups)
{
    static const char *const NAMES[CGROUP_CONTROLLERS] = CGROUP_CONTROLLER_NAMES;
    for (size_t i = 0; i < CGROUP_CONTROLLERS; i++)
        vector_each(cgroup, cgroups)
            if (cgroup_has_controller(cgroup, NAMES[i]) && strcmp(cgroup->path, "/") != 0)
                return cgroup;
    vector_each(cgroup, cgroups)
        if (!*cgroup->controllers)
            return cgroup;
    /* /proc leaves version 2 out until it has been mounted. */
    static const struct cgroup ROOT = {"", "/"};
    return &ROOT;
}

/* Such a line has a number for each namespace, down to the thread's own. */
static uint32_t last_number(const char *status, const char *label)
{
    const char *line = status ? strstr(status, label) : NULL;
    const char *tab = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return tab ? (uint32_t)strtoul(tab, NULL, 10) : 0;
}

void placement_read(pid_t tid, struct thread_placement *placement)
{
    struct arena arena = {0};
    const char *status = file_read_text(&arena, arena_printf(&arena, "/proc/%d/status", tid));
    cgroup_list cgroups = cgroups_of(&arena, tid);
    const struct cgroup *cgroup = placement_choose(&cgroups);
    *placement = (struct thread_placement){.own_pid = last_number(status, "\nNStgid:"),
                                           .own_tid = last_number(status, "\nNSpid:")};
    if (status && strlen(cgroup->path) < sizeof placement->cgroup)
        memcpy(placement->cgroup, cgroup->path, strlen(cgroup->path));
    /* A root is number 1, wherever it is mounted. */
    placement->cgroup_id = status ? cgroup_inode(cgroup) : 0;
    if (!placement->cgroup_id && strcmp(placement->cgroup, "/") == 0)
        placement->cgroup_id = 1;
    arena_free(&arena);
}
