/* In the controller, the current task is tscript's own. From there a script can reach any other. */
#include "abi/kernel.h"
#include "runtime/core/builtins.h"

int64_t builtin_task_current(struct context *context)
{
    int64_t task = 0;
    platform_read(context, SPACE_KERNEL, &task, READ_OWN_TASK, 0);
    return task;
}
