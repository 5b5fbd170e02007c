/* Which pid namespace the ids that a script sees belong to. */
#include "runtime/core/core.h"

int64_t builtin_pid_namespace(struct context *context);

/* Its inode number, or 0 for the first one. */
HOT int64_t builtin_pid_namespace(struct context *context)
{
    (void)context;
    return (int64_t)region_header()->namespace_inode;
}
