/* Where tscript itself runs, or the thread that a process probe is for. */
#include "runtime/core/context/containers.h"

static const struct thread_placement *current_placement(struct context *context)
{
    struct control_context *control = (struct control_context *)context;
    return control->find_placement(control);
}

int64_t builtin_placement(struct context *context, int64_t kind)
{
    const struct thread_placement *placement = current_placement(context);
    return placement_number(context, kind,
                            kind == PLACEMENT_CGROUP ? placement->cgroup_id
                            : kind == PLACEMENT_PID  ? placement->own_pid
                                                     : placement->own_tid);
}

void builtin_cgroup_path(struct context *context, struct string *result)
{
    placement_path(context, result, current_placement(context)->cgroup);
}
