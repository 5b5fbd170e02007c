/* The time and the CPU of a recorded event, without a system call. */
#include "runtime/inprocess/agent/agent.h"

int64_t builtin_thread_ticks(struct context *context);
int64_t builtin_thread_cpu(struct context *context, int64_t way);

HOT int64_t builtin_thread_ticks(struct context *context)
{
    (void)context;
    return (int64_t)cpu_ticks();
}

HOT int64_t builtin_thread_cpu(struct context *context, int64_t way)
{
    (void)context;
    return (int64_t)cpu_number(way);
}
